"""Takes a speaker's own bias out of a model's outputs, from that speaker's other clips and no label.

An output is taken to be what its label usually gives, plus a bias of its speaker's, plus noise. Subtracting each
speaker's mean would also erase the label of someone who is mostly sad, so the labels are estimated along with the bias.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from raysearch.tasks import Floats, Outputs, Scale, Targets, Task

_ROUNDS = 30
_USUAL_MIX_CLIPS = 4
"""For each class: a speaker's mix of classes is pulled to the usual one as if by so many more clips."""


@dataclass(frozen=True)
class Adaptation:
    usual: tuple[tuple[float, ...], ...]
    """[classes, outputs]: the mean outputs of each class. For values, the one mean of all clips."""
    mix: tuple[float, ...]
    """[classes]: their shares."""
    noise: float
    """This and the next two are variances: about a speaker's mean, of the biases, and of speakers' mean labels."""
    bias: float
    labels: float = 0.0

    @classmethod
    def fit(cls, task: Task, targets: Targets, outputs: Outputs, speakers: NDArray[np.int64]) -> Self:
        """From outputs for speakers that the model has not heard."""
        points, speakers = _points(outputs), np.unique(speakers, return_inverse=True)[1]
        if isinstance(task, Scale):
            centred = (targets - targets.mean())[:, None]
            explained = centred * (centred.T @ points) / (np.square(centred).sum() or 1)
            (noise, bias), (spread, labels) = (
                _variances(part, speakers) for part in (points - points.mean() - explained, explained)
            )
            return cls(((float(points.mean()),),), (1.0,), noise + spread, bias, labels)
        _, classes, counts = np.unique(targets, return_inverse=True, return_counts=True)
        usual = _means(points, classes)
        noise, bias = _variances(points - usual[classes], speakers)
        return cls(tuple(map(tuple, usual.tolist())), tuple((counts / counts.sum()).tolist()), noise, bias)

    def __call__(self, outputs: Outputs, speakers: Sequence[Hashable]) -> Outputs:
        """A clip whose speaker is None, or has no other clip, stays as it is."""
        rows_of: dict[Hashable, list[int]] = {}
        for row, speaker in enumerate(speakers):
            rows_of.setdefault(speaker, []).append(row)
        points, adapted = _points(outputs), outputs.copy()
        for speaker, rows in rows_of.items():
            if speaker is not None and len(rows) > 1:
                adapted[rows] -= self._bias_of(points[rows]).astype(np.float32)
        return adapted

    def _bias_of(self, points: Floats) -> Floats:
        """By expectation maximisation. The fewer the clips, the less of it is believed."""
        usual, usual_mix = np.array(self.usual), np.array(self.mix)
        believed = self.bias / (self.bias + self.labels + self.noise / (len(points) - 1))
        bias, mix, pull = np.zeros(points.shape[1]), usual_mix, _USUAL_MIX_CLIPS * len(usual)
        for _ in range(_ROUNDS):
            logits = np.log(mix) + ((points - bias) @ usual.T - np.square(usual).sum(axis=1) / 2) / self.noise
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            shares = odds / odds.sum(axis=1, keepdims=True)
            mix = (shares.sum(axis=0) + pull * usual_mix) / (len(points) + pull)
            bias = believed * (points - shares @ usual).mean(axis=0)
        return bias


def _points(outputs: Outputs) -> Floats:
    """Logits mean the same whatever is added to all of them."""
    points = outputs.astype(np.float64)
    return points if points.shape[1] == 1 else points - points.mean(axis=1, keepdims=True)


def _means(points: Floats, groups: NDArray[np.int64]) -> Floats:
    return np.stack([np.bincount(groups, column) for column in points.T], axis=1) / np.bincount(groups)[:, None]


def _variances(points: Floats, speakers: NDArray[np.int64]) -> tuple[float, float]:
    """Within speakers and between them, for each free dimension of points whose mean is zero."""
    means, counts, free = _means(points, speakers), np.bincount(speakers), max(points.shape[1] - 1, 1)
    within = float(np.square(points - means[speakers]).sum()) / max(len(points) - len(counts), 1) / free + 1e-12
    between = (float(counts @ np.square(means).sum(axis=1)) / free - within * len(counts)) / len(points)
    return within, max(between, 0.0)
