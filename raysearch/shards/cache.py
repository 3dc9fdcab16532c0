"""Shards on disk: CACHE/<front end's key>/<hash of its clips>.parquet. Nothing here needs Ray.

A shard has a row a clip: its `digest`, its number of `frames`, and its `values` as little-endian bytes, frame by
frame: float32, or int16 counts of the front end's `step`. Bytes, unlike a list column, move at the speed of a copy.
Every page has a checksum. A shard that fails one is deleted, and its clips are computed again.
"""

import functools
import hashlib
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from raysearch.corpus.corpus import Clip
from raysearch.errors import RaysearchError
from raysearch.features.frames import Frames
from raysearch.features.front_end import FrontEnd
from raysearch.features.treated import copy_number

_SCHEMA = pa.schema(
    [("digest", pa.string(), False), ("frames", pa.int64(), False), ("values", pa.large_binary(), False)]
)
_NAME = b"raysearch.shard"
"""Under this key a shard holds its own name. One that does not is another's copy, or too old to have checksums."""
_ABANDONED_AFTER_S = 3600


@dataclass(frozen=True, slots=True)
class _Place:
    shard: Path
    row: int
    frames: int


def value_type(front_end: FrontEnd) -> np.dtype[Any]:
    return np.dtype("<i2" if front_end.step else "<f4")


def needed(
    clips: Sequence[Clip], front_ends: Iterable[FrontEnd], trained_on: Iterable[int] = ()
) -> dict[FrontEnd, set[str]]:
    """The digests for each front end. Perturbed copies are made only of the clips `trained_on`."""
    every, training = _digests(clips), {clips[at].digest for at in trained_on}
    return {front_end: training if copy_number(front_end) else every for front_end in front_ends}


def lacking(wanted: Mapping[FrontEnd, set[str]], cache: Path) -> dict[FrontEnd, set[str]]:
    """Those that are in no readable shard."""
    return {front_end: digests - _intact(digests, front_end, cache) for front_end, digests in wanted.items()}


def read_frames(clips: Sequence[Clip], front_end: FrontEnd, cache: Path) -> Frames:
    """In the clips' order. It holds the result and one shard in memory, and identical clips share their frames."""
    digests = _digests(clips)
    places = _locate(digests, front_end, cache)
    if len(places) < len(digests):
        raise RaysearchError(
            f"{cache} lacks the {front_end.key} features of {len(digests) - len(places):,} clips. "
            "Run the command again to compute them."
        )
    starts: dict[str, int] = {}
    by_shard: dict[Path, list[str]] = {}
    total = 0
    for digest in dict.fromkeys(clip.digest for clip in clips):
        starts[digest] = total
        total += places[digest].frames
        by_shard.setdefault(places[digest].shard, []).append(digest)

    values = np.empty((0, 0), np.float32)
    for shard, held in by_shard.items():
        column = _read_values(shard)
        for digest in held:
            place, start = places[digest], starts[digest]
            frames = np.frombuffer(column[place.row].as_buffer(), value_type(front_end)).reshape(place.frames, -1)
            if not len(values):
                values = np.empty((total, frames.shape[1]), np.float32)
            values[start : start + place.frames] = frames
    if front_end.step:
        values *= front_end.step
    pa.default_memory_pool().release_unused()
    return Frames(
        values,
        np.array([starts[clip.digest] for clip in clips], dtype=np.int64),
        np.array([places[clip.digest].frames for clip in clips], dtype=np.int64),
    )


def shard_name(front_end: FrontEnd, digests: Sequence[str]) -> str:
    """Relative to the cache. Two processes that pick one name also write the same clips."""
    return f"{front_end.key}/{hashlib.sha256(' '.join(digests).encode()).hexdigest()[:24]}.parquet"


def shard_rows(front_end: FrontEnd, frames: Frames) -> tuple[NDArray[np.int64], pa.Array]:
    """The `frames` and `values` columns for some of a shard's clips, which come from `Frames.of`."""
    # Arrow's allocator reuses its pages from batch to batch, where NumPy's would fault in new ones each time.
    kind = value_type(front_end)
    values = pa.allocate_buffer(frames.values.size * kind.itemsize)
    np.multiply(frames.values.ravel(), 1 / (front_end.step or 1), out=np.frombuffer(values, kind), casting="unsafe")
    offsets = np.append(frames.starts, len(frames.values)) * frames.dimensions * kind.itemsize
    return frames.lengths, pa.Array.from_buffers(pa.large_binary(), len(frames), [None, pa.py_buffer(offsets), values])


