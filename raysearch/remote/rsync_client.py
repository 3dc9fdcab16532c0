"""Moves files to and from a head that SSH reaches, by rsync.

Ray's wrapper of rsync checks no host key, and on one's own machines finds the head only from where `ray up` ran.
"""

import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import override

from raysearch.errors import RaysearchError, first_line
from raysearch.remote.file_client import Content, FileClient
from raysearch.remote.file_server import OBJECTS, PARTIAL
from raysearch.remote.jobs import Jobs
from raysearch.remote.tunnel import Head

_SOME_VANISHED = 24
"""A running sweep renames its temporary files."""


class RsyncClient(FileClient):
    def __init__(self, jobs: Jobs, head: Head) -> None:
        super().__init__(jobs)
        self._head = head
        self._there = f"[{head.host}]:./" if ":" in head.host else f"{head.host}:./"

    @override
    def fetch(self, folder: str, target: Path, older: Path, skip: Sequence[str] = ()) -> None:
        target.mkdir(parents=True, exist_ok=True)
        options = ["--hard-links", "--checksum", *(f"--exclude={name}" for name in skip)]
        options += [f"--copy-dest={older.resolve()}"] * older.is_dir()
        # A folder that is not there gives an empty one.
        enter = f"cd {shlex.quote(str(self._workdir / folder))} 2>/dev/null || cd $(mktemp -d)"
        self._rsync(enter, *options, "--", self._there, f"{target.resolve()}/")

    @override
    def _store(self, contents: Mapping[str, Content]) -> None:
        with tempfile.TemporaryDirectory() as staged:
            for digest, content in contents.items():
                path = Path(staged, digest + PARTIAL)
                path.write_bytes(content) if isinstance(content, bytes) else path.symlink_to(content.resolve())
            objects = shlex.quote(str(self._workdir / OBJECTS))
            options = "--copy-links", "--partial", "--chmod=u+rw,go-rwx"
            self._rsync(f"mkdir -p {objects} && cd {objects}", *options, "--", f"{staged}/", self._there)
        with self._call("admit", digests=list(contents)):
            pass

    @cached_property
    def _workdir(self) -> PurePosixPath:
        return self.look("sweeps")[0].workdir

    def _rsync(self, enter: str, *arguments: str) -> None:
        """The head's shell will `enter` the folder, since releases of rsync differ in how they quote a path."""
        reach = f"--rsh={shlex.join(self._head.ssh)}", f"--rsync-path={enter} && rsync"
        try:
            done = subprocess.run(
                ["rsync", "--recursive", "--times", *reach, *arguments], capture_output=True, stdin=subprocess.DEVNULL
            )
        except FileNotFoundError as error:
            raise RaysearchError("--cluster needs the `rsync` program, which is not on the PATH.") from error
        if done.returncode not in (0, _SOME_VANISHED):
            cause = first_line(done.stderr.decode(errors="replace"))
            raise RaysearchError(f"Files could not be copied to or from {self._head.host}: {cause}")
