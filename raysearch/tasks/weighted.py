"""Sums and ranks with clip weights, so that one call scores many bootstrap resamples."""

import numpy as np
from numpy.typing import NDArray

from raysearch.tasks.base import Floats, Mask

_FEW_BINS = 16
"""Up to here a matrix product is several times as fast as counting."""


def totals(bins: NDArray[np.intp], weights: Floats, size: int) -> Floats:
    """[resamples, size]: the weight that falls in each bin, for bins [clips] or [resamples, clips]."""
    if bins.ndim == 1 and size <= _FEW_BINS:
        return weights @ np.eye(size)[bins]
    rows = len(weights)
    flat = bins + size * np.arange(rows)[:, None]
    return np.asarray(np.bincount(flat.ravel(), weights.ravel(), rows * size), dtype=np.float64).reshape(rows, size)


def ranks(values: Floats, weights: Floats, wanted: Mask | slice = slice(None)) -> Floats:
    """[resamples, wanted clips]: the weight below each value, with half of the weight that ties with it."""
    order = values.argsort()
    ordered = values[order]
    below = np.zeros((len(weights), len(values) + 1))
    np.cumsum(weights[:, order], axis=1, out=below[:, 1:])
    first, last = (ordered.searchsorted(values[wanted], side) for side in ("left", "right"))
    return (below[:, first] + below[:, last]) / 2
