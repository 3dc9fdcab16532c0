"""Statistics of the frame descriptors over a whole clip: one row a clip, so that a trial only picks columns."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from raysearch.features import descriptors
from raysearch.features.descriptors import NAMES, Descriptors
from raysearch.features.front_end import FrontEnd, Signals
from raysearch.features.voice import HOP_MS, VOICED_ABOVE, Array

_PERCENTILES = (1, 10, 25, 50, 75, 90, 99)
_MODULATION_EDGES_HZ = (0.0, 2.0, 4.0, 8.0, 16.0, 51.0)
_SHAPE_POINTS = 8
_PAIRS = np.triu_indices(len(NAMES))
_DISTRIBUTION = ("mean", "deviation", *(f"percentile_{rank}" for rank in _PERCENTILES), "quartile_range", "range")

STATISTICS = {
    "distribution": (*_DISTRIBUTION, "skewness", "kurtosis"),
    "voiced": (*(f"voiced_{name}" for name in _DISTRIBUTION), "unvoiced_mean", "unvoiced_deviation"),
    "contour": ("slope", "curvature", "first_third", "middle_third", "last_third", "mean_change", "rising"),
    "modulation": tuple(f"modulation_from_{edge:g}_hz" for edge in _MODULATION_EDGES_HZ[:-1]),
}
"""The row holds each of these for every descriptor and delta, then the shapes, the correlations and TIMING."""
TIMING = (
    "log_seconds",
    "log_active_seconds",
    *(f"{kind}_{name}" for kind in ("voiced", "unvoiced", "loud") for name in ("share", "rate", "mean", "deviation")),
)


KINDS = (*STATISTICS, "shape", "correlations", "timing")


def columns(groups: Collection[str], deltas: bool, kinds: Collection[str]) -> NDArray[np.int64]:
    tracks = np.isin(np.arange(2 * len(NAMES)), descriptors.columns(groups, deltas))
    plain = tracks[: len(NAMES)]
    masks = {kind: np.tile(tracks, len(names)) for kind, names in STATISTICS.items()}
    masks["shape"] = np.tile(plain, _SHAPE_POINTS)
    masks["correlations"] = np.outer(plain, plain)[_PAIRS]
    masks["timing"] = np.ones(len(TIMING), bool)
    return np.flatnonzero(np.concatenate([mask & (kind in kinds) for kind, mask in masks.items()]))


@dataclass(frozen=True)
class Functionals(FrontEnd):
    """[1, statistics]"""

    revision: ClassVar[int] = 2

    def extract(self, signals: Signals) -> list[Array]:
        return [summarise(frames)[None] for frames in Descriptors().extract(signals)]


def summarise(frames: Array) -> Array:
    """[statistics] of one clip's descriptors [frames, descriptors]."""
    tracks = np.ascontiguousarray(frames.T)
    voiced = tracks[NAMES.index("voicing")] > VOICED_ABOVE
    loudness = tracks[NAMES.index("loudness")]
    loud = loudness >= 0.75 * loudness.min() + 0.25 * loudness.max() - 1e-6 * loudness.max()
    # Silence before and after the sound says nothing about its course.
    first, last = np.flatnonzero(loud)[[0, -1]]
    active = slice(first, last + 1)

    overall = _distribution(tracks)
    standard = _standardised(tracks)
    squares = standard * standard
    unvoiced = tracks if voiced.all() else tracks[:, ~voiced]
    rows = [
        *overall,
        np.arcsinh((squares * standard).mean(axis=1)),
        np.log1p((squares * squares).mean(axis=1)),
        *(_distribution(tracks[:, voiced]) if voiced.any() else overall),
        unvoiced.mean(axis=1),
        unvoiced.std(axis=1),
        *_contour(tracks[:, active]),
        *_modulation(standard),
        *_shape(tracks[: len(NAMES), active]),
        _correlations(standard[: len(NAMES)]),
    ]
    timing = [np.log(np.array([len(frames), last + 1 - first]) * HOP_MS / 1000)]
    timing += [_runs(mask[active]) for mask in (voiced, ~voiced, loud)]
    return np.concatenate([*rows, *timing], dtype=np.float32)


def _standardised(tracks: Array) -> Array:
    return (tracks - tracks.mean(axis=1, keepdims=True)) / (tracks.std(axis=1, keepdims=True) + 1e-4)


def _distribution(tracks: Array) -> list[Array]:
    ranks = np.rint(np.array(_PERCENTILES) / 100 * (tracks.shape[1] - 1)).astype(np.int64)
    at = dict(zip(_PERCENTILES, np.sort(tracks, axis=1)[:, ranks].T, strict=True))
    return [tracks.mean(axis=1), tracks.std(axis=1), *at.values(), at[75] - at[25], at[99] - at[1]]


def _contour(tracks: Array) -> list[NDArray[np.floating]]:
    if tracks.shape[1] < 3:
        tracks = tracks.repeat(3, axis=1)
    time = np.linspace(-1, 1, tracks.shape[1], dtype=np.float32)
    bow = time**2 - np.mean(time**2)
    changes = np.diff(tracks, axis=1)
    return [
        tracks @ (time / (time @ time)),
        tracks @ (bow / (bow @ bow)),
        *(third.mean(axis=1) for third in np.array_split(tracks, 3, axis=1)),
        np.abs(changes).mean(axis=1),
        (changes > 0).mean(axis=1),
    ]


def _shape(tracks: Array) -> list[Array]:
    """Each track's course at a few points, free of its level, its range and the clip's length."""
    stretched = _standardised(tracks).repeat(_SHAPE_POINTS if tracks.shape[1] < _SHAPE_POINTS else 1, axis=1)
    return [part.mean(axis=1) for part in np.array_split(stretched, _SHAPE_POINTS, axis=1)]


def _correlations(standard: Array) -> Array:
    """Which descriptors move together. The matrix logarithm keeps near-duplicates from drowning the rest."""
    spectrum, basis = np.linalg.eigh((standard @ standard.T).astype(np.float64) / standard.shape[1])
    return ((basis * np.log(spectrum + 0.1)) @ basis.T)[_PAIRS].astype(np.float32)


def _modulation(standard: Array) -> list[Array]:
    """How much of each track's movement lies in each band: phrases, syllables, tremor, roughness."""
    size = 1 << max(6, (standard.shape[1] - 1).bit_length())
    power = np.square(np.abs(np.fft.rfft(standard, size))) / (size * standard.shape[1])
    edges = np.searchsorted(np.fft.rfftfreq(size, HOP_MS / 1000), _MODULATION_EDGES_HZ)
    return [np.sqrt(power[:, low:high].sum(axis=1)) for low, high in pairwise(edges)]


def _runs(mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The share of frames in the mask, its runs a second, and the mean and deviation of their log lengths."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    lengths = np.log1p(edges[1::2] - edges[::2]) if len(edges) else np.zeros(1)
    return np.array([mask.mean(), len(edges) / 2 / (len(mask) * HOP_MS / 1000), lengths.mean(), lengths.std()])
