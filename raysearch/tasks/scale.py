"""Each clip has a value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from raysearch.arrays import cast, like
from raysearch.tasks.base import Answer, BaseTask, Floats, Line, Margins, Mask, Outputs, Targets
from raysearch.tasks.weighted import ranks

CORRELATIONS = ("spearman", "pearson", "ccc")
ERRORS = ("mae", "rmse")
_STRATA = 5
_SMALLEST_SLOPE = 0.05
"""Of the slope that would match the targets' spread. A weak model flattens out but keeps its ranking."""


@dataclass(frozen=True)
class Scale(BaseTask):
    kind: Literal["regression"] = "regression"
    is_regression = True

    @property
    def output_names(self) -> list[str]:
        return [""]

    def encode(self, labels: Sequence[str | None]) -> Targets:
        return np.array([np.nan if label is None else float(label) for label in labels])

    def strata(self, targets: Targets) -> NDArray[np.int64]:
        edges = np.quantile(targets, np.linspace(0, 1, _STRATA + 1)[1:-1])
        # Both sides, so that a value on which an edge falls is a stratum of its own.
        return np.searchsorted(edges, targets, "left") + np.searchsorted(edges, targets, "right")

    @property
    def metrics(self) -> tuple[str, ...]:
        return CORRELATIONS + ERRORS

    @property
    def default_metric(self) -> str:
        return "spearman"

    def measure(self, metric: str, targets: Targets, outputs: Outputs, weights: Floats) -> Floats:
        truth, predicted, total = targets, np.asarray(outputs, dtype=np.float64).reshape(-1), weights.sum(axis=1)
        if metric == "mae":
            return weights @ np.abs(truth - predicted) / total
        if metric == "rmse":
            return np.sqrt(weights @ (truth - predicted) ** 2 / total)
        if metric == "spearman":
            truth, predicted = ranks(truth, weights), ranks(predicted, weights)
        true_mean, predicted_mean = np.vecdot(weights, truth) / total, np.vecdot(weights, predicted) / total
        truth, predicted = truth - true_mean[:, None], predicted - predicted_mean[:, None]
        weighted = weights * truth
        covariance = np.vecdot(weighted, predicted) / total
        true_variance = np.vecdot(weighted, truth) / total
        predicted_variance = np.vecdot(weights * predicted, predicted) / total
        if metric == "ccc":
            scale = (true_variance + predicted_variance + (true_mean - predicted_mean) ** 2) / 2
        else:
            scale = np.sqrt(true_variance * predicted_variance)
        # A constant's variance is rounding error, and a constant correlates with nothing.
        varies = (true_variance > 1e-24 * true_mean**2) & (predicted_variance > 1e-24 * predicted_mean**2)
        return np.where(varies, (covariance / scale).clip(-1, 1), 0.0)

    def allows(self, metric: str, targets: Targets) -> bool:
        return metric in ERRORS or bool(targets.min() < targets.max())

    def guess(self, metric: str, targets: Targets) -> Outputs:
        return np.full((len(targets), 1), np.median(targets) if metric == "mae" else targets.mean(), np.float32)

    def clip_weights(self, metric: str, targets: Targets) -> Floats:
        return np.full(len(targets), 1 / len(targets))

    def calibrations(self, metric: str, targets: Targets, outputs: Outputs, sets: Mask) -> list[Line]:
        return [_rising_line(metric, targets[rows], outputs[rows, 0].astype(np.float64)) for rows in sets]

    def mean(self, outputs: Outputs, weights: Floats) -> Outputs:
        return cast((like(outputs, weights[:, None, None], "float64") * outputs).sum(axis=0))

    def aligned(self, outputs: Outputs, model: Outputs) -> Outputs:
        """A correlation would suffer from clips on different scales."""
        return ((outputs - outputs.mean()) * model.std() / (outputs.std() or 1) + model.mean()).astype(np.float32)

    def loss_terms(self, targets: Targets, outputs: Outputs) -> Outputs:
        """The error, in deviations of the targets."""
        return ((outputs[:, 0] - targets) / (targets.std() or 1)).astype(np.float32)

    def loss(self, terms: Outputs, weights: Floats) -> Outputs:
        return np.square(terms) @ weights.astype(np.float32)

    def margins(self, targets: Targets, epsilon: float) -> Margins:
        mean, deviation = self.units(targets)
        values = (targets[:, None] - mean) / deviation
        return Margins(values, values - epsilon, values + epsilon)

    def link(self, targets: Targets, fitted: Floats) -> tuple[Floats, Floats]:
        return np.array([[targets.std()]]), np.array([targets.mean()])

    def units(self, targets: Targets) -> tuple[Floats, Floats]:
        return np.array([targets.mean()]), np.array([targets.std() or 1.0])

    def bias(self, targets: Targets, outputs: Outputs) -> Floats:
        return np.array([outputs.mean() - targets.mean()])

    def answers(self, outputs: Outputs, ruled: Outputs) -> list[Answer]:
        return [Answer(round(value, 6), None) for value in outputs[:, 0].tolist()]

    @property
    def columns(self) -> dict[str, type]:
        return {"prediction": float}

    def doubt(self, targets: Targets, outputs: Outputs) -> Floats:
        """The error, in deviations of the targets."""
        return np.abs(self.loss_terms(targets, outputs), dtype=np.float64)


def _rising_line(metric: str, targets: Targets, values: Floats) -> Line:
    if values.std() == 0 or targets.std() == 0:
        return Line(1.0, float(targets.mean() - values.mean()))
    # Least squares shrinks by the correlation; concordance is highest with the spread matched.
    shrinkage = 1.0 if metric == "ccc" else max(float(np.corrcoef(values, targets)[0, 1]), _SMALLEST_SLOPE)
    slope = shrinkage * targets.std() / values.std()
    return Line(float(slope), float(targets.mean() - slope * values.mean()))
