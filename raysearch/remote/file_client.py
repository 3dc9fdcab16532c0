"""Move files to and from a head with nothing but Ray's HTTP interface, sending only what the other side lacks."""

import hashlib
import io
import json
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from raysearch.errors import RaysearchError, last_line
from raysearch.files import file_digest
from raysearch.remote.file_server import files_under, inside
from raysearch.remote.jobs import Jobs

# Ray takes 100 MB in a request and holds it in memory, for ten minutes at most, until a job stores it.
PACKAGE_BYTES = 16 << 20
_PACKAGES_PER_JOB = 32
_LONGEST_HOLD_S = 120
_LONGEST_PENDING_S = 120

Content = Path | bytes


@dataclass(frozen=True)
class Place:
    """Where things are on the head."""

    workdir: PurePosixPath
    python: str


@dataclass(frozen=True)
class Sent:
    digests: Mapping[str, str]
    """By file name."""
    travelled_bytes: int


class FileClient:
    """Folders on the head are relative to its work directory."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def send(self, files: Mapping[str, Content]) -> Sent:
        """Stores on the head those of these files whose content it lacks."""
        digests = {name: _digest(content) for name, content in files.items()}
        contents = {digests[name]: content for name, content in files.items()}
        with self._call("lacking", digests=list(contents)) as (lacking, _):
            missing = {digest: contents[digest] for digest in lacking}
        if missing:
            self._store(missing)
        sizes = (len(item) if isinstance(item, bytes) else item.stat().st_size for item in missing.values())
        return Sent(digests, sum(sizes))

    def arrange(self, folder: str, sent: Sent, writable: bool = False) -> None:
        """Makes `folder` hold these files and no others."""
        with self._call("arrange", folder=folder, files=sent.digests, writable=writable):
            pass

    def look(self, folder: str, *names: str) -> tuple[Place, dict[str, bytes]]:
        """Where the head keeps things, and those of these files of `folder` that exist."""
        with self._call("look", folder=folder, names=names) as (head, answer):
            found = {name: answer.read(f"files/{name}") for name in head["found"]}
        return Place(PurePosixPath(head["workdir"]), head["python"]), found

    def fetch(self, folder: str, target: Path, older: Path, skip: Sequence[str] = ()) -> None:
        """Copies `folder` into the empty `target`. What is unchanged comes from `older`, an earlier copy."""
        held = {name: file_digest(path) for name, path in files_under(older, skip).items()}
        with self._call("collect", folder=folder, skip=skip, held=held) as (names, answer):
            for name in names:
                path = inside(target, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                if f"files/{name}" in answer.NameToInfo:
                    with answer.open(f"files/{name}") as source, path.open("wb") as copy:
                        shutil.copyfileobj(source, copy)
                else:
                    shutil.copy2(older / name, path)

    def _store(self, contents: Mapping[str, Content]) -> None:
        packages = _store_packages(contents)
        while names := self._upload(islice(packages, _PACKAGES_PER_JOB)):
            with self._run(names):
                pass

    def _call(self, name: str, **arguments: Any) -> AbstractContextManager[tuple[Any, ZipFile]]:
        return self._run(self._upload([_package(name, **arguments)]))

    def _upload(self, packages: Iterable[bytes]) -> list[str]:
        names, started = [], time.monotonic()
        for package in packages:
            names.append(f"raysearch-{uuid.uuid4().hex}.zip")
            self._jobs.put_package(names[-1], package)
            if time.monotonic() - started > _LONGEST_HOLD_S:
                break
        return names

    @contextmanager
    def _run(self, package_names: Sequence[str]) -> Iterator[tuple[Any, ZipFile]]:
        """The last call's result, and the zip file that holds the files which came with it."""
        job_id, started = f"raysearch-files-{uuid.uuid4().hex}", time.monotonic()
        self._jobs.submit(job_id, f"python -m raysearch.remote.file_server {job_id}.zip {' '.join(package_names)}")
        while not (job := self._jobs.get(job_id)).ended:
            if job.state == "PENDING" and time.monotonic() - started > _LONGEST_PENDING_S:
                self._jobs.stop(job_id)
                raise RaysearchError(f"The head did not start a job within {_LONGEST_PENDING_S} s. {job.message}")
            time.sleep(0.2)
        if job.state != "SUCCEEDED" or job.node_id is None:
            cause = last_line(job.message)
            raise RaysearchError(f"The head could not run raysearch. Is this version installed there? {cause}")
        with tempfile.TemporaryFile() as download:
            self._jobs.fetch_log_file(job.node_id, f"{job_id}.zip", download)
            try:
                with ZipFile(download) as answer:
                    outcome = json.loads(answer.read("answer.json"))
                    if "error" in outcome:
                        raise RaysearchError(f"On the head: {outcome['error']}")
                    yield outcome["result"], answer
            except BadZipFile as error:
                raise RaysearchError(f"A download from the head arrived damaged: {error}") from error


def _digest(content: Content) -> str:
    return hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else file_digest(content)


def _package(name: str, members: Mapping[str, bytes] = {}, /, **arguments: Any) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as package:
        package.writestr("call.json", json.dumps({"name": name, "arguments": arguments}), ZIP_DEFLATED)
        for member, content in members.items():
            package.writestr(member, content)
    return buffer.getvalue()


def _store_packages(contents: Mapping[str, Content]) -> Iterator[bytes]:
    """Small files share a package and large ones span several, so memory does not grow with either."""
    members: dict[str, bytes] = {}
    pieces: list[tuple[str, int, bool]] = []
    room = PACKAGE_BYTES
    for digest, content in contents.items():
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            last = False
            while not last:
                offset, piece = file.tell(), file.read(room)
                last = len(piece) < room
                members[f"{digest}.{offset}"] = piece
                pieces.append((digest, offset, last))
                room -= len(piece)
                if not room:
                    yield _package("store", members, pieces=pieces)
                    members, pieces, room = {}, [], PACKAGE_BYTES
    if pieces:
        yield _package("store", members, pieces=pieces)
