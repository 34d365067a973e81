"""A run's own folder in the work directory. A file there lasts for as long as the driver refers to it."""

import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.claim import Claim
from mesograph.io.stored import BlockFile, FileWriter, Written, block_file

SUFFIX = ".mesograph-work"
CHECKPOINT = "checkpoint.json"
BLOCKS = "blocks-"
UNFINISHED = "unfinished"  # marks blocks that the next run may use or delete, as no live result needs them


class _Lease:
    """The folders of blocks are deleted when the last file's reference to this is gone."""


class WorkDir:
    """A folder under `root`. With a `name`, it is where the last run of that name left off.

    If the run is `outlived` by what it returns, files stay for as long as they are referred to. A run that
    fails leaves its files only if they include a checkpoint.
    """

    def __init__(self, root: str, name: str | None, outlived: bool) -> None:
        self.folder = f"{root}/mesograph-{name or storage.unique_name()}"
        self.blocks = f"{self.folder}/{BLOCKS}{storage.unique_name()}"
        self.checkpoint = f"{self.folder}/{CHECKPOINT}"
        self.written = Written()
        self.inherited: dict[str, BlockFile] = {}  # what killed runs left, by path from `folder`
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

    def adopt(self, file: BlockFile | None) -> None:
        """Take charge of a file that this run wrote."""
        if file is not None:
            file.lease = self._lease
            weakref.finalize(file, self._unused.append, file.url).atexit = False

    @contextmanager
    def writing(self) -> Iterator[FileWriter]:
        with FileWriter(self.blocks, self.written) as writer:
            yield writer
        self.adopt(writer.file)

    def sweep(self) -> None:
        """Delete the files that nothing refers to any more."""
        while self._unused:
            with suppress(OSError):  # it goes with its folder in the end
                storage.remove_file(self._unused.popleft())

    def _inherit(self) -> None:
        for name in storage.names_in(self.folder):
            folder = f"{self.folder}/{name}"
            if storage.draft_of(name) == CHECKPOINT:
                storage.remove(folder)
            elif name.startswith(BLOCKS) and storage.exists(f"{folder}/{UNFINISHED}"):
                self._folders.append(folder)
                for path in storage.files_under(folder).keys() - {UNFINISHED}:
                    self.inherited[f"{name}/{path}"] = file = block_file(f"{folder}/{path}")
                    self.adopt(file)

    def _settle(self, kind: type[BaseException] | None) -> None:
        """Decide what becomes of the files, while the claim still holds."""
        if kind is not None and not issubclass(kind, InputError) and storage.exists(self.checkpoint):
            self._delete.detach()
            return
        storage.remove(self.checkpoint)
        if kind is None and self._outlived:
            for folder in self._folders:
                storage.remove(f"{folder}/{UNFINISHED}")
            self.written.clear()
            self.sweep()
        else:
            self._delete()


def _delete(folders: list[str], parent: str, outermost: str) -> None:
    with suppress(Exception):  # this may run as the interpreter exits, where nobody could be told
        for folder in folders:
            storage.remove(folder)
        storage.remove_empty(parent, outermost)
