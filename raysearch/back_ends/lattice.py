"""Rounds scaled vectors to whole steps, since the support vectors are nearly all of an RBF model's size."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from raysearch.back_ends.back_end import Vectors

# One byte a value is enough where the errors are this small, and there are this many to average out in a distance.
_MOST_ADDED_VARIANCE = 1e-3
_LEAST_DIMENSIONS = 256


class Lattice(NamedTuple):
    steps: Vectors
    """[dimensions]. They are powers of two, so that dividing by them loses nothing."""
    kind: type[np.signedinteger]

    @classmethod
    def holding(cls, points: Vectors) -> Self:
        """`points` have a variance of 1 on average."""
        largest = np.maximum(points.max(axis=0), -points.min(axis=0)).clip(min=1e-3)
        coarse, fine = (cls(2 ** np.ceil(np.log2(largest / np.iinfo(kind).max)), kind) for kind in (np.int8, np.int16))
        is_enough = len(largest) >= _LEAST_DIMENSIONS and np.square(coarse.steps).mean() / 12 <= _MOST_ADDED_VARIANCE
        return coarse if is_enough else fine

    def snapped(self, points: Vectors) -> Vectors:
        counts = points / self.steps
        return np.multiply(np.rint(counts, out=counts), self.steps, out=counts)

    def in_steps(self, snapped: Vectors) -> NDArray[Any]:
        return (snapped / self.steps).astype(self.kind)