def shard_table(digests: Sequence[str], rows: Sequence[tuple[NDArray[np.int64], pa.Array]]) -> pa.Table:
    lengths, values = zip(*rows, strict=True)
    return pa.table([pa.array(digests), pa.array(np.concatenate(lengths)), pa.chunked_array(values)], schema=_SCHEMA)


def write_shard(table: pa.Table, path: Path) -> None:
    """A reader sees the whole shard or none of it."""
    partial = path.with_suffix(f".{secrets.token_hex(8)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with pa.OSFile(str(partial), "wb") as file:
            # Features neither repeat nor compress. Small pages keep the writer's buffers in a core's cache.
            pq.write_table(
                table.replace_schema_metadata({_NAME: _own_name(path)}),
                file,
                compression="none",
                use_dictionary=False,
                write_statistics=False,
                write_batch_size=8,
                write_page_checksum=True,
            )
        partial.replace(path)
    except OSError as error:
        raise RaysearchError(f"Features cannot be written to {path.parent}: {error}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_abandoned(front_ends: Iterable[FrontEnd], cache: Path) -> None:
    """Deletes what killed processes left half written, and spares what live ones are writing."""
    for front_end in front_ends:
        for partial in (cache / front_end.key).glob("*.partial"):
            with suppress(OSError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_S:
                    partial.unlink()


def _digests(clips: Sequence[Clip]) -> set[str]:
    digests = {clip.digest for clip in clips}
    if "" in digests:
        raise ValueError("Shards are keyed by digest, so clips must be probed first.")
    return digests


def _intact(digests: set[str], front_end: FrontEnd, cache: Path) -> set[str]:
    places = _locate(digests, front_end, cache)
    if damaged := [shard for shard in {place.shard for place in places.values()} if not _is_sound(shard)]:
        for shard in damaged:
            _discard(shard)
        places = {digest: place for digest, place in places.items() if place.shard not in damaged}
    return set(places)


def _is_sound(shard: Path) -> bool:
    try:
        status = shard.stat()
        _check(shard, status.st_size, status.st_ctime_ns)
    except (OSError, RaysearchError):
        return False
    return True


@functools.cache
def _check(shard: Path, size: int, changed_ns: int) -> None:
    _read_values(shard)


def _discard(shard: Path) -> None:
    with suppress(OSError):
        shard.unlink()


def _own_name(shard: Path) -> bytes:
    return f"{shard.parent.name}/{shard.name}".encode()


def _read(shard: Path, columns: list[str]) -> pa.Table:
    with pa.memory_map(str(shard)) as file:
        parquet = pq.ParquetFile(file, page_checksum_verification=True)
        table = parquet.read(columns, use_threads=False)
        if (parquet.schema_arrow.metadata or {}).get(_NAME) != _own_name(shard) or len(
            table
        ) != parquet.metadata.num_rows:
            raise ValueError("it is not the shard that its name says")
        return table


def _locate(digests: set[str], front_end: FrontEnd, cache: Path) -> dict[str, _Place]:
    places: dict[str, _Place] = {}
    for shard in sorted((cache / front_end.key).glob("*.parquet")):
        try:
            index = _read(shard, ["digest", "frames"]).to_pydict()
            rows = enumerate(zip(index["digest"], index["frames"], strict=True))
        except (OSError, KeyError, ValueError, pa.ArrowException) as error:
            if not getattr(error, "errno", None):  # The system's own errors say nothing of the file's content.
                _discard(shard)
            continue
        places |= {digest: _Place(shard, row, frames) for row, (digest, frames) in rows if digest in digests}
    return places


def _read_values(shard: Path) -> pa.ChunkedArray:
    try:
        return _read(shard, ["values"]).column(0)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise RaysearchError(f"{shard} is damaged ({error}). Run the command again to compute it anew.") from error
