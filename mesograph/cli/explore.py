"""`mesograph explore`."""

from importlib.util import find_spec
from typing import Annotated
lazy import asyncio
lazy import tempfile
lazy import threading
lazy import webbrowser
lazy from pathlib import Path

import typer

from mesograph.errors import InputError
lazy from mesograph.explore.server import serve
lazy from mesograph.io.result import read_result


def command(
    out: Annotated[str, typer.Argument(help="The folder or URL of a result.")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default=False, help="On 127.0.0.1. By default a free one.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Browse a result: its map, its communities and its nodes. Serves until stopped."""
    if find_spec("bokeh") is None:
        raise InputError(
            "`explore` needs Bokeh, which comes with the extra `mesograph[explore]`. "
            "In your clone of Mesograph, run: pip install '.[explore]'"
        )
    result = read_result(out)
    with tempfile.TemporaryDirectory(prefix="mesograph-") as private:

        def started(address: str) -> None:
            print(f"Exploring at {address}\nPress Ctrl-C to stop.", flush=True)
            if not no_browser:
                # Other users can read a browser's arguments, so the token reaches it in a private file.
                page = Path(private, "explore.html")
                page.write_text(f'<meta http-equiv="refresh" content="0; url={address}">', "utf-8")
                threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()

        asyncio.run(serve(result, port, started))
