"""Brings a model's outputs to scale on held-out clips, without changing their order."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from raysearch.corpus.task import Outputs, Targets, Task
from raysearch.models.adaptation import Adaptation

_INVERSE_TEMPERATURES = np.geomspace(0.01, 20, 80)
_SMALLEST_SLOPE = 0.05
"""Of the slope that would match the targets' spread. A weak model flattens out but keeps its ranking."""


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling for classes; a line with a positive slope for values."""

    slope: float = 1.0
    offset: float = 0.0
    adaptation: Adaptation | None = None
    """Of a whole model. It needs all of a speaker's clips at once, so it is a step of its own: `adapted`."""

    @classmethod
    def fit(cls, task: Task, metric: str, targets: Targets, outputs: Outputs) -> Self:
        return cls.fit_each(task, metric, targets, outputs, np.ones((1, len(targets)), bool))[0]

    @classmethod
    def fit_each(
        cls, task: Task, metric: str, targets: Targets, outputs: Outputs, sets: NDArray[np.bool]
    ) -> list[Self]:
        """One for each of the `sets` [sets, clips] of clips, at little more than the cost of one."""
        if task.is_regression:
            return [cls._line(metric, targets[rows], outputs[rows, 0].astype(np.float64)) for rows in sets]
        # As in Platt's method, the targets are softened, or a perfect dev set would claim certainty.
        doubt = 1 / (len(targets) + 2)
        wanted = (1 - doubt) * (np.arange(task.outputs)[:, None] == targets) + doubt / task.outputs
        # [classes, clips]: a sum over a short last axis would be several times slower.
        logits = np.ascontiguousarray((outputs - outputs.max(axis=1, keepdims=True)).T, np.float32)
        odds = (np.exp(logits * float(slope)) for slope in _INVERSE_TEMPERATURES)
        losses = np.stack([-(wanted * np.log(each / each.sum(axis=0) + 1e-6)).sum(axis=0) for each in odds])
        means = [losses[:, rows] @ clip_weights(task, metric, targets[rows]) for rows in sets]
        return [cls(float(_INVERSE_TEMPERATURES[np.argmin(mean)])) for mean in means]

    @classmethod
    def _line(cls, metric: str, targets: Targets, values: NDArray[np.float64]) -> Self:
        if values.std() == 0 or targets.std() == 0:
            return cls(1.0, float(targets.mean() - values.mean()))
        # Least squares shrinks by the correlation; concordance is highest with the spread matched.
        shrinkage = 1.0 if metric == "ccc" else max(float(np.corrcoef(values, targets)[0, 1]), _SMALLEST_SLOPE)
        slope = shrinkage * targets.std() / values.std()
        return cls(float(slope), float(targets.mean() - slope * values.mean()))

    def __call__(self, outputs: Outputs) -> Outputs:
        return (outputs.astype(np.float64) * self.slope + self.offset).astype(np.float32)

    def adapted(self, outputs: Outputs, speakers: Sequence[Hashable]) -> Outputs:
        return self.adaptation(outputs, speakers) if self.adaptation else outputs


def clip_weights(task: Task, metric: str, targets: Targets) -> NDArray[np.float64]:
    """[clips], summing to 1. Each class counts the same unless the metric counts clips."""
    weights = np.ones(len(targets))
    if not task.is_regression and metric != "accuracy":
        _, classes, counts = np.unique(targets, return_inverse=True, return_counts=True)
        weights /= counts[classes]
    return weights / weights.sum()
