"""What a run says while it works."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from numba.core import event

COMPILING = "Compiling kernels. This happens once after installing, and later runs start at once."


class Progress(Protocol):
    """Hears how a run is going."""

    def begin(self, stage: str) -> None: ...

    def advance(self, note: str, fraction: float | None) -> None: ...

    def end(self, stage: str, seconds: float) -> None: ...

    def say(self, sentence: str) -> None: ...


class _CompileListener(event.Listener):  # type: ignore[misc]
    def __init__(self, heard: Callable[[], None]) -> None:
        self._heard = heard

    def on_start(self, _: object) -> None:
        self._heard()

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def on_compile(heard: Callable[[], None]) -> Iterator[None]:
    """Call `heard` whenever numba compiles in this process, but not when it loads from its cache."""
    with event.install_listener("numba:compile", _CompileListener(heard)):
        yield
