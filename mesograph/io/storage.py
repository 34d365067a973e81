"""Files on a local disk or behind any fsspec URL. Places travel as URLs: each process has its own keys."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from mesograph.errors import InputError, MesographError, RunError

_USER = re.compile(r"(?<=://)(?:[^\s/@:]*:\S*|[^\s/]+)@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*")
_logins: set[str] = set()  # seen in URLs; a library's message may quote one without its scheme


def redact(text: str) -> str:
    """`text` without the users, passwords and query strings of its URLs."""
    _logins.update(_USER.findall(text))
    text = _QUERY.sub(r"\1", _USER.sub("", text))
    for login in tuple(_logins):
        text = text.replace(login, "")
    return text


def locate(url: str | os.PathLike[str]) -> tuple[Any, str]:
    """The file system of `url` and its path there, with no listing remembered: others write there too."""
    _logins.update(_USER.findall(os.fspath(url)))
    try:
        fs, path = fsspec.url_to_fs(os.fspath(url))
    except (ImportError, ValueError) as error:
        raise InputError(redact(f"Cannot use {url}: {error}")) from None
    fs.invalidate_cache()
    return fs, path


def is_local(url: str) -> bool:
    return isinstance(locate(url)[0], LocalFileSystem)


def absolute(url: str | os.PathLike[str]) -> str:
    """One spelling of a place, which means the same in every process."""
    url = os.fspath(url)
    return os.path.realpath(locate(url)[1]) if is_local(url) else url.rstrip("/")


def within(url: str, folder: str) -> bool:
    return f"{absolute(url)}/".startswith(f"{absolute(folder).rstrip('/')}/")


def parents(url: str) -> Iterator[str]:
    """The folders above an absolute path or URL, from the nearest, up to a bucket or the root's child."""
    while "/" in url.rpartition("://")[2].lstrip("/"):
        url = url.rpartition("/")[0]
        yield url


def unique_name() -> str:
    return uuid.uuid4().hex[:16]


def exists(url: str) -> bool:
    fs, path = locate(url)
    return bool(fs.exists(path))


def names_in(url: str) -> list[str]:
    """The names directly inside a folder. There are none in a folder that is not there."""
    fs, path = locate(url)
    try:
        found = [entry.rstrip("/") for entry in fs.ls(path, detail=False)]
    except FileNotFoundError:
        return []
    return sorted(entry.rpartition("/")[2] for entry in found if entry != path.rstrip("/"))


def files_under(url: str) -> dict[str, int]:
    """The size of each file at any depth of a folder, by its path from there."""
    fs, path = locate(url)
    found = fs.find(path, detail=True).items()
    return {name[len(path) + 1 :]: info["size"] for name, info in found if not name.endswith("/")}


def create(url: str) -> Any:
    """Open a new file for writing, in a folder that is made if need be."""
    make_parent(url)
    return create_in_folder(url)


def create_in_folder(url: str) -> Any:
    """Open a new file in a folder that is there. A task that outlives its run must not bring it back."""
    fs, path = locate(url)
    return fs.open(path, "wb")


def make_parent(url: str) -> None:
    fs, path = locate(url)
    # On S3 `makedirs` would make a bucket, and there are no folders to make.
    if not fs.async_impl:
        fs.makedirs(path.rpartition("/")[0] or "/", exist_ok=True)


def read_text(url: str) -> str:
    fs, path = locate(url)
    return str(fs.cat_file(path), "utf-8")


def write_text(url: str, text: str) -> None:
    """Write a file that readers see whole or not at all, as is always so on an object store."""
    draft = f"{url}.{unique_name()}.draft" if is_local(url) else url
    try:
        with create(draft) as file:
            file.write(text.encode())
        if draft != url:
            move(draft, url)
    except BaseException:
        if draft != url:
            remove(draft)
        raise


def draft_of(name: str) -> str | None:
    """The file that `write_text` was killed while writing, if `name` is what it left."""
    match = re.fullmatch(r"(.*)\.[0-9a-f]{16}\.draft", name)
    return match[1] if match else None


def move(source: str, target: str) -> None:
    """Move a file. At every moment it is whole in one of the two places."""
    fs, path = locate(source)
    _, target_path = locate(target)
    make_parent(target)
    if isinstance(fs, LocalFileSystem):
        os.replace(path, target_path)
    else:
        fs.cp_file(path, target_path)
        fs.rm_file(path)


def remove(url: str) -> None:
    """Delete a file or a whole folder, if it is there."""
    fs, path = locate(url)
    with suppress(FileNotFoundError):
        if isinstance(fs, LocalFileSystem):
            fs.rm(path, recursive=True)
        else:
            for file in fs.find(path):  # `rm` would take brackets in a name for a pattern
                fs.rm_file(file)


def remove_file(url: str) -> None:
    fs, path = locate(url)
    fs.rm_file(path)


def first_missing(url: str) -> str:
    """The outermost folder that making `url` would make, to hand to `remove_empty` later."""
    if not is_local(url) or os.path.exists(url):
        return f"{url}/"
    while not os.path.exists(os.path.dirname(url)):
        url = os.path.dirname(url)
    return url


def remove_empty(url: str, outermost: str) -> None:
    """Delete `url` and its parents up to `outermost`, for as long as they are empty local folders."""
    with suppress(OSError):
        while is_local(url) and len(url) >= len(outermost):
            os.rmdir(locate(url)[1])
            url = os.path.dirname(url)


@contextmanager
def reaching(url: str, purpose: str, failure: type[MesographError] = InputError) -> Iterator[None]:
    """Explain a failure to use storage. Each file system has exceptions of its own, so all are caught."""
    try:
        yield
    except MesographError:
        raise
    except Exception as error:
        remedy = "Check the path, and its permissions or credentials."
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            failure, remedy = RunError, "Free some space there, and run the job again."
        raise failure(redact(f"Cannot {purpose} {url}: {error}\n{remedy}")) from error
