"""Shards on a disk or in a store: CACHE/<front end's key>/<hash of its clips>.parquet. Nothing here needs Ray.

A shard has a row a clip: its `digest`, its number of `frames`, and its `values` as little-endian bytes, frame by
frame: float32, or int16 counts of the front end's `step`. Bytes, unlike a list column, move at the speed of a copy.
Every page has a checksum. A shard that fails one is deleted, and its clips are computed again.
"""

import functools
import hashlib
import posixpath
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyarrow.fs import FileSelector

from raysearch.audio import uris
from raysearch.corpus.corpus import Clip
from raysearch.errors import RaysearchError
from raysearch.features.frames import Frames
from raysearch.features.front_end import FrontEnd
from raysearch.features.treated import copy_number
from raysearch.redaction import redact

_SCHEMA = pa.schema(
    [("digest", pa.string(), False), ("frames", pa.int64(), False), ("values", pa.large_binary(), False)]
)
_NAME = b"raysearch.shard"
"""Under this key a shard holds its own name. One that does not is another's copy, or too old to have checksums."""
_ABANDONED_AFTER_S = 3600


class Index(NamedTuple):
    """What one shard holds."""

    uri: str
    digests: list[str]
    frames: NDArray[np.int64]


def value_type(front_end: FrontEnd) -> np.dtype[Any]:
    return np.dtype("<i2" if front_end.step else "<f4")


def needed(
    clips: Sequence[Clip], front_ends: Iterable[FrontEnd], trained_on: Iterable[int] = ()
) -> dict[FrontEnd, set[str]]:
    """The digests for each front end. Perturbed copies are made only of the clips `trained_on`."""
    every, training = _digests(clips), {clips[at].digest for at in trained_on}
    return {front_end: training if copy_number(front_end) else every for front_end in front_ends}


def lacking(wanted: Mapping[FrontEnd, set[str]], cache: Path | str) -> dict[FrontEnd, set[str]]:
    """Those that are in no readable shard."""
    return {
        front_end: digests.difference(*(shard.digests for shard in _intact(holding(digests, front_end, cache))))
        for front_end, digests in wanted.items()
    }


def holding(digests: set[str], front_end: FrontEnd, cache: Path | str) -> list[Index]:
    """Shards that between them hold all that the cache has of these clips."""
    left, found, folder = set(digests), [], uris.join(str(cache), front_end.key)
    with _explained(f"Features cannot be read from {redact(folder)}"):
        system, root = uris.store_of(folder)
        listed = system.get_file_info(FileSelector(root, allow_not_found=True))
    names = sorted(info.base_name for info in listed if info.extension == "parquet")
    with ThreadPoolExecutor(16 if uris.is_remote(folder) else 1) as threads:
        for shard in threads.map(lambda name: _index(uris.join(folder, name)), names):
            if shard and not left.isdisjoint(shard.digests):
                left.difference_update(shard.digests)
                found.append(shard)
    return found


def read_values(shard: str, step: float | None) -> NDArray[np.float32]:
    """[frames, dimensions]: those of all its clips, end to end."""
    try:
        table = _read(shard, ["frames", "values"])
    except (OSError, ValueError, pa.ArrowException) as error:
        _discard_if_damaged(shard, error)
        raise RaysearchError(
            f"{redact(shard)} is damaged ({error}). Run the command again to compute it anew."
        ) from error
    clips = [np.frombuffer(clip.as_buffer(), "<i2" if step else "<f4") for clip in table.column("values")]
    values = np.concatenate(clips, dtype=np.float32).reshape(sum(table.column("frames").to_pylist()), -1)
    return np.multiply(values, np.float32(step), out=values) if step else values


def shard_name(key: str, digests: Sequence[str]) -> str:
    """Relative to the cache. Two processes that pick one name also write the same clips."""
    return f"{key}/{hashlib.sha256(' '.join(digests).encode()).hexdigest()[:24]}.parquet"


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


def write_shard(table: pa.Table, shard: str) -> None:
    """A reader sees the whole shard or none of it. An object store sees to that, and a disk needs a rename."""
    with _explained(f"Features cannot be written to {redact(uris.join(shard, '..'))}"):
        system, path = uris.store_of(shard)
        is_disk = system.type_name == "local"
        draft = f"{path}.{secrets.token_hex(8)}.partial" if is_disk else path
        try:
            if is_disk:
                system.create_dir(posixpath.dirname(path))
            with system.open_output_stream(draft) as file:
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
            if is_disk:
                system.move(draft, path)
        finally:
            if is_disk:
                with suppress(OSError):
                    system.delete_file(draft)


def remove_abandoned(front_ends: Iterable[FrontEnd], cache: str) -> None:
    """Deletes what killed processes left half written, and spares what live ones are writing."""
    for front_end in () if uris.is_remote(cache) else front_ends:
        for partial in Path(cache, front_end.key).glob("*.partial"):
            with suppress(OSError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_S:
                    partial.unlink()


@contextmanager
def _explained(problem: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise RaysearchError(f"{problem}: {error}") from error


def _digests(clips: Sequence[Clip]) -> set[str]:
    digests = {clip.digest for clip in clips}
    if "" in digests:
        raise ValueError("Shards are keyed by digest, so clips must be probed first.")
    return digests


def _intact(shards: Iterable[Index]) -> Iterator[Index]:
    """A store's shards are checked only when a trial reads them, or the driver would fetch them all."""
    for shard in shards:
        with suppress(OSError, RaysearchError):
            if not uris.is_remote(shard.uri):
                status = Path(shard.uri).stat()
                _check(shard.uri, status.st_size, status.st_ctime_ns)
            yield shard


@functools.cache
def _check(shard: str, size: int, changed_ns: int) -> None:
    try:
        _read(shard, ["values"])
    except (OSError, ValueError, pa.ArrowException) as error:
        _discard_if_damaged(shard, error)
        raise RaysearchError(str(error)) from error


def _index(shard: str) -> Index | None:
    try:
        table = _read(shard, ["digest", "frames"])
        return Index(shard, table.column("digest").to_pylist(), np.array(table.column("frames"), np.int64))
    except (OSError, KeyError, ValueError, pa.ArrowException) as error:
        _discard_if_damaged(shard, error)
        return None


def _discard_if_damaged(shard: str, error: Exception) -> None:
    """The system's own errors say nothing of the file's content, and nor do a store's."""
    if not getattr(error, "errno", None) and "AWS Error" not in str(error):
        with suppress(OSError):
            system, path = uris.store_of(shard)
            system.delete_file(path)


def _own_name(path: str) -> bytes:
    return "/".join(path.split("/")[-2:]).encode()


def _read(shard: str, columns: list[str]) -> pa.Table:
    system, path = uris.store_of(shard)
    with system.open_input_file(path) as file:
        parquet = pq.ParquetFile(file, page_checksum_verification=True)
        table, metadata = parquet.read(columns, use_threads=False), parquet.schema_arrow.metadata or {}
        if metadata.get(_NAME) != _own_name(path) or len(table) != parquet.metadata.num_rows:
            raise ValueError("it is not the shard that its name says")
        return table
