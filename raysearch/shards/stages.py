"""The stages from rows of clips to shards. A clip's audio is fetched and decoded once for all its front ends."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from raysearch.audio import uris
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.features.front_end import FrontEnd, extract
from raysearch.shards.cache import shard_name, shard_rows, shard_table, write_shard
from raysearch.shards.pipeline import clip_rows, clips_in
from raysearch.shards.plan import ClipBatch
from raysearch.shards.source import decoded, fetched

# Front ends take this much at a time, which bounds their spectrograms and keeps those near the core.
_SAMPLES_AT_ONCE = 40 * SAMPLE_RATE


def wanted_rows(batch: ClipBatch) -> pa.Table:
    """A row a clip, with the keys of the `front_ends` that it lacks."""
    keys = pa.scalar([front_end.key for front_end in batch.front_ends])
    return clip_rows(batch.clips).append_column("front_ends", pa.repeat(keys, len(batch.clips)))


def with_local_audio(rows: pa.Table, run: str) -> pa.Table:
    """Adds the `file` or the `samples` of each clip that only this node can read.

    `run` differs from call to call, so that a worker does not trust what it learnt about a file in an earlier one.
    """
    audio = [None if uris.is_remote(clip.uri) else fetched(clip, run) for clip in clips_in(rows)]
    files = [each if isinstance(each, bytes) else None for each in audio]
    samples = [each.tobytes() if isinstance(each, np.ndarray) else None for each in audio]
    for name, column in {"file": files, "samples": samples}.items():
        rows = rows.append_column(name, pa.array(column, pa.large_binary()))
    return rows


def feature_rows(rows: pa.Table, front_ends: Mapping[str, FrontEnd], device: str, run: str) -> pa.Table:
    """A row for each clip and each front end that it lacks, with that one's `key`."""
    runs = _runs(rows, "front_ends")
    return pa.concat_tables(_extracted(alike, [front_ends[key] for key in keys], device, run) for keys, alike in runs)


def _runs(rows: pa.Table, column: str) -> Iterator[tuple[Any, pa.Table]]:
    """Each stretch of rows that have one value in the column."""
    first = 0
    for value, alike in groupby(rows.column(column).to_pylist()):
        yield value, rows.slice(first, count := len(list(alike)))
        first += count


def _extracted(rows: pa.Table, wanted: Sequence[FrontEnd], device: str, run: str) -> pa.Table:
    from raysearch.devices import one_thread

    # A task holds one CPU, whatever OMP_NUM_THREADS the worker inherited. A trial may have the worker next.
    with one_thread():
        parts = [
            {front_end: shard_rows(front_end, frames) for front_end, frames in extract(wanted, some, device).items()}
            for some in _waveforms(rows, run)
        ]
    digests = rows.column("digest").to_pylist()
    shards = {front_end.key: shard_table(digests, [part[front_end] for part in parts]) for front_end in wanted}
    return pa.concat_tables(table.append_column("key", pa.repeat(key, len(rows))) for key, table in shards.items())


def write_shards(features: pa.Table, cache: str) -> pa.Table:
    """A row for each shard, with its number of `clips`."""
    shards = [(key, rows.drop_columns("key")) for key, rows in _runs(features, "key")]
    for key, shard in shards:
        write_shard(shard, uris.join(cache, shard_name(key, shard.column("digest").to_pylist())))
    return pa.table({"clips": [len(shard) for _, shard in shards]})


def _waveforms(rows: pa.Table, run: str) -> Iterator[Sequence[Waveform]]:
    waveforms: list[Waveform] = []
    total = 0
    for at, clip in enumerate(clips_in(rows)):
        file, samples = (rows[name][at].as_py() if name in rows.column_names else None for name in ("file", "samples"))
        waveforms.append(np.frombuffer(samples, np.float32) if samples else decoded(clip, file or fetched(clip, run)))
        total += len(waveforms[-1])
        if total >= _SAMPLES_AT_ONCE:
            yield waveforms
            waveforms, total = [], 0
    if waveforms:
        yield waveforms
