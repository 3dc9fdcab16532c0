"""How a binary model trades its errors off, and whether its probabilities hold."""

import numpy as np

from raysearch.tasks import Floats
from raysearch.tasks.base import Mask

Curve = list[tuple[float, float]]
_MOST_POINTS = 100
_MOST_BINS, _CLIPS_A_BIN = 10, 15


def curves(is_positive: Mask, shares: Floats) -> dict[str, Curve]:
    """`shares` [clips] are the probabilities of the positive class. Both classes must be present."""
    order = np.argsort(-shares, kind="stable")
    cuts = np.flatnonzero(np.diff(shares[order], append=-1))  # The last of each run of ties.
    cuts = cuts[np.unique(np.linspace(0, len(cuts) - 1, _MOST_POINTS).round().astype(int))]
    hits = np.cumsum(is_positive[order])[cuts]
    sensitivity, false_alarms = hits / is_positive.sum(), (cuts + 1 - hits) / (~is_positive).sum()
    equal_classes = 1 / np.where(is_positive, is_positive.sum(), (~is_positive).sum())
    bins = np.array_split(order[::-1], np.clip(len(order) // _CLIPS_A_BIN, 2, _MOST_BINS))

    def reliability(weights: Floats) -> Curve:
        means = np.array([np.average(np.stack([shares, is_positive])[:, rows], 1, weights[rows]) for rows in bins])
        return _points(*means.T)

    return {
        "roc": [(0.0, 0.0), *_points(false_alarms, sensitivity)],
        "precision_recall": _points(sensitivity, hits / (cuts + 1)),
        "reliability": reliability(np.ones(len(shares))),
        "reliability_balanced": reliability(equal_classes),
    }


def _points(across: Floats, up: Floats) -> Curve:
    return list(zip(np.round(across, 4).tolist(), np.round(up, 4).tolist(), strict=True))
