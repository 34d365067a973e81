"""The command line. It imports little, so that --help is quick."""

import io
import math
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import typer

from mesograph import __version__
from mesograph.cli.jobs import job_command
from mesograph.engine.collector import calm_collector
from mesograph.errors import MesographError
lazy from mesograph.io.storage import redact

PURPOSES = {
    "communities": "Find communities of nodes, at each scale that the graph has.",
    "overlap": "Find fuzzy, overlapping communities, from the line graph.",
    "track": "Follow communities through the windows of an event log, with ids that last.",
    "spectrum": "Find the leading eigenpairs and the spectral density.",
    "stats": "Count degrees and components, and estimate each job's memory.",
}
OTHER_COMMANDS = ("score", "compare", "generate", "report", "explore", "export", "run", "submit", "demo")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if arguments is None:
        _tune_process()
        arguments = sys.argv[1:]
    with _stopping_on_signals() as heard:
        try:
            application(arguments[0] if arguments else None)(list(arguments), prog_name="mesograph")
        except (Exception, SystemExit, KeyboardInterrupt) as ending:
            if heard:
                print(f"Stopped by {heard[0].name}.", file=sys.stderr)
                return 128 + heard[0]
            return int(ending.code or 0) if isinstance(ending, SystemExit) else _report(ending)
    return 0


def _tune_process() -> None:
    # Otherwise OpenBLAS starts a thread for each core as it loads, only for them to be held idle.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    calm_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that it cannot encode must not fail a finished job
        sys.stdout.reconfigure(errors="backslashreplace")


def _report(error: BaseException) -> int:
    if isinstance(error, MesographError | OSError):
        message = f"Error: {error}"
    elif isinstance(error, MemoryError):
        message = "Error: Out of memory. `mesograph stats` estimates what each job needs."
    else:
        message = "".join(traceback.format_exception(error))
    print(redact(message), file=sys.stderr)
    return error.exit_status if isinstance(error, MesographError) else 1


def application(chosen: str | None = None) -> typer.Typer:
    """Every command or, to import less, only the chosen one."""
    commands = typer.Typer(
        help="Communities in big graphs, at every scale, on Dask.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they would print local variables, credentials among them
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    commands.callback()(_root)
    names = [*PURPOSES, *OTHER_COMMANDS]
    for name in [chosen] if chosen in names else names:
        if name in PURPOSES:
            commands.command(name, help=PURPOSES[name])(job_command(name))
        else:
            commands.command(name)(import_module(f"mesograph.cli.{name}").command)
    return commands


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


@contextmanager
def _stopping_on_signals() -> Iterator[list[signal.Signals]]:
    """Raise SIGTERM like Ctrl-C, so that workers and Slurm jobs are shut down on the way out."""
    heard: list[signal.Signals] = []
    raised = -math.inf

    def stop(number: int, _: object) -> None:
        nonlocal raised
        heard.append(signal.Signals(number))
        if time.monotonic() - raised > 1:  # one sent to both the process and its group arrives twice
            raised = time.monotonic()
            raise KeyboardInterrupt

    def try_again(lost: Any) -> None:
        """Python drops an exception that lands in a finalizer, or in a callback from the compiler."""
        if not isinstance(lost.exc_value, KeyboardInterrupt):
            hook(lost)
            return
        retry = threading.Timer(1.1, signal.raise_signal, heard[:1])
        retry.daemon = True
        retry.start()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, stop) for number in numbers}
    hook, sys.unraisablehook = sys.unraisablehook, try_again
    try:
        yield heard
    finally:
        sys.unraisablehook = hook
        for number, handler in handlers.items():
            signal.signal(number, handler)
