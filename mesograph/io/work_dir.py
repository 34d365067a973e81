"""A run's own folder in the work directory. A file there lasts for as long as the driver refers to it."""

import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self

from mesograph.engine.records import Damaged
from mesograph.errors import InputError, RunError
from mesograph.io import storage
from mesograph.io.claim import Claim

SUFFIX = ".mesograph-work"
CHECKPOINT = "checkpoint.json"
BLOCKS = "blocks-"
UNFINISHED = "unfinished"  # marks blocks that the next run may use or delete, as no live result needs them


class _Lease:
    """The folders of blocks are deleted when the last file's reference to this is gone."""


@dataclass(eq=False)
class WorkFile:
    folder: str
    name: str
    shared: bool
    lease: _Lease | None = field(default=None, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkFile, (self.folder, self.name, self.shared)

    @contextmanager
    def open(self, mode: str) -> Iterator[Any]:
        url = f"{self.folder}/{self.name}"
        with storage.reaching(url, "use the work directory's file", RunError):
            fs, path = storage.locate(url)
            try:
                with (
                    fs.open(path, "rb", cache_type="none")
                    if mode == "rb"
                    else storage.create_in_folder(url) as stream
                ):
                    yield stream
            except FileNotFoundError:
                raise Damaged(f"{storage.redact(url)} is gone from the work directory.") from None


class WorkDir:
    """A folder under `root`. With a `name`, it is where the last run of that name left off.

    If the run is `outlived` by what it returns, files stay for as long as they are referred to. A run that
    fails leaves its files only if they include a checkpoint.
    """

    def __init__(self, root: str, name: str | None, outlived: bool, shared: bool = True) -> None:
        self.folder = f"{root}/mesograph-{name or storage.unique_name()}"
        self.blocks = f"{self.folder}/{BLOCKS}{storage.unique_name()}"
        self._checkpoint, self._shared = f"{self.folder}/{CHECKPOINT}", shared
        self.inherited: dict[str, WorkFile] = {}  # what killed runs left, by name
        self._folders = [self.blocks]
        self._unused: deque[str] = deque()
        self._lease: _Lease | None = _Lease()
        self._root, self._named, self._outlived = root, name is not None, outlived
        self._claim = ExitStack()

    def __enter__(self) -> Self:
        # The default root is made for its runs, so whichever of them finds it empty removes it.
        ours = self._root if self._root.endswith(SUFFIX) else self.folder
        self._made = min(ours, storage.first_missing(self.folder), key=len)
        with storage.reaching(self._root, "use the work directory"), ExitStack() as claim:
            if self._named:
                claim.enter_context(Claim(self.folder))
                self._inherit()
            storage.write_text(f"{self.blocks}/{UNFINISHED}", "")
            self._claim = claim.pop_all()
        self._delete = weakref.finalize(self._lease, _delete, self._folders, self.folder, self._made)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._claim, suppress(OSError):  # the next run of this name clears what is left
            self._settle(kind)
        storage.remove_empty(self.folder, self._made)
        self._lease = None

    def file(self, name: str | None = None) -> WorkFile:
        if name is not None:
            return self.inherited[name]
        return self._adopt(f"{self.blocks.rpartition('/')[2]}/{storage.unique_name()}")

    def read_checkpoint(self) -> str | None:
        with storage.reaching(self._checkpoint, "read", RunError):
            try:
                return storage.read_text(self._checkpoint)
            except FileNotFoundError:
                return None
            except UnicodeDecodeError:
                return ""

    def write_checkpoint(self, text: str | None) -> None:
        with storage.reaching(self._checkpoint, "write", RunError):
            if text is None:
                storage.remove(self._checkpoint)
            else:
                storage.write_text(self._checkpoint, text)

    def sweep(self) -> None:
        """Delete the files that nothing refers to any more."""
        with suppress(OSError):  # they go with their folder in the end
            storage.remove_files([self._unused.popleft() for _ in range(len(self._unused))])

    def _adopt(self, name: str) -> WorkFile:
        file = WorkFile(self.folder, name, self._shared, self._lease)
        weakref.finalize(file, self._unused.append, f"{self.folder}/{name}").atexit = False
        return file

    def _inherit(self) -> None:
        for name in storage.names_in(self.folder):
            folder = f"{self.folder}/{name}"
            if storage.draft_of(name) == CHECKPOINT:
                storage.remove(folder)
            elif name.startswith(BLOCKS) and storage.exists(f"{folder}/{UNFINISHED}"):
                self._folders.append(folder)
                for path in storage.files_under(folder).keys() - {UNFINISHED}:
                    self.inherited[f"{name}/{path}"] = self._adopt(f"{name}/{path}")

    def _settle(self, kind: type[BaseException] | None) -> None:
        """Decide what becomes of the files, while the claim still holds."""
        if kind is not None and not issubclass(kind, InputError) and storage.exists(self._checkpoint):
            self._delete.detach()
            return
        storage.remove(self._checkpoint)
        if kind is None and self._outlived:
            for folder in self._folders:
                storage.remove(f"{folder}/{UNFINISHED}")
            self.sweep()
        else:
            self._delete()


def _delete(folders: list[str], parent: str, outermost: str) -> None:
    with suppress(Exception):  # this may run as the interpreter exits, where nobody could be told
        for folder in folders:
            storage.remove(folder)
        storage.remove_empty(parent, outermost)


def unreachable(folder: str | None, needed: list[str]) -> str | None:
    """On a worker: what stops it from seeing the `needed` URLs, or from writing in `folder`, if anything."""
    try:
        for url in needed:
            if not storage.exists(url):
                return storage.redact(f"cannot see {url}")
        if folder is not None:
            name = f"{folder}/{storage.unique_name()}"
            storage.write_text(name, "")
            storage.remove(name)
    except Exception as error:
        return storage.redact(f"cannot use the storage ({error})")
    return None
