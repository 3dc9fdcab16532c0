"""Safe file names, digests, and writes that leave the old file or the new one, never half of one."""

import hashlib
import os
import re
import secrets
import shutil
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_LARGE_BYTES = 10 << 20
_large_digests: dict[tuple[int, ...], str] = {}


def file_name(name: str) -> str:
    """For a model such as `paper/transformer_3s#4`. Whatever else has to change is marked by a hash."""
    readable = name.replace("/", "-").replace("#", ".")
    safe = re.sub(r"[^A-Za-z0-9_.+-]+|^\.", "-", readable)[:80]
    return safe if safe == readable else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def file_digest(path: Path) -> str:
    """A large file is read once a process while it stays the same: every bundle of a sweep links to one encoder."""
    status = path.stat()
    key = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    if status.st_size < _LARGE_BYTES or key not in _large_digests:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if status.st_size < _LARGE_BYTES:
            return digest
        _large_digests[key] = digest
    return _large_digests[key]


def write_atomically(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_folder(draft: Path, folder: Path) -> None:
    """The old folder is deleted only once the new one is in its place."""
    old = folder.with_name(f".{folder.name}.old")
    shutil.rmtree(old, ignore_errors=True)
    if folder.exists():
        folder.rename(old)
    draft.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every file system has hard links.
        shutil.copy2(source, target)


def link_duplicates(drafts: Iterable[Path], kept: Iterable[Path]) -> None:
    """Makes each draft a hard link to an equal file, if there is one among the kept files or the drafts before it."""
    by_size, digest = defaultdict(list), cache(file_digest)
    for path in kept:
        by_size[path.stat().st_size].append(path)
    for draft in drafts:
        alike = by_size[draft.stat().st_size]
        if equal := next((path for path in alike if digest(path) == digest(draft)), None):
            draft.unlink()
            link_or_copy(equal, draft)
        else:
            alike.append(draft)
