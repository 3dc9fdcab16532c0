"""A front end's features as a trial sees them: one file on its node, filled shard by shard as clips are asked for."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import ray
from filelock import FileLock
from numpy.typing import NDArray

from raysearch.corpus.corpus import Indices
from raysearch.errors import RaysearchError
from raysearch.features.frames import Frames
from raysearch.shards.cache import read_values

_remote_values = ray.remote(read_values)


@dataclass(frozen=True, eq=False)
class MappedFrames:
    """It holds no features, only where they lie. A later one with more shards may share its file."""

    file: Path
    shards: Sequence[str]
    firsts: NDArray[np.int64]
    """[shards + 1]: the frame of the file at which each begins."""
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    """[rows], as are the starts."""
    dimensions: int
    step: float | None
    home: Mapping[str, Any] | None
    """The options of a task on the only node that can read the shards, if not every one can."""

    def take(self, rows: Indices) -> Frames:
        """Read-only, and shared by the node's workers."""
        starts, lengths = self.starts[rows], self.lengths[rows]
        file = self.file.expanduser()
        try:
            self._fill(file, np.unique(np.searchsorted(self.firsts, starts[lengths > 0], side="right") - 1))
        except OSError as error:
            raise RaysearchError(f"Features cannot be kept in {file.parent}: {error}") from error
        values = np.memmap(file, np.float32, "r", shape=(int(self.firsts[-1]), self.dimensions))
        return Frames(np.asarray(values), starts, lengths)

    def _fill(self, path: Path, wanted: Indices) -> None:
        """A byte of a second file says of each shard whether it is there. The rest is a hole, and takes no room."""
        frame_bytes, flags = 4 * self.dimensions, path.with_suffix(".filled")
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(path.with_suffix(".lock")), _opened(path) as file, _opened(flags) as marks:
            file.truncate(max(int(self.firsts[-1]) * frame_bytes, file.seek(0, os.SEEK_END)))
            filled = marks.read().ljust(len(self.shards), b"\0")
            for at in (at for at in wanted.tolist() if not filled[at]):
                file.seek(int(self.firsts[at]) * frame_bytes)
                file.write(self._values(self.shards[at]).data)
                file.flush()
                os.pwrite(marks.fileno(), b"\1", at)

    def _values(self, shard: str) -> NDArray[np.float32]:
        if not self.home or ray.get_runtime_context().get_node_id() in self.home["label_selector"].values():
            return read_values(shard, self.step)
        # Left alone, the task would be confined to its trial's own placement group.
        return ray.get(_remote_values.options(**self.home, scheduling_strategy="DEFAULT").remote(shard, self.step))


def _opened(path: Path) -> Any:
    path.touch()
    return path.open("r+b")
