"""Files on a local disk or behind any fsspec URL. Places travel as URLs: each process has its own keys."""

import os
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import batched, takewhile
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from mesograph.errors import InputError
from mesograph.io.outages import may_pass, retried
from mesograph.io.outages import reaching as reaching
from mesograph.io.redaction import check_login
from mesograph.io.redaction import redact as redact

# These have keys and no folders. A file appears whole, and `makedirs` would make a bucket.
OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az", "oci", "oss", "tos", "hf", "lakefs", "memory"}
RENAME_KEEPS_TARGET = {"hdfs", "webhdfs", "smb", "webdav"}
S3_KEYS_PER_DELETE = 1000


def locate(url: str | os.PathLike[str]) -> tuple[Any, str]:
    """The file system of `url` and its path there, with no listing remembered: others write there too."""
    url = os.fspath(url)
    check_login(url)
    with reaching(url, "use"):
        fs, path = _connect(url)
    fs.invalidate_cache()
    return fs, path


@retried
def _connect(url: str) -> Any:
    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(redact(f"Cannot use {url}: {error}")) from None


def _protocols(fs: Any) -> set[str]:
    """Those of the storage itself, behind any cache."""
    while isinstance(getattr(fs, "fs", None), fsspec.AbstractFileSystem):
        fs = fs.fs
    return {fs.protocol} if isinstance(fs.protocol, str) else set(fs.protocol)


def _has_folders(fs: Any) -> bool:
    return not _protocols(fs) & OBJECT_STORES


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


@retried
def exists(url: str) -> bool:
    fs, path = locate(url)
    try:
        fs.info(path)  # `fs.exists` would take an outage for absence
    except OSError as error:
        if may_pass(error):
            raise
        return False
    return True


@retried
def names_in(url: str) -> list[str]:
    """The names directly inside a folder. There are none in a folder that is not there."""
    return sorted(_entries(*locate(url)))


def _entries(fs: Any, folder: str) -> dict[str, dict[str, Any]]:
    try:
        found = {entry["name"].rstrip("/"): entry for entry in fs.ls(folder, detail=True)}
    except FileNotFoundError, NotADirectoryError:
        return {}
    return {path.rpartition("/")[2]: entry for path, entry in found.items() if path != folder.rstrip("/")}


@retried
def files_under(url: str) -> dict[str, int]:
    """The size of each file at any depth of a folder, by its path from there."""
    fs, path = locate(url)
    if _has_folders(fs):
        return dict(_walk(fs, path))
    found = fs.find(path, detail=True).items()
    return {name[len(path) + 1 :]: info["size"] for name, info in found if not name.endswith("/")}


def _walk(fs: Any, folder: str) -> Iterator[tuple[str, int]]:
    """Unlike `fs.find`, this does not skip a folder that it fails to list."""
    for name, entry in _entries(fs, folder).items():
        if entry["type"] == "directory":
            yield from ((f"{name}/{inner}", size) for inner, size in _walk(fs, f"{folder}/{name}"))
        else:
            yield name, entry["size"]


def create(url: str) -> Any:
    """Open a new file for writing, in a folder that is made if need be."""
    make_parent(url)
    return create_in_folder(url)


@retried
def create_in_folder(url: str) -> Any:
    """Open a new file in a folder that is there. A task that outlives its run must not bring it back."""
    fs, path = locate(url)
    return fs.open(path, "wb")


@retried
def make_parent(url: str) -> None:
    fs, path = locate(url)
    if _has_folders(fs):
        fs.makedirs(path.rpartition("/")[0] or "/", exist_ok=True)


@retried
def read_text(url: str) -> str:
    fs, path = locate(url)
    return str(fs.cat_file(path), "utf-8")


@retried
def write_text(url: str, text: str) -> None:
    """Write a file that readers see whole or not at all."""
    with replacing(url) as file:
        file.write(text.encode())


@contextmanager
def replacing(url: str) -> Iterator[Any]:
    """Open a file that takes the place of `url` once it is whole."""
    fs, path = locate(url)
    if _has_folders(fs):
        draft = f"{url}.{unique_name()}.draft"
        try:
            with create(draft) as file:
                yield file
            move(draft, url)
        except BaseException:
            with suppress(Exception):
                remove(draft)
            raise
    else:
        file = fs.open(path, "wb", autocommit=False)
        try:
            with file:
                yield file
        except BaseException:
            with suppress(Exception):
                file.discard()
            raise
        file.commit()


