"""Finds the clips that are copies or overlapping slices of one another, by their audio, in about linear time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.traits import SKETCH_BITS, distances

Pairs = NDArray[np.int64]
"""[pairs, 2]: positions."""

COPY_DISTANCE, SURE_DISTANCE = 0.25, 0.1
"""Noise can move a copy as far as the first, where simple sounds also meet by chance. A codec stays in the second."""
_ORDERINGS, _NEIGHBOURS = 64, 8
_MOST_COPIES = 30
"""More clips than this that sound the same are a beep or a tone, not copies of a recording."""
_NO_PAIRS = np.zeros((0, 2), np.int64)


def similar(sketches: Sequence[bytes], distance: float = COPY_DISTANCE) -> Pairs:
    """Sorted by some of their bits, near sketches often fall side by side. Many orderings find nearly all."""
    having = np.flatnonzero([bool(sketch) for sketch in sketches])
    raw = np.frombuffer(b"".join(sketches), np.uint8).reshape(-1, SKETCH_BITS // 8)
    words, random, found = raw.view(np.uint64), np.random.default_rng(0), [_NO_PAIRS]
    for _ in range(_ORDERINGS):
        keys = np.ascontiguousarray(raw[:, random.choice(raw.shape[1], 4, replace=False)]).view(">u4")[:, 0]
        order = np.argsort(keys, kind="stable")
        ordered = words[order]
        for step in range(1, _NEIGHBOURS + 1):
            near = np.flatnonzero(distances(ordered[:-step], ordered[step:]) <= distance)
            found.append(np.sort(np.c_[order[near], order[near + step]], axis=1))
        pairs = np.unique(np.concatenate(found), axis=0)
        found = [pairs]
    is_rare = np.bincount(pairs.ravel(), minlength=len(raw)) <= _MOST_COPIES
    return having[pairs[is_rare[pairs].all(axis=1)]]


def with_owners(anchors: Sequence[bytes]) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """Every clip's anchors in one array, and the position of the clip that each belongs to."""
    owners = np.repeat(np.arange(len(anchors)), [len(of_clip) // 8 for of_clip in anchors])
    return np.frombuffer(b"".join(anchors), np.uint64), owners


def overlapping(anchors: Sequence[bytes]) -> Pairs:
    hashes, owners = with_owners(anchors)
    _, first, kinds, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    pairs = np.c_[owners[first[kinds]], owners][counts[kinds] <= _MOST_COPIES]
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
