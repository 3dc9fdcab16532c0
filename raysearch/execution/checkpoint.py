"""A long trial's progress, kept where the node that retries it can read it."""

import tempfile
import time
from pathlib import Path, PurePosixPath

from pyarrow import fs

from raysearch.errors import RaysearchError
from raysearch.families.base import ModelState
from raysearch.models.state_file import read_state, state_bytes

INTERVAL_S = 120.0


class FileCheckpoint:
    """Losing a checkpoint only costs time, so a failure to write or read one does not fail the trial."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        self._saved_at = time.monotonic()

    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= INTERVAL_S

    def save(self, state: ModelState) -> None:
        try:
            system, path = fs.FileSystem.from_uri(self._uri)
            system.create_dir(str(PurePosixPath(path).parent))
            with system.open_output_stream(f"{path}.part") as file:
                file.write(state_bytes(state))
            system.move(f"{path}.part", path)
        except OSError:
            pass
        self._saved_at = time.monotonic()

    def load(self) -> ModelState | None:
        try:
            system, path = fs.FileSystem.from_uri(self._uri)
            if not system.get_file_info(path).is_file:
                return None
            with system.open_input_stream(path) as source, tempfile.NamedTemporaryFile() as copy:
                copy.write(source.read())
                copy.flush()
                return read_state(Path(copy.name))
        except (OSError, RaysearchError):
            return None
