"""What happens to one batch on a worker: its audio is fetched, decoded once, and put through its front ends."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from raysearch.audio import uris
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.features.front_end import extract
from raysearch.shards.cache import shard_name, shard_rows, shard_table, write_shard
from raysearch.shards.plan import ClipBatch
from raysearch.shards.source import decoded, fetched

# Front ends take this much at a time, which bounds their spectrograms and keeps those near the core.
_SAMPLES_AT_ONCE = 40 * SAMPLE_RATE


@dataclass(frozen=True)
class ShardJob:
    batch: ClipBatch
    run: str
    """Differs from call to call, so that a worker does not trust what it learnt about a file in an earlier one."""
    audio: Mapping[str, bytes | Waveform] = field(default_factory=dict)
    """By digest, for the clips that the worker cannot read itself."""


@dataclass(frozen=True)
class Outcome:
    pairs: int
    seconds: float
    size_bytes: int
    is_costly: bool
    unwritten: Mapping[str, pa.Table]
    """Shards by name, for the driver to write."""


def attach_local_audio(job: ShardJob) -> ShardJob:
    """Runs on the driver's node, the only one that has its files."""
    local = [clip for clip in job.batch.clips if not uris.is_remote(clip.uri)]
    return replace(job, audio={clip.digest: fetched(clip, job.run) for clip in local})


def make_shards(job: ShardJob, device: str, cache: Path | None) -> Outcome:
    """`cache` is None where this node's disk may not be the driver's."""
    batch = job.batch
    with _one_thread():
        parts = [
            {
                front_end: shard_rows(front_end, frames)
                for front_end, frames in extract(batch.front_ends, waveforms, device).items()
            }
            for waveforms in _waveforms(job)
        ]
    digests = [clip.digest for clip in batch.clips]
    shards = {
        shard_name(front_end, digests): shard_table(digests, [part[front_end] for part in parts])
        for front_end in batch.front_ends
    }
    if cache:
        for name, table in shards.items():
            write_shard(table, cache / name)
    seconds = sum(clip.seconds for clip in batch.clips)
    size_bytes = sum(table.nbytes for table in shards.values())
    return Outcome(batch.pairs, seconds, size_bytes, batch.is_costly, {} if cache else shards)


def _waveforms(job: ShardJob) -> Iterator[Sequence[Waveform]]:
    waveforms: list[Waveform] = []
    samples = 0
    for clip in job.batch.clips:
        waveforms.append(decoded(clip, job.audio[clip.digest] if clip.digest in job.audio else fetched(clip, job.run)))
        samples += len(waveforms[-1])
        if samples >= _SAMPLES_AT_ONCE:
            yield waveforms
            waveforms, samples = [], 0
    if waveforms:
        yield waveforms


@contextmanager
def _one_thread() -> Iterator[None]:
    """A task holds one CPU, whatever OMP_NUM_THREADS the worker inherited. A trial may have the worker next."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
