"""One input file: its version, and its content without the compression."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote
lazy import gzip
lazy import lzma
lazy import zipfile
lazy import zlib
lazy from compression import zstd

import pyarrow as pa
from fsspec.compression import compr

from mesograph.errors import InputError, RunError
from mesograph.io.storage import locate, reaching

READ_AHEAD_BYTES = 1 << 22  # s3fs's own 50 MB would fetch each part several times over
FREE_BYTES = 1 << 26  # a file may expand to this, and beyond it by the ratio
LARGEST_RATIO = 200
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK\x03\x04",
}
# What file systems call the mark that changes with a file's content, best first. On a local disk `created`
# changes with the permissions too.
VERSION_KEYS = ("ETag", "etag", "generation", "CRC", "mtime", "LastModified", "Last-Modified", "created")


class File(NamedTuple):
    url: str  # of the whole input, from which each process finds the file system
    path: str
    below: str  # the path from the input's folder, which may hold hive keys
    name: str  # for messages: it holds no credential
    size: int  # 0 where the storage does not tell
    version: str  # empty likewise
    inode: int = 0
    ranges: bool = True  # whether the storage serves parts of it
    compression: str | None = None  # these two are known once it is `examined`
    member: str = ""  # of a zip

    def examined(self) -> File:
        """By content: browsers unzip a file and keep its name, and Spark names Parquet `.gz.parquet`."""
        with self.open() as stream:
            start = stream.read(8)
        found = next((name for name, magic in COMPRESSIONS.items() if re.match(magic, start)), None)
        if found != "zip":
            return self._replace(compression=found)
        with self.open(seekable=True) as stream, zipfile.ZipFile(stream) as archive:
            members = [name for name in archive.namelist() if not is_hidden(name) and name[-1:] != "/"]
        # Workbooks and NumPy's files are zips of several files, and formats of their own.
        return self._replace(compression=found, member=members[0]) if len(members) == 1 else self

    @property
    def suffix(self) -> str:
        """Before that of the compression."""
        name = re.sub(r"\.(gz|bz2|xz|zstd?)$", "", (self.member or self.name).lower())
        return os.path.splitext(name)[1][1:]

    @property
    def partition(self) -> dict[str, str | None]:
        """The hive keys of its folders."""
        steps = [step.split("=", 1) for step in self.below.split("/")[:-1] if "=" in step]
        return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in steps}

    @property
    def is_seekable(self) -> bool:
        return self.ranges and not self.compression

    @contextmanager
    def open(self, seekable: bool = False) -> Iterator[Any]:
        """Its content. What cannot be read in parts is loaded whole, if it has to be `seekable`."""
        if (seekable or self.member) and not self.ranges and not 0 < self.size <= FREE_BYTES:
            raise InputError(f"The server of {self.name} does not serve parts of a file. Download it first.")
        with reaching(self.name, "read"), ExitStack() as stack:
            fs = locate(self.url)[0]
            stack.callback(self._check_version, fs)  # after a failure too, which a change would explain
            stream = stack.enter_context(fs.open(self.path, block_size=READ_AHEAD_BYTES * self.ranges))
            try:
                if not self.ranges:
                    stream = io.BytesIO(stream.read()) if self.member else _bounded(stream, stream, self.name)
                if self.compression:
                    member = {"filename": self.member} if self.member else {}
                    unpacked = stack.enter_context(compr[self.compression](stream, mode="rb", **member))
                    stream = _bounded(unpacked, stream, self.name)
                yield io.BytesIO(stream.read()) if seekable and not self.is_seekable else stream
            except Exception as error:
                if not _is_damage(error):
                    raise
                raise InputError(f"Cannot read {self.name}: {error}\nCopy or write it again.") from None

    def content(self) -> bytes:
        with self.open() as stream:
            return bytes(stream.read())

    def text(self, encoding: str) -> str:
        """With no byte-order mark, and `\\n` at the end of each line."""
        content = self.content()
        with decoding(self.name, encoding):
            return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")

    def _check_version(self, fs: Any) -> None:
        """Each part opens the path anew, so the parts of a file that was replaced would be a mixture."""
        if not (self.size and self.version):
            return
        try:
            now = fs.info(self.path)
        except FileNotFoundError:
            now = {}
        key = self.version.partition(" ")[0]  # a listing may spell `created` in another way
        if now.get("size") != self.size or (
            key in now and key != "created" and self.version != f"{key} {now[key]}"
        ):
            raise RunError(f"The input {self.name} changed while it was read. Run the job again.")


@contextmanager
def decoding(name: str, encoding: str) -> Iterator[None]:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise InputError(
            f"--encoding {encoding} is not known. Try utf-8, cp1252, latin-1 or utf-16."
        ) from None
    try:
        yield
    except UnicodeError as error:
        at = getattr(error, "start", 0)
        near = getattr(error, "object", b"")[max(at - 15, 0) : at + 15]
        raise InputError(
            f"{name} is not {encoding.upper()} text (near {near!r}). Name its encoding with --encoding, such "
            "as cp1252 for Excel on Windows or utf-16, or save it as UTF-8."
        ) from None


def version_of(info: dict[str, Any]) -> str:
    return next((f"{key} {info[key]}" for key in VERSION_KEYS if info.get(key) is not None), "")


def is_hidden(relative: str) -> bool:
    """What writers leave beside the data: `_SUCCESS`, `.crc`, `__MACOSX`."""
    return any(step.startswith((".", "_")) and "=" not in step for step in relative.split("/"))


def check_expansion(expanded: int, packed: int, name: str) -> None:
    if expanded > FREE_BYTES + LARGEST_RATIO * packed:
        raise InputError(
            f"{name} expands to over {LARGEST_RATIO} times its size, which is the limit for a compressed "
            "file. If you trust it, unpack it first."
        )


class _Bounded(io.RawIOBase):
    """Compares what has come out with what has gone in so far, so that the refusal comes early."""

    def __init__(self, unpacked: Any, packed: Any, name: str) -> None:
        self._unpacked, self._packed, self._name, self._count = unpacked, packed, name, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._count

    def readinto(self, buffer: Any) -> int:
        more = self._unpacked.read(len(buffer))
        self._count += len(more)
        check_expansion(self._count, self._packed.tell(), self._name)
        buffer[: len(more)] = more
        return len(more)


def _bounded(unpacked: Any, packed: Any, name: str) -> io.BufferedReader:
    return io.BufferedReader(_Bounded(unpacked, packed, name))


def _is_damage(error: Exception) -> bool:
    """As against a failure of the storage. bz2 and Parquet raise an OSError that has no number."""
    packing = EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error, zstd.ZstdError
    unnumbered = type(error) is OSError and error.errno is None
    unsupported = type(error) in (RuntimeError, NotImplementedError)  # an encrypted zip, or another method
    return unnumbered or unsupported or isinstance(error, (*packing, pa.ArrowException, UnicodeError))
