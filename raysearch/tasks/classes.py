"""Each clip is of one class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from raysearch.arrays import cast, library_of, like
from raysearch.tasks.base import Answer, BaseTask, Floats, Line, Margins, Mask, Outputs, Targets
from raysearch.tasks.weighted import ranks, totals

METRICS = ("accuracy", "uar", "f1", "auc", "recall")
BINARY_METRICS = ("sensitivity", "specificity")
ONE_SIDED = ("recall", *BINARY_METRICS)
"""In a binary task, one constant answer is perfect by each of these."""
LOGIT_SPREAD = 2.0
_ABSENT_LOGIT = -30.0
_INVERSE_TEMPERATURES = np.geomspace(0.01, 20, 80)
_LARGEST = float(np.finfo(np.float32).max)


def probabilities(outputs: Outputs) -> Floats:
    """[clips, classes]: the softmax of logits."""
    library, logits = library_of(outputs), cast(outputs, "float64").clip(-_LARGEST, _LARGEST)
    odds = library.exp(logits - library.amax(logits, axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def one_sided(values: Floats) -> Margins:
    """For values of 1 and -1, which an SVM may overshoot."""
    return Margins(values, np.where(values > 0, values, -np.inf), np.where(values < 0, values, np.inf))


@dataclass(frozen=True)
class Classes(BaseTask):
    classes: tuple[str, ...]
    positive: str | None = None
    kind: Literal["classification"] = "classification"

    @property
    def output_names(self) -> list[str]:
        return list(self.classes)

    def encode(self, labels: Sequence[str | None]) -> Targets:
        index: dict[str | None, int] = {name: at for at, name in enumerate(self.classes)}
        return np.array([index.get(label, np.nan) for label in labels], dtype=np.float64)

    def strata(self, targets: Targets) -> NDArray[np.int64]:
        return targets.astype(np.int64)

    @property
    def metrics(self) -> tuple[str, ...]:
        return METRICS if self.positive is None else METRICS + BINARY_METRICS

    @property
    def default_metric(self) -> str:
        return "uar"

    def measure(self, metric: str, targets: Targets, outputs: Outputs, weights: Floats) -> Floats:
        truth = targets.astype(np.intp)
        if metric == "auc":
            return (_binary_auc if self.outputs == 2 else _one_against_one_auc)(truth, outputs, weights)
        predicted = outputs.argmax(axis=1)
        right = predicted == truth
        if metric == "accuracy":
            return weights @ right / weights.sum(axis=1)
        support, hits = totals(truth, weights, self.outputs), totals(truth, weights * right, self.outputs)
        if (only := self._class_of(metric)) is not None:
            return hits[:, only] / support[:, only]
        by_class = 2 * hits / (support + totals(predicted, weights, self.outputs)) if metric == "f1" else hits / support
        present = support > 0
        return by_class.sum(axis=1, where=present) / present.sum(axis=1)

    def allows(self, metric: str, targets: Targets) -> bool:
        if (only := self._class_of(metric)) is not None:
            return only in targets
        return metric != "auc" or bool(targets.min() < targets.max())

    def guess(self, metric: str, targets: Targets) -> Outputs:
        outputs = np.zeros((len(targets), self.outputs), dtype=np.float32)
        outputs[:, np.bincount(targets.astype(np.intp)).argmax()] = 1
        return outputs

    def clip_weights(self, metric: str, targets: Targets) -> Floats:
        weights = np.ones(len(targets)) if metric == "accuracy" else self.balance(targets)
        if (only := self._class_of(metric)) is not None:
            weights *= targets == only
        return weights / weights.sum()

    def calibrations(self, metric: str, targets: Targets, outputs: Outputs, sets: Mask) -> list[Line]:
        """A temperature."""
        # As in Platt's method, the targets are softened, or a perfect dev set would claim certainty.
        doubt = 1 / (len(targets) + 2)
        wanted = (1 - doubt) * (np.arange(self.outputs)[:, None] == targets) + doubt / self.outputs
        # [classes, clips]: a sum over a short last axis would be several times slower.
        logits = np.ascontiguousarray((outputs - outputs.max(axis=1, keepdims=True)).T, np.float32)
        odds = (np.exp(logits * float(slope)) for slope in _INVERSE_TEMPERATURES)
        losses = np.stack([-(wanted * np.log(each / each.sum(axis=0) + 1e-6)).sum(axis=0) for each in odds])
        means = [losses[:, rows] @ self.clip_weights(metric, targets[rows]) for rows in sets]
        return [Line(float(_INVERSE_TEMPERATURES[np.argmin(mean)])) for mean in means]

    def mean(self, outputs: Outputs, weights: Floats) -> Outputs:
        """Of the probabilities."""
        return self.outputs_for((like(outputs, weights[:, None, None], "float64") * probabilities(outputs)).sum(axis=0))

    def loss_terms(self, targets: Targets, outputs: Outputs) -> Outputs:
        """The probability of the right class."""
        return probabilities(outputs)[np.arange(len(targets)), targets.astype(np.int64)].astype(np.float32)

    def loss(self, terms: Outputs, weights: Floats) -> Outputs:
        """The log loss: accuracy moves in steps, and chasing it fits the held-out clips."""
        return -np.log(terms + 1e-9) @ weights.astype(np.float32)

    def balance(self, targets: Targets) -> Floats:
        _, classes, counts = np.unique(targets, return_inverse=True, return_counts=True)
        return counts.mean() / counts[classes]

    def margins(self, targets: Targets, epsilon: float) -> Margins:
        """Each class that is present against the rest."""
        return one_sided(np.where(targets[:, None] == np.unique(targets), 1.0, -1.0))

    def link(self, targets: Targets, fitted: Floats) -> tuple[Floats, Floats]:
        """To logits of one size, whatever C was."""
        present, gain = np.unique(targets).astype(np.int64), LOGIT_SPREAD / max(float(fitted.std()), 1e-3)
        mixing, offset = np.zeros((len(present), self.outputs)), np.full(self.outputs, _ABSENT_LOGIT)
        mixing[:, present], offset[present] = gain * (np.eye(len(present)) - 1 / len(present)), 0
        return mixing, offset

    def answers(self, outputs: Outputs, ruled: Outputs) -> list[Answer]:
        return [
            Answer(self.classes[choice], dict(zip(self.classes, shares, strict=True)))
            for choice, shares in zip(ruled.argmax(axis=1), probabilities(outputs).round(6).tolist(), strict=True)
        ]

    def numbers(self, outputs: Outputs) -> Floats:
        return probabilities(outputs)

    def outputs_for(self, numbers: Floats) -> Outputs:
        return cast(library_of(numbers).log(numbers + 1e-30))

    def doubt(self, targets: Targets, outputs: Outputs) -> Floats:
        """The likeliest other class's probability less the label's, from -1 to 1."""
        shares, is_label = probabilities(outputs), np.arange(self.outputs) == targets[:, None]
        return np.where(is_label, 0, shares).max(axis=1) - shares[is_label]

    def is_right(self, targets: Targets, ruled: Outputs) -> Mask:
        return np.equal(ruled.argmax(axis=1), targets)

    def _class_of(self, metric: str) -> int | None:
        """The one class that a metric counts, if it is of that sort."""
        if self.positive is None or metric not in ONE_SIDED:
            return None
        return self.classes.index(self.positive) ^ (metric == "specificity")


def _binary_auc(truth: NDArray[np.intp], logits: Outputs, weights: Floats) -> Floats:
    """Mann and Whitney's statistic."""
    is_second, odds = truth == 1, np.diff(logits.clip(-_LARGEST, _LARGEST).astype(np.float64))[:, 0]
    second, total = weights @ is_second, weights.sum(axis=1)
    wins = np.vecdot(weights[:, is_second], ranks(odds, weights, is_second)) - second**2 / 2
    return np.where((second > 0) & (second < total), wins / (second * (total - second)), np.nan)


def _one_against_one_auc(truth: NDArray[np.intp], logits: Outputs, weights: Floats) -> Floats:
    """Hand and Till's mean over pairs of classes. With each class weighing 1, one ranking a class covers its pairs."""
    scores, support = probabilities(logits), totals(truth, weights, logits.shape[1])
    balanced = weights / np.where(support > 0, support, 1)[:, truth]
    wins = np.zeros(len(weights))
    for label in np.flatnonzero(support.any(axis=0)):
        own = truth == label
        wins += np.vecdot(balanced[:, own], ranks(scores[:, label], balanced, own))
    present = (support > 0).sum(axis=1)
    # Against itself, a class wins exactly half the time.
    return np.where(present > 1, (wins - present / 2) / (present * (present - 1)), np.nan)