def draft_of(name: str) -> str | None:
    """The file that `write_text` was killed while writing, if `name` is what it left."""
    match = re.fullmatch(r"(.*)\.[0-9a-f]{16}\.draft", name)
    return match[1] if match else None


def move(source: str, target: str) -> None:
    """Move a file. At every moment it is whole in one of the two places."""
    make_parent(target)
    tried = False

    @retried
    def attempt(source: str) -> None:
        nonlocal tried
        if tried and not exists(source) and exists(target):
            return  # only the answer was lost
        tried = True
        _move(*locate(source), locate(target)[1])

    attempt(source)


def _move(fs: Any, path: str, target: str) -> None:
    # fsspec's own `mv` copies, and takes brackets in a name for a pattern.
    renames = getattr(fs.mv, "__func__", None) is not fsspec.AbstractFileSystem.mv
    if isinstance(fs, LocalFileSystem):
        os.replace(path, target)
    elif renames and _has_folders(fs):
        if _protocols(fs) & RENAME_KEEPS_TARGET and fs.isfile(target) and fs.isfile(path):
            fs.rm_file(target)
        fs.mv(path, target)
    else:
        fs.cp_file(path, target)
        fs.rm_file(path)


@retried
def remove(url: str) -> None:
    """Delete a file or a whole folder, if it is there."""
    fs, path = locate(url)
    with suppress(FileNotFoundError):
        if isinstance(fs, LocalFileSystem):
            fs.rm(path, recursive=True)
        elif _has_folders(fs):
            _remove_tree(fs, path, fs.info(path))
        else:
            _remove_paths(fs, fs.find(path))


def _remove_tree(fs: Any, path: str, entry: dict[str, Any]) -> None:
    """By hand, since `fs.rm` would take brackets in a name for a pattern."""
    with suppress(FileNotFoundError):
        if entry["type"] == "directory":
            for name, inner in _entries(fs, path).items():
                _remove_tree(fs, f"{path}/{name}", inner)
            fs.rmdir(path)
        else:
            fs.rm_file(path)


def remove_file(url: str) -> None:
    remove_files([url])


def remove_files(urls: Iterable[str]) -> None:
    """Delete those of these files that are there. On S3, one request deletes a thousand."""
    folders = defaultdict(list)
    for url in urls:
        folder, _, name = url.rpartition("/")
        folders[folder].append(name)
    for folder, names in folders.items():
        _remove_names(f"{folder}/", names)


@retried
def _remove_names(folder: str, names: list[str]) -> None:
    fs, path = locate(folder)
    _remove_paths(fs, [f"{path.rstrip('/')}/{name}" for name in names])


def _remove_paths(fs: Any, paths: list[str]) -> None:
    if len(paths) > 1 and hasattr(fs, "call_s3"):
        batches = batched(paths, S3_KEYS_PER_DELETE, strict=False)
        paths = [path for batch in batches for path in _left_by_s3(fs, batch)]
    for path in paths:
        with suppress(FileNotFoundError):
            fs.rm_file(path)


def _left_by_s3(fs: Any, paths: tuple[str, ...]) -> Iterable[str]:
    """Delete in one request. s3fs's `rm` would expand patterns, and hide the keys that S3 refused."""
    bucket = fs.split_path(paths[0])[0]
    keys = [{"Key": fs.split_path(path)[1]} for path in paths]
    try:
        answer = fs.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": keys, "Quiet": True})
    except OSError:  # not every server that speaks S3 has this request
        return paths
    return [f"{bucket}/{refused['Key']}" for refused in answer.get("Errors", [])]


def first_missing(url: str) -> str:
    """The outermost folder that making `url` would make, to hand to `remove_empty` later."""
    outermost = f"{url}/"
    if _has_folders(locate(url)[0]):
        for folder in takewhile(lambda folder: not exists(folder), [url, *parents(url)]):
            outermost = folder
    return outermost


def remove_empty(url: str, outermost: str) -> None:
    """Delete `url` and its parents up to `outermost`, for as long as they are empty folders."""
    with suppress(Exception):  # an empty folder that stays does no harm
        for folder in takewhile(lambda folder: len(folder) >= len(outermost), [url, *parents(url)]):
            fs, path = locate(folder)
            if not _has_folders(fs) or names_in(folder):  # Arrow's `rmdir` deletes what a folder holds
                return
            fs.rmdir(path)
