"""Local paths and object-store URIs behind one set of functions."""

import errno
import hashlib
import os
import posixpath
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, BinaryIO
from urllib.parse import unquote

# Keys are taken literally, not percent-decoded. The query holds the store's options, such as its region.
_REMOTE = re.compile(r"(?P<store>[a-z][a-z0-9+]+://[^/?]*)(?P<key>.*?)(?P<query>\?\w+=.*)?", re.DOTALL)
_SETTLED_AFTER_NS = 3 * 10**9
"""FAT keeps times to two seconds."""


def is_remote(uri: str) -> bool:
    return "://" in uri and not uri.startswith("file://") and _REMOTE.fullmatch(uri) is not None


def absolute(uri: str) -> str:
    if is_remote(uri):
        return uri
    path = unquote(uri.removeprefix("file://")) if uri.startswith("file://") else uri
    # Symbolic links stay, so that a linked table finds its audio beside the link.
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111


def join(folder: str, path: str) -> str:
    """`path` as seen from the absolute `folder`."""
    if "://" in path or path.startswith("~/"):
        return absolute(path)
    if not is_remote(folder):
        return posixpath.normpath(posixpath.join(folder, path))
    store, key, query = _parts(folder)
    return store + posixpath.normpath(posixpath.join(key or "/", path)) + query


def name(uri: str) -> str:
    return posixpath.basename((_parts(uri)[1] if is_remote(uri) else uri).rstrip("/"))


def is_folder(uri: str) -> bool:
    if not is_remote(uri):
        return os.path.isdir(uri)  # noqa: PTH112  (Path.is_dir raises on a name that is too long)
    store, path = store_of(uri)
    return store.get_file_info(path).type.name == "Directory"


def open_file(uri: str) -> BinaryIO:
    """A seekable binary file. Raises OSError."""
    if is_remote(uri):
        store, path = store_of(uri)
        return store.open_input_file(path)
    local = absolute(uri)  # As text: a Path would take longer to make than a short clip takes to read.
    if not os.path.isfile(local):  # noqa: PTH113  (Opening a pipe or a device could block for ever.)
        raise FileNotFoundError(errno.ENOENT, "no such file", uri)
    return open(local, "rb")  # noqa: PTH123


def stamps(files: Sequence[str]) -> list[bytes | None]:
    """For each file, something that changes whenever its content does.

    None if it cannot be found, or is so new that another change might get the same time.
    """
    remote = list(filter(is_remote, files))
    with ThreadPoolExecutor(32) as threads:
        of_remote = dict(zip(remote, threads.map(_stamp, remote), strict=True))
    return [of_remote[uri] if uri in of_remote else _stamp(uri) for uri in files]


def _stamp(uri: str) -> bytes | None:
    try:
        if is_remote(uri):
            store, path = store_of(uri)
            info = store.get_file_info(path)
            facts: tuple[int, ...]
            changed_ns, facts = info.mtime_ns, (info.size,)
        else:
            status = os.stat(uri)  # noqa: PTH116
            # A program can set a file's time of modification, but not that of its last change.
            changed_ns, facts = (
                max(status.st_ctime_ns, status.st_mtime_ns),
                (status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns),
            )
    except (OSError, ValueError):
        return None
    is_settled = changed_ns is not None and time.time_ns() - changed_ns > _SETTLED_AFTER_NS
    return hashlib.sha256(ascii((uri, changed_ns, facts)).encode()).digest()[:16] if is_settled else None


def walk(folder: str) -> Iterator[str]:
    """The files below `folder`, relative to it, without hidden files and macOS sidecars."""
    if not is_remote(folder):
        yield from _walk_local(folder, "", frozenset())
        return
    from pyarrow.fs import FileSelector

    store, root = store_of(folder)
    for entry in store.get_file_info(FileSelector(root, recursive=True)):
        relative = entry.path[len(root) :].lstrip("/")
        if entry.is_file and not any(map(_is_hidden, relative.split("/"))):
            yield relative


def _walk_local(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # A link that points back up.
        return
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not _is_hidden(entry.name)]
    for entry in visible:
        if entry.is_dir():
            yield from _walk_local(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
        else:
            yield prefix + entry.name


def _is_hidden(entry: str) -> bool:
    return entry.startswith(".") or entry == "__MACOSX"


def _parts(uri: str) -> tuple[str, str, str]:
    match = _REMOTE.fullmatch(uri)
    assert match is not None
    return match["store"], match["key"], match["query"] or ""


def store_of(uri: str) -> tuple[Any, str]:
    """Arrow's file system, and the path in it."""
    if not is_remote(uri):
        from pyarrow.fs import LocalFileSystem

        return LocalFileSystem(use_mmap=True), uri
    store, key, query = _parts(uri)
    file_system, root = _connect(f"{store}/{query}")
    return file_system, (root.rstrip("/") + key).rstrip("/")


@lru_cache(maxsize=16)
def _connect(bucket_uri: str) -> tuple[Any, str]:
    """Cached, since connecting to a bucket costs a round trip to find its region."""
    from pyarrow import ArrowException
    from pyarrow.fs import FileSystem

    if bucket_uri.startswith(("http://", "https://")):
        raise OSError("web addresses are not read: download the files, or use a store such as s3:// or gs://")
    try:
        return FileSystem.from_uri(bucket_uri)
    except (ArrowException, ValueError, ImportError) as error:
        raise OSError(str(error)) from error
