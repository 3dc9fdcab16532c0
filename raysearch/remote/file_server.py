"""The head's half of moving files: a short job that answers one call from `remote.file_client`.

A call is a zip file in Ray's package store: `call.json`, and any files under their digests. The answer is a zip
file in Ray's log folder, from which the dashboard streams it: `answer.json`, and any files under `files/`.
"""

import io
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from raysearch.errors import RaysearchError
from raysearch.files import file_digest

OBJECTS, PARTIAL = "uploads/objects", ".partial"
_ANSWER_LIFE_S = 3600


def inside(folder: Path, relative: str) -> Path:
    """`folder / relative`, for a name that came from another machine or from a user."""
    if Path(relative).is_absolute() or ".." in Path(relative).parts:
        raise RaysearchError(f"'{relative}' is not a path inside {folder}.")
    return folder / relative


def files_under(folder: Path, skip: Sequence[str] = ()) -> dict[str, Path]:
    """By relative path, without the files and folders whose names are in `skip`."""
    found: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in skip]
        paths = (Path(parent, name) for name in names if name not in skip)
        found |= {path.relative_to(folder).as_posix(): path for path in paths}
    return found


class FileServer:
    """The calls that a head answers. Folders are relative to its work directory."""

    def __init__(self, workdir: Path, package: ZipFile, answer: ZipFile) -> None:
        self._workdir, self._package, self._answer = workdir, package, answer
        self._objects = workdir / OBJECTS

    def look(self, folder: str, names: Sequence[str]) -> dict[str, Any]:
        found = []
        for name in dict.fromkeys(names):
            with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                self._answer.writestr(f"files/{name}", inside(inside(self._workdir, folder), name).read_bytes())
                found.append(name)
        return {"workdir": str(self._workdir), "python": sys.executable, "found": found}

    def lacking(self, digests: Sequence[str]) -> list[str]:
        return [digest for digest in digests if not inside(self._objects, digest).exists()]

    def store(self, pieces: Sequence[tuple[str, int, bool]]) -> None:
        """Takes in (digest, offset, whether it ends the file)."""
        self._objects.mkdir(parents=True, exist_ok=True)
        for digest, offset, last in pieces:
            whole = inside(self._objects, digest)
            if whole.exists():
                continue
            # Pieces are written in place, so two sweeps may send the same file at once.
            partial = whole.with_suffix(PARTIAL)
            partial.touch(mode=0o600)
            with partial.open("r+b") as file:
                file.seek(offset)
                file.write(self._package.read(f"{digest}.{offset}"))
            if last:
                self.admit([digest])

    def admit(self, digests: Sequence[str]) -> None:
        """Checks files that have arrived whole, and gives them their names."""
        for digest in self.lacking(digests):
            partial = inside(self._objects, digest + PARTIAL)
            if file_digest(partial) != digest:
                partial.unlink()
                raise RaysearchError("A file changed while it was being sent. Run the command again.")
            partial.replace(self._objects / digest)

    def arrange(self, folder: str, files: Mapping[str, str], writable: bool) -> None:
        """Makes `folder` hold these stored files under these names, and no others."""
        root = inside(self._workdir, folder)
        shutil.rmtree(root, ignore_errors=True)
        for name, digest in files.items():
            path = inside(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            # A link costs no space, but writing through it would change the stored file.
            (shutil.copyfile if writable else os.link)(inside(self._objects, digest), path)

    def collect(self, folder: str, skip: Sequence[str], held: Mapping[str, str]) -> list[str]:
        """Names every file in `folder`, and sends those whose digests the caller does not already hold."""
        names = []
        for name, path in files_under(inside(self._workdir, folder), skip).items():
            with suppress(FileNotFoundError):  # A running sweep renames its temporary files.
                if name not in held or held[name] != file_digest(path):
                    self._answer.write(path, f"files/{name}")
                names.append(name)
        return names


def answer_calls(workdir: Path, packages: Iterator[bytes], target: Path) -> None:
    """Answers each package's call in turn, and reports the last result or the first error."""
    with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1) as answer:
        outcome: dict[str, Any] = {}
        try:
            for content in packages:
                with ZipFile(io.BytesIO(content)) as package:
                    call = json.loads(package.read("call.json"))
                    outcome = {
                        "result": getattr(FileServer(workdir, package, answer), call["name"])(**call["arguments"])
                    }
        except (RaysearchError, OSError) as error:
            outcome = {"error": str(error)}
        answer.writestr("answer.json", json.dumps(outcome))


def _take_packages(names: Sequence[str]) -> Iterator[bytes]:
    import ray

    store = ray._raylet.GcsClient(address=os.environ["RAY_ADDRESS"])
    for name in names:
        key = f"gcs://{name}".encode()
        content = store.internal_kv_get(key)
        if content is None:
            raise RaysearchError("Ray dropped an upload before it was stored: the link is too slow.")
        # Left alone, Ray would hold every package in memory for ten minutes.
        store.internal_kv_del(key, False)
        yield content


def main(answer_name: str, *package_names: str) -> None:
    workdir = Path(os.environ.get("RAYSEARCH_WORKDIR", "~/raysearch-runs")).expanduser().resolve()
    log_folder = Path("/proc/self/fd/1").resolve().parent  # A job's output is a file in Ray's log folder.
    for old in log_folder.glob("raysearch-*.zip"):
        with suppress(FileNotFoundError):
            if old.stat().st_mtime < time.time() - _ANSWER_LIFE_S:
                old.unlink()
    answer_calls(workdir, _take_packages(package_names), log_folder / answer_name)


if __name__ == "__main__":
    main(*sys.argv[1:])
