"""What the tasks of several parts share: each part does its own work, on the clips that have its label."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from raysearch.arrays import library_of
from raysearch.tasks.base import BaseTask, Floats, Line, Mask, Outputs, Part, Targets, labelled

MEAN_SCORE = "score"
"""The one metric of classes and scales together: the mean of each part's default."""


class Parted(BaseTask):
    """A label is JSON. A metric is the mean over the parts that allow it."""

    @abstractmethod
    def _by_name(self) -> Mapping[str, BaseTask]: ...

    @cached_property
    def parts(self) -> list[Part]:
        parts, start = [], 0
        for column, (name, task) in enumerate(self._by_name().items()):
            parts.append(Part(task, slice(start, start := start + task.outputs), name, column))
        return parts

    @cached_property
    def output_names(self) -> list[str]:
        return [f"{part.name}={name}" if name else part.name for part in self.parts for name in part.task.output_names]

    def strata(self, targets: Targets) -> NDArray[np.int64]:
        """A clip goes by the rarest of its labels."""
        strata, rarity, first = np.zeros(len(targets), np.int64), np.full(len(targets), np.inf), 0
        for part, rows, own in self._known(targets):
            _, kinds, counts = np.unique(part.task.strata(own), return_inverse=True, return_counts=True)
            is_rarer = counts[kinds] < rarity[rows]
            strata[rows[is_rarer]], rarity[rows[is_rarer]] = first + kinds[is_rarer], counts[kinds[is_rarer]]
            first += len(counts)
        return strata

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        first = self.parts[0].task.metrics
        return tuple(name for name in first if all(name in part.task.metrics for part in self.parts)) or (MEAN_SCORE,)

    @property
    def default_metric(self) -> str:
        if all(part.task.positive for part in self.parts):
            return "auc"
        return MEAN_SCORE if MEAN_SCORE in self.metrics else self.parts[0].task.default_metric

    def measure(self, metric: str, targets: Targets, outputs: Outputs, weights: Floats) -> Floats:
        each = [
            part.task.measure(
                metric_of(part, metric),
                own,
                outputs[rows, part.outputs],
                weights if len(rows) == len(targets) else weights[:, rows],
            )
            for part, rows, own in self._known(targets)
            if part.task.allows(metric_of(part, metric), own)
        ]
        scores = np.reshape(each, (-1, len(weights)))
        return np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0)

    def allows(self, metric: str, targets: Targets) -> bool:
        return any(part.task.allows(metric_of(part, metric), own) for part, _, own in self._known(targets))

    def guess(self, metric: str, targets: Targets) -> Outputs:
        outputs = np.zeros((len(targets), self.outputs), np.float32)
        for part, _, own in self._known(targets):
            outputs[:, part.outputs] = part.task.guess(metric_of(part, metric), own)[0]
        return outputs

    def clip_weights(self, metric: str, targets: Targets) -> Floats:
        weights = np.zeros(targets.shape)
        for part, rows, own in self._known(targets):
            if part.task.allows(metric_of(part, metric), own):
                weights[rows, part.column] = part.task.clip_weights(metric_of(part, metric), own)
        return weights / (weights.sum() or 1)

    def calibrations(self, metric: str, targets: Targets, outputs: Outputs, sets: Mask) -> list[Line]:
        slopes, offsets = np.ones((len(sets), self.outputs)), np.zeros((len(sets), self.outputs))
        for part, rows, own in self._known(targets):
            usable = np.flatnonzero(sets[:, rows].any(axis=1))
            known = own, outputs[rows, part.outputs], sets[usable][:, rows]
            for at, line in zip(usable, part.task.calibrations(metric_of(part, metric), *known), strict=True):
                slopes[at, part.outputs], offsets[at, part.outputs] = line.slope, line.offset
        return [Line(tuple(a), tuple(b)) for a, b in zip(slopes.tolist(), offsets.tolist(), strict=True)]

    def mean(self, outputs: Outputs, weights: Floats) -> Outputs:
        return library_of(outputs).concatenate(
            [part.task.mean(outputs[..., part.outputs], weights) for part in self.parts], axis=1
        )

    def aligned(self, outputs: Outputs, model: Outputs) -> Outputs:
        return np.hstack([part.task.aligned(outputs[:, part.outputs], model[:, part.outputs]) for part in self.parts])

    def loss_terms(self, targets: Targets, outputs: Outputs) -> Outputs:
        terms = np.ones(targets.shape, np.float32)  # An unknown target has no weight.
        for part, rows, own in self._known(targets):
            terms[rows, part.column] = part.task.loss_terms(own, outputs[rows, part.outputs])
        return terms

    def loss(self, terms: Outputs, weights: Floats) -> Outputs:
        return np.sum([part.task.loss(terms[..., at], weights[:, at]) for at, part in enumerate(self.parts)], axis=0)

    def units(self, targets: Targets) -> tuple[Floats, Floats]:
        mean, deviation = super().units(targets)
        for part, _, own in self._known(targets):
            mean[part.outputs], deviation[part.outputs] = part.task.units(own)
        return mean, deviation

    def bias(self, targets: Targets, outputs: Outputs) -> Floats:
        bias = np.zeros(self.outputs)
        for part, rows, own in self._known(targets):
            bias[part.outputs] = part.task.bias(own, outputs[rows, part.outputs])
        return bias

    def doubt(self, targets: Targets, outputs: Outputs) -> Floats:
        """That of its most doubtful label."""
        doubt = np.full(len(targets), -np.inf)
        for part, rows, own in self._known(targets):
            doubt[rows] = np.maximum(doubt[rows], part.task.doubt(own, outputs[rows, part.outputs]))
        return doubt

    def is_right(self, targets: Targets, ruled: Outputs) -> Mask | None:
        all_right = np.ones(len(targets), bool)
        for part, rows, own in self._known(targets):
            if (right := part.task.is_right(own, ruled[rows, part.outputs])) is None:
                return None
            all_right[rows] &= right
        return all_right

    def _known(self, targets: Targets) -> Iterator[tuple[Part, NDArray[np.intp], Targets]]:
        """Each part that has labels here, with their rows and the targets there."""
        for part in self.parts:
            if len(rows := np.flatnonzero(labelled(part.targets(targets)))):
                yield part, rows, part.targets(targets)[rows]


def metric_of(part: Part, metric: str) -> str:
    return part.task.default_metric if metric == MEAN_SCORE else metric
