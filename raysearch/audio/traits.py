"""What a clip's audio shows of how it was recorded, and marks by which its copies and slices can be told."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.channels import Samples
from raysearch.audio.waveform import SAMPLE_RATE, Waveform

SKETCH_BITS = 512
_FRAME, _PARTS, _FRAMES_A_PART = 512, 32, 4
_BAND_EDGES = np.unique(np.geomspace(4, 110, 18).round().astype(np.intp))  # 125 to 3,400 Hz, which a telephone keeps.
_SHORTEST_SKETCHED = 8 * _FRAME
_SKETCH_FLOOR = 1e-2
_BAND_HZ, _CLIFF_DB, _DEPTH_DB = 250, 25, 70
_ANCHORS_A_SECOND, _ANCHOR_SAMPLES = 8, 32
_MIXING = np.uint32(0x9E3779B1), np.uint32(0x85EBCA77), np.uint32(0xC2B2AE3D)


class Traits(NamedTuple):
    rate: int = 0
    channels: int = 0
    codec: str = ""
    level_db: float = 0.0
    """The root mean square, against full scale."""
    bandwidth_hz: int = 0
    sketch: bytes = b""
    """Bits that a change of gain, codec or speed, or some noise, mostly leaves alone. None for a very short clip."""
    anchors: bytes = b""
    """64-bit hashes of short runs of samples, which overlapping slices of one recording have in common."""


def level_db(waveform: Waveform) -> float:
    return round(10 * float(np.log10(np.square(waveform).mean(dtype=np.float64) + 1e-12)), 1)


def spectra(waveform: Waveform) -> NDArray[np.float64]:
    """[parts, bins]: the power in equal parts of the clip. It costs the same however long that is."""
    padded = np.pad(waveform, (0, max(_FRAME - len(waveform), 0)))
    starts = np.linspace(0, len(padded) - _FRAME, _PARTS * _FRAMES_A_PART).astype(np.intp)
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME)[starts] * _window()
    sizes = np.abs(np.fft.rfft(frames / (np.abs(frames).max() or 1)))
    return np.square(sizes).reshape(_PARTS, _FRAMES_A_PART, -1).mean(axis=1, dtype=np.float64)


def bandwidth_hz(power: NDArray[np.float64]) -> int:
    """To the nearest kHz, where the spectrum falls off a cliff or has faded to nothing."""
    bands = SAMPLE_RATE // 2 // _BAND_HZ
    levels = 10 * np.log10(power.mean(axis=0)[1:].reshape(bands, -1).mean(axis=1) + 1e-20)
    from_here = np.maximum.accumulate(levels[::-1])[::-1]
    is_over = (np.roll(levels, 3) - from_here >= _CLIFF_DB) | (levels.max() - from_here >= _DEPTH_DB)
    is_over[: bands // 4] = False  # Below 2 kHz that is the sound, not the channel.
    return 1000 * round((int(is_over.argmax()) if is_over.any() else bands) * _BAND_HZ / 1000 - 0.01)


def sketch(power: NDArray[np.float64], samples: int) -> bytes:
    """Random projections of how the spectrum's shape changes (after Haitsma and Kalker, 2002, and Charikar, 2002)."""
    bands = np.add.reduceat(power, _BAND_EDGES, axis=1)[:, :-1]
    if samples < _SHORTEST_SKETCHED or not bands.any():
        return b""
    # The floor hides the quiet stretches, where added noise would decide.
    changes = np.diff(np.diff(np.log(bands + _SKETCH_FLOOR * bands.mean()), axis=0), axis=1).ravel()
    return np.packbits(changes.astype(np.float32) @ _projections(len(changes)) > 0).tobytes()


def anchors(block: Samples, rate: float) -> NDArray[np.uint64]:
    """The samples themselves pick the places, so the same are picked wherever a slice begins."""
    bits = np.ascontiguousarray(block).view(np.uint32)
    if len(bits) <= _ANCHOR_SAMPLES:
        return np.zeros(0, np.uint64)
    mixed = (bits ^ (bits >> np.uint32(15))) * _MIXING[0]
    draws = ~(mixed[:-_ANCHOR_SAMPLES] + mixed[1 : 1 - _ANCHOR_SAMPLES] * _MIXING[1]) * _MIXING[2]
    places = np.flatnonzero(draws < np.uint32(2**32 * _ANCHORS_A_SECOND / rate))
    runs = mixed[places[: 4 * _ANCHORS_A_SECOND * (1 + int(len(bits) / rate)), None] + np.arange(_ANCHOR_SAMPLES)]
    # Near silence, unrelated clips share their few values.
    is_varied = np.count_nonzero(np.diff(np.sort(runs, axis=1), axis=1), axis=1) >= _ANCHOR_SAMPLES // 2
    return (runs[is_varied].astype(np.uint64) * _run_weights()).sum(axis=1, dtype=np.uint64)


def distances(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> NDArray[np.float64]:
    """The share of bits in which sketches [..., words] differ."""
    return np.bitwise_count(first ^ second).sum(axis=-1) / SKETCH_BITS


@cache
def _window() -> NDArray[np.float32]:
    return np.blackman(_FRAME).astype(np.float32)


# Bundles keep these marks, and RandomState is the generator whose numbers NumPy never changes.
@cache
def _projections(size: int) -> NDArray[np.float32]:
    return np.random.RandomState(0).standard_normal((size, SKETCH_BITS)).astype(np.float32)


@cache
def _run_weights() -> NDArray[np.uint64]:
    return np.random.RandomState(0).randint(2**63, size=_ANCHOR_SAMPLES, dtype=np.uint64) | np.uint64(1)
