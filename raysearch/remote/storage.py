"""Keeps a copy of a sweep at a storage URI as it is made, and fetches it back."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from pyarrow import ArrowException, fs

from raysearch.audio.uris import is_remote
from raysearch.errors import RaysearchError
from raysearch.records import TRIALS_FILE
from raysearch.remote.copies import RECORD_FILES, local_lead, pulling
from raysearch.sweeps.request import SweepRequest
from raysearch.sweeps.store import RESULTS, SCRATCH, SETTINGS, STATUS, Store

_SYNC_EVERY_S = 10.0
_WRITTEN_LAST = (TRIALS_FILE, RESULTS, STATUS, SETTINGS)
"""These refer to other files, so they are read before those and written after them."""


class Storage:
    def __init__(self, store: Store, uri: str) -> None:
        self._store, self._sent = store, dict[Path, tuple[int, int]]()
        self._shown = urlsplit(uri)._replace(netloc=urlsplit(uri).netloc.rpartition("@")[2], query="").geturl()
        self._uri = uri
        with self._explained():
            self._system, self._root = fs.FileSystem.from_uri(_below(uri, f"sweeps/{store.name}"))

    def holds_sweep(self) -> bool:
        return SETTINGS in self._record_files()

    def catch_up(self) -> None:
        """Fetches the stored sweep if it has gone further than the local one."""
        if local_lead(self._store, self._record_files(), self._shown) < 0:
            self.fetch()

    def fetch(self) -> None:
        with pulling(self._store, self._shown) as draft, self._explained():
            for found in self._system.get_file_info(fs.FileSelector(self._root, recursive=True)):
                relative = PurePosixPath(found.path).relative_to(self._root)
                if found.is_file and relative.suffix != ".part" and not {"..", SCRATCH} & set(relative.parts):
                    (draft / relative).parent.mkdir(parents=True, exist_ok=True)
                    fs.copy_files(found.path, str(draft / relative), source_filesystem=self._system)

    def checkpoint_uri(self, key: str) -> str:
        return _below(self._uri, f"sweeps/{self._store.name}/{SCRATCH}/{key}")

    def drop_checkpoints(self) -> None:
        with contextlib.suppress(OSError):
            self._system.delete_dir(f"{self._root}/{SCRATCH}")

    def send(self) -> None:
        folder = self._store.folder
        last = {folder / name: (folder / name).read_bytes() for name in _WRITTEN_LAST if (folder / name).exists()}
        with self._explained():
            for path in sorted(folder.rglob("*")):
                parts = path.relative_to(folder).parts
                if path not in last and parts[0] != SCRATCH and not any(part.startswith(".") for part in parts):
                    with contextlib.suppress(FileNotFoundError):  # A trial's weights go when a better one ends.
                        self._send_changed(path)
            results = folder / RESULTS
            if results in last and results.read_bytes() != last[results]:
                return  # Some of the files that it named may have gone before they were sent.
            for path, content in last.items():
                if self._sent.get(path) != (len(content), hash(content)):
                    self._write(path, lambda file, content=content: file.write(content))
                    self._sent[path] = len(content), hash(content)
            for path in [path for path in self._sent if not path.exists()]:
                with contextlib.suppress(FileNotFoundError):
                    self._system.delete_file(self._target(path))
                del self._sent[path]

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Sends changes for the length of the block. An outage is an error only if it lasts to the end."""
        self.catch_up()
        stopped = threading.Event()

        def follow() -> None:
            while not stopped.wait(_SYNC_EVERY_S):
                with contextlib.suppress(RaysearchError, OSError):
                    self.send()

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()
            self.send()

    def _record_files(self) -> dict[str, bytes]:
        files = {}
        with self._explained():
            for name in RECORD_FILES:
                if self._system.get_file_info(f"{self._root}/{name}").is_file:
                    with self._system.open_input_stream(f"{self._root}/{name}") as file:
                        files[name] = file.read()
        return files

    def _send_changed(self, path: Path) -> None:
        status = path.stat()
        if path.is_file() and self._sent.get(path) != (status.st_size, status.st_mtime_ns):
            with path.open("rb") as source:
                self._write(path, lambda file: file.upload(source))
            self._sent[path] = status.st_size, status.st_mtime_ns

    def _target(self, path: Path) -> str:
        return f"{self._root}/{path.relative_to(self._store.folder).as_posix()}"

    def _write(self, path: Path, fill: Callable[..., object]) -> None:
        target = self._target(path)
        # An object store shows a file only when it is whole; a mounted disk needs a rename for that.
        is_disk = self._system.type_name == "local"
        if is_disk:
            self._system.create_dir(str(PurePosixPath(target).parent))
        with self._system.open_output_stream(target + ".part" * is_disk, compression=None) as file:
            fill(file)
        if is_disk:
            self._system.move(f"{target}.part", target)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ArrowException) as error:
            raise RaysearchError(f"The storage {self._shown} cannot be used: {error}") from None


def storage_for(request: SweepRequest, workdir: Path) -> Storage | None:
    return Storage(Store(workdir.resolve(), request.name), request.storage) if request.storage else None


def _below(uri: str, path: str) -> str:
    if not is_remote(uri):
        return str(Path(uri.removeprefix("file://")).resolve() / path)
    parts = urlsplit(uri)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{path}").geturl()
