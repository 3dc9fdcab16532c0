"""From clips' outputs to decisions: one for each patient, speaker or call, at a threshold if there is one."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from raysearch.corpus.corpus import Indices
from raysearch.tasks import Floats, Line, Outputs, Targets, Task


@dataclass(frozen=True, eq=False)
class Units:
    """The clips that are decided together. Units are numbered in order of their first clips."""

    of_clip: NDArray[np.int64]
    firsts: Indices

    @classmethod
    def named(cls, names: Sequence[Hashable]) -> Self:
        """A clip whose name is None is a unit by itself."""
        first_with: dict[Hashable, int] = {}
        leaders = [at if name is None else first_with.setdefault(name, at) for at, name in enumerate(names)]
        firsts, of_clip = np.unique(np.array(leaders, np.int64), return_inverse=True)
        return cls(of_clip, firsts)

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.of_clip)

    def share(self, mask: NDArray[np.bool]) -> Floats:
        """[units]: of each one's clips."""
        return np.bincount(self.of_clip, mask) / self.sizes

    def mean(self, outputs: Outputs) -> Outputs:
        """[units, outputs]"""
        if len(self.firsts) == len(outputs):
            return outputs
        sums = np.stack([np.bincount(self.of_clip, column) for column in outputs.T], axis=1)
        return (sums / self.sizes[:, None]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Decisions:
    clips: Indices
    """[units]: the first clip of each."""
    sizes: NDArray[np.int64]
    outputs: Outputs
    """Calibrated."""
    ruled: Outputs
    """Moved by the threshold, so that the highest is the decision."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """In the order of their clips."""
        order = np.argsort(np.concatenate([part.clips for part in parts]))
        fields = zip(*((part.clips, part.sizes, part.outputs, part.ruled) for part in parts), strict=True)
        return cls(*(np.concatenate(each)[order] for each in fields))


@dataclass(frozen=True)
class Rule:
    """A threshold is the least log odds of the positive class at which it is the answer."""

    score_by: str | None = None
    pooled: Line = field(default_factory=Line)
    """Calibrates the mean of a unit's outputs, which is surer than one clip's."""
    clip_threshold: float = 0.0
    unit_threshold: float = 0.0

    def __call__(self, task: Task, outputs: Outputs, clips: Indices, units: Units | None) -> Decisions:
        """Without `units`, each of the `clips` is decided by itself."""
        if units is None:
            return Decisions(clips, np.ones_like(clips), outputs, at_threshold(task, outputs, self.clip_threshold))
        pooled = self.pooled(units.mean(outputs))
        return Decisions(clips[units.firsts], units.sizes, pooled, at_threshold(task, pooled, self.unit_threshold))


def at_threshold(task: Task, outputs: Outputs, threshold: float) -> Outputs:
    if not threshold:
        return outputs
    return outputs - np.float32(threshold) * np.array([name == task.positive for name in task.classes], np.float32)


def threshold_for(sensitivity: float, task: Task, targets: Targets, outputs: Outputs) -> float:
    """The highest at which new positives are found that often, on average.

    A new positive falls above the k-th lowest of n with the chance 1 - k / (n + 1). The lowest must do if n is small.
    """
    positive = task.classes.index(str(task.positive))
    odds = np.sort((outputs[:, positive] - outputs[:, 1 - positive])[targets == positive])
    rank = math.floor((1 - sensitivity) * (len(odds) + 1) + 1e-9)
    # A little below, so that a tie counts as positive.
    return float(odds[min(max(rank, 1), len(odds)) - 1]) - 1e-4 if len(odds) else 0.0


def positives_needed(sensitivity: float) -> int:
    return math.ceil(sensitivity / (1 - sensitivity) - 1e-9)
