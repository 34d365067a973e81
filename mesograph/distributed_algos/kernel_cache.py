"""Where numba keeps compiled kernels: `ROOT/KEY/ENTRY/`, through a locator class, its public way to choose.

Left to itself, numba notices changes only to a kernel's own file, and numbers the files of its signatures in
an index, for which processes race. So KEY covers the whole package, and each signature has its own ENTRY.
"""

import hashlib
import inspect
import os
import pickle
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

PACKAGE = Path(__file__).parents[1]
KEPT_KEYS = 3  # environments can share a root
NUMBAS_LOCATORS = "UserProvidedCacheLocator,InTreeCacheLocator,UserWideCacheLocator,IPythonCacheLocator"
_choice = threading.local()


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def _source_key() -> str:
    sources = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        with suppress(OSError):  # editors leave dangling links
            sources.update(b"\0".join([bytes(path.relative_to(PACKAGE)), path.read_bytes(), b""]))
    versions = [module.__version__ for module in (numba, llvmlite, np)]
    return _digest(sources.hexdigest(), sys.implementation.cache_tag, versions)


KEY = _source_key()


class CachedKernel(CPUDispatcher):  # type: ignore[misc]
    """A compiled function whose cache may be damaged, full or read-only without harm."""

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock:
            if sig in self.overloads:
                return super().compile(sig)
            entry = _entry_name(self, sig)
            for name in (entry, entry):  # the second try replaces what could not be read
                with suppress(_Unreadable):
                    return self._compile_with(Locator(name), sig)
            return self._compile_with(Locator(None), sig)

    def _compile_with(self, locator: Locator, sig: Any) -> Any:
        locator.attach(self)
        misses = self.stats.cache_misses[sig]
        known = len(self.overloads)
        try:
            return super().compile(sig)
        except Exception as error:
            if len(self.overloads) > known:  # only saving failed
                return super().compile(sig)
            if self.stats.cache_misses[sig] > misses or locator.entry is None:  # compiling failed
                raise
            shutil.rmtree(locator.get_cache_path(), ignore_errors=True)
            raise _Unreadable from error


class _Unreadable(Exception):
    pass


class Locator:
    """The folder of one entry: where it is found, or else where it can be written. None has no folder."""

    def __init__(self, entry: str | None) -> None:
        self.entry = entry
        folders = [root / KEY / entry for root in _roots()] if entry else []
        filled = (folder for folder in folders if any(folder.glob("*.nbc")))
        self._folder = next(filled, None) or next(filter(_is_writable, folders), None)

    def attach(self, kernel: Any) -> None:
        """The setting is changed only for this moment, and this class declines other threads' functions."""
        before = numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator,{before or NUMBAS_LOCATORS}"
        _choice.locator = self
        try:
            kernel.enable_caching()
        finally:
            numba.config.CACHE_LOCATOR_CLASSES, _choice.locator = before, None

    @classmethod
    def from_function(cls, _function: Callable[..., Any], _file: str) -> Locator | None:
        return getattr(_choice, "locator", None)

    def get_cache_path(self) -> str:
        return str(self._folder or PACKAGE / "no such folder")

    def get_source_stamp(self) -> str:
        return KEY

    def get_disambiguator(self) -> str:
        return "0"

    def ensure_cache_path(self) -> None:
        """Called before each save."""
        # After an edit, modules that this process imported late may not be those that KEY stands for.
        if self._folder is None or _source_key() != KEY:
            raise OSError("This kernel is not to be saved.")
        is_new = not self._folder.parent.exists()
        self._folder.mkdir(parents=True, exist_ok=True)
        if is_new:
            keys = sorted(self._folder.parents[1].iterdir(), key=os.path.getmtime)
            for old in [key for key in keys if key.name != KEY][: 1 - KEPT_KEYS]:
                shutil.rmtree(old, ignore_errors=True)


def _entry_name(kernel: Any, sig: Any) -> str | None:
    """All that decides the machine code, besides KEY. None if that cannot be told."""
    function = kernel.py_func
    try:
        source = hashlib.sha256(Path(inspect.getfile(function)).read_bytes()).hexdigest()
        closure = pickle.dumps([cell.cell_contents for cell in function.__closure__ or ()])
    except OSError, TypeError, pickle.PicklingError:
        return None
    identity = function.__module__, function.__qualname__, function.__code__.co_firstlineno, source, closure
    processor = kernel.targetctx.codegen().magic_tuple()
    settings = numba.config.BOUNDSCHECK, repr(numba.config.OPT), sorted(kernel.targetoptions.items())
    return _digest(identity, str(sig), processor, settings)


def _roots() -> Iterator[Path]:
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, "mesograph-kernels")
    else:
        yield PACKAGE / "__pycache__" / "mesograph-kernels"
        if os.path.isabs(cache := os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")):
            yield Path(cache, "mesograph-kernels")


def _is_writable(folder: Path) -> bool:
    return os.access(next(filter(os.path.exists, (folder, *folder.parents))), os.W_OK)
