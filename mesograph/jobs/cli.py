"""The command line. It imports little, so that --help is quick."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from mesograph import __version__
from mesograph.errors import MesographError
from mesograph.jobs.flags import with_options
from mesograph.jobs.options import JOBS, InputOptions, RunOptions

PURPOSES = {
    "communities": "Find communities of nodes, at each scale that the graph has.",
    "overlap": "Find fuzzy, overlapping communities, from the line graph.",
    "spectrum": "Find the leading eigenpairs and the spectral density.",
    "stats": "Count degrees and components, and estimate each job's memory.",
}
OTHER_COMMANDS = ("compare", "generate", "report", "export", "run", "submit", "demo")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    # Otherwise OpenBLAS starts a thread for each core as it loads, only for them to be held idle.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = sys.argv[1:] if arguments is None else arguments
    with _stopping_on_signals() as heard:
        try:
            _application(arguments[0] if arguments else None)(list(arguments), prog_name="mesograph")
        except SystemExit as finished:
            if heard:
                print(f"Stopped by {heard[0].name}.", file=sys.stderr)
            return 128 + heard[0] if heard else int(finished.code or 0)
        except (MesographError, OSError, MemoryError) as error:
            from mesograph.io.storage import redact

            remedy = "Out of memory. `mesograph stats` estimates what each job needs."
            print("Error:", remedy if isinstance(error, MemoryError) else redact(str(error)), file=sys.stderr)
            return getattr(error, "exit_status", 1)
    return 0


def _application(chosen: str | None) -> typer.Typer:
    application = typer.Typer(
        help="Communities in big graphs, at every scale, on Dask.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they would print local variables, credentials among them
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    application.callback()(_root)
    names = [*JOBS, *OTHER_COMMANDS]
    for name in [chosen] if chosen in names else names:
        if name in JOBS:
            application.command(name, help=PURPOSES[name])(_job_command(name))
        elif find_spec(f"mesograph.jobs.commands.{name}"):
            application.command(name)(import_module(f"mesograph.jobs.commands.{name}").command)
    return application


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mesograph {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _job_command(job: str) -> Callable[..., None]:
    @with_options(JOBS[job], InputOptions, RunOptions)
    def command(
        edges: Annotated[
            str, typer.Argument(help="An edge list: a file, a folder of parts, a glob or a URL.")
        ],
        out: Annotated[str, typer.Argument(help="The folder or URL for the result.")],
        **options: Any,
    ) -> None:
        from mesograph.jobs.session import run_job

        run_job(job, edges, out, options)

    return command


@contextmanager
def _stopping_on_signals() -> Iterator[list[signal.Signals]]:
    """Raise SIGTERM like Ctrl-C, so that workers and Slurm jobs are shut down on the way out."""
    heard: list[signal.Signals] = []

    def stop(number: int, _: object) -> None:
        heard.append(signal.Signals(number))
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield heard
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
