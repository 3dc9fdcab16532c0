"""Cuts the missing work into batches of bounded size, and refuses work whose shards would not fit."""

import shutil
import timeit
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from raysearch.audio import uris
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.corpus.corpus import Clip
from raysearch.corpus.probe import Source
from raysearch.errors import RaysearchError
from raysearch.families.base import Hardware
from raysearch.features.front_end import FrontEnd, extract
from raysearch.features.treated import bare, copy_number
from raysearch.shards.cache import value_type

MAX_SHARD_BYTES = 200 * 10**9
"""What one call may add to the cache."""
DISK_RESERVE_BYTES = 500 * 10**6

_BATCH_BYTES = 64 * 10**6
_BATCH_CLIPS = 2000
_NOISE_S = 3
_DECODING_S, _PERTURBING_S = 0.002, 0.0012
"""For a second of compressed audio."""
# The least audio seconds of a batch, summed over its front ends, and the most for each.
# An encoder takes a hundred times as long over them as an STFT.
_CHEAP_SECONDS = (120.0, 2400.0)
_COSTLY_SECONDS = (10.0, 120.0)


@dataclass(frozen=True)
class ClipBatch:
    """Clips that all lack the same front ends. It becomes one task, and one shard for each of those."""

    clips: Sequence[Source]
    front_ends: tuple[FrontEnd, ...]

    @property
    def is_costly(self) -> bool:
        return any(front_end.wants_gpu for front_end in self.front_ends)

    @property
    def expected_bytes(self) -> float:
        sizes = _sizes(self.front_ends)
        return sum(_expected_bytes(clip, sizes) for clip in self.clips)


def plan(clips: Sequence[Clip], lacking: Mapping[FrontEnd, set[str]], slots: int) -> list[ClipBatch]:
    """`slots` is how many batches run at once."""
    groups: dict[tuple[FrontEnd, ...], list[Source]] = {}
    for clip in {clip.digest: clip for clip in clips}.values():
        wanted = tuple(front_end for front_end, digests in lacking.items() if clip.digest in digests)
        if wanted:
            groups.setdefault(wanted, []).append(Source.of(clip))
    batches = [batch for wanted, group in groups.items() for batch in _cut(ClipBatch(group, wanted), slots)]
    return sorted(batches, key=lambda batch: not batch.is_costly)


def check_room(expected_bytes: float, cache: str, is_mapped_here: bool) -> None:
    """Trials read features as float32 from a file on their own node, which is up to twice the shards' size."""
    advice = "Search fewer front ends (windows, bands or encoders), or use fewer clips."
    need = f"The features would take about {expected_bytes / 1e9:,.1f} GB"
    if expected_bytes > MAX_SHARD_BYTES:
        raise RaysearchError(f"{need}, above the limit of {MAX_SHARD_BYTES / 1e9:g} GB. {advice}")
    if uris.is_remote(cache):
        return
    try:
        Path(cache).mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(cache).free
    except OSError as error:
        raise RaysearchError(f"Features cannot be kept in {cache}: {error}") from error
    if is_mapped_here:
        expected_bytes *= 3
        need += f", and up to {expected_bytes / 1e9:,.1f} GB while they are in use"
    if expected_bytes > free - DISK_RESERVE_BYTES:
        raise RaysearchError(
            f"{need}, but the disk of {cache} has {free / 1e9:,.1f} GB free, "
            f"of which {DISK_RESERVE_BYTES / 1e9:g} GB must stay so. {advice}"
        )


def extraction_seconds(audio_s: Mapping[FrontEnd, float], hardware: Hardware, is_timed: bool) -> float:
    """On the clock, for so much audio through each front end. Untimed, only decoding and encoders count."""
    gflop = sum(seconds * _gflop_a_second(bare(front_end)) for front_end, seconds in audio_s.items())
    by_copy = {copy_number(front_end): seconds for front_end, seconds in audio_s.items()}
    core_s = _DECODING_S * max(audio_s.values()) + _PERTURBING_S * sum(s for copy, s in by_copy.items() if copy)
    if is_timed:
        core_s += sum(s * _pace(bare(front_end)) for front_end, s in audio_s.items() if not front_end.wants_gpu)
    if not gflop:
        return core_s / hardware.cpus
    from raysearch.devices import encoder_gflops

    return core_s / hardware.cpus + gflop / encoder_gflops(hardware.cpus, hardware.gpus, is_timed)


@cache
def _gflop_a_second(front_end: FrontEnd) -> float:
    return front_end.gflop_a_second


@cache
def _pace(front_end: FrontEnd) -> float:
    """Seconds for a second of audio. The first call pays for setting up."""
    from raysearch.devices import one_thread

    # As a worker runs it. While other cores are busy, threads that wait for each other take many times as long.
    with one_thread(), threadpool_limits(1):
        timings = timeit.repeat(lambda: extract([front_end], [_noise()]), number=1, repeat=4)
    return min(timings) / _NOISE_S


def _noise() -> Waveform:
    return np.random.default_rng(0).normal(0, 0.1, _NOISE_S * SAMPLE_RATE).astype(np.float32)


def _cut(whole: ClipBatch, slots: int) -> Iterator[ClipBatch]:
    """Batches shrink towards the end, so that every slot finishes at about the same time."""
    least_s, most_s = _COSTLY_SECONDS if whole.is_costly else _CHEAP_SECONDS
    least_s, sizes = least_s / len(whole.front_ends), _sizes(whole.front_ends)
    left_s = sum(clip.seconds for clip in whole.clips)
    clips: list[Source] = []
    seconds = size = 0.0
    for clip in whole.clips:
        clips.append(clip)
        seconds += clip.seconds
        size += _expected_bytes(clip, sizes)
        enough_s = min(max(left_s / (2 * slots), least_s), most_s)
        if seconds >= enough_s or size >= _BATCH_BYTES or len(clips) >= _BATCH_CLIPS:
            yield ClipBatch(clips, whole.front_ends)
            clips, left_s, seconds, size = [], left_s - seconds, 0, 0
    if clips:
        yield ClipBatch(clips, whole.front_ends)


def _expected_bytes(clip: Source, sizes: tuple[float, float]) -> float:
    return sizes[0] + sizes[1] * clip.seconds


@cache
def _sizes(front_ends: tuple[FrontEnd, ...]) -> tuple[float, float]:
    """Bytes a clip and bytes a second, from two made-up clips. An encoder, which is slow to load, says its own."""
    noise = _noise()
    cheap = [bare(front_end) for front_end in front_ends if not front_end.wants_gpu]
    features = extract(cheap, [noise[:SAMPLE_RATE], noise])
    one_s, three_s = (sum(features[key][clip].size * value_type(key).itemsize for key in cheap) for clip in (0, 1))
    per_second = max(three_s - one_s, 0) / 2
    return max(one_s - per_second, 0) + sum(4 * bare(each).values_a_clip for each in front_ends), per_second
