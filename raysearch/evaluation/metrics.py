"""The metrics, in NumPy alone and with clip weights, so that one call scores many bootstrap resamples."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from raysearch.corpus.task import Outputs, Targets, Task
from raysearch.errors import RaysearchError, suggest

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_CLASSIFICATION = ("accuracy", "uar", "f1", "auc", "recall")
_CORRELATIONS = ("spearman", "pearson", "ccc")
_ERRORS = ("mae", "rmse")
_LARGEST = float(np.finfo(np.float32).max)


def metric_names(task: Task) -> tuple[str, ...]:
    return _CORRELATIONS + _ERRORS if task.is_regression else _CLASSIFICATION


def default_metric(task: Task) -> str:
    return "spearman" if task.is_regression else "uar"


def ranking_metric(metric: str, task: Task) -> str:
    """What choices are made by. One class's recall is perfect for a model that always says yes, so both count."""
    return "uar" if metric == "recall" and task.positive is not None else metric


def check_metric(name: str, task: Task) -> None:
    names = metric_names(task)
    if name in names:
        return
    if name in _CLASSIFICATION + _CORRELATIONS + _ERRORS:
        raise RaysearchError(f"The metric '{name}' does not suit a {task.kind} task. Choose from: {', '.join(names)}.")
    raise RaysearchError(f"Unknown metric '{name}'. {suggest(name, names)}")


def is_correlation(metric: str) -> bool:
    return metric in _CORRELATIONS


def is_defined(metric: str, task: Task, targets: Targets) -> bool:
    """Whether these labels allow the metric. Where they do not, `measure` gives a neutral value, for ranking only."""
    if metric == "recall" and task.positive is not None:
        return task.classes.index(task.positive) in targets
    return bool(targets.min() < targets.max()) or not (metric == "auc" or is_correlation(metric))


def sign(metric: str) -> int:
    """+1 where higher is better, -1 where lower is."""
    return -1 if metric in _ERRORS else 1


def probabilities(outputs: Outputs) -> Floats:
    """[clips, classes]: the softmax of logits."""
    logits = np.clip(np.asarray(outputs, dtype=np.float64), -_LARGEST, _LARGEST)
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def measure(metric: str, task: Task, targets: Targets, outputs: Outputs) -> float:
    """The metric over the labelled clips and the classes among them. Always finite.

    Outputs that are not numbers get the worst score; a score that the clips leave undefined is 0, or 0.5 for AUC.
    """
    labelled = ~np.isnan(targets)
    if not labelled.all():
        targets, outputs = targets[labelled], outputs[labelled]
    if not len(targets) or (not np.isfinite(outputs).all() if task.is_regression else np.isnan(outputs).any()):
        return _LARGEST if metric in _ERRORS else -1.0 if metric in _CORRELATIONS else 0.0
    value = float(measure_weighted(metric, task, targets, outputs, np.ones((1, len(targets))))[0])
    return value if np.isfinite(value) else 0.5 if metric == "auc" else 0.0


def measure_all(task: Task, targets: Targets, outputs: Outputs) -> dict[str, float]:
    return {metric: measure(metric, task, targets, outputs) for metric in metric_names(task)}


def scorer(metric: str, task: Task) -> Callable[[Targets, Outputs], float]:
    """A picklable function of targets and outputs, signed so that higher is better."""
    check_metric(metric, task)
    return partial(_signed, metric, task)


def measure_weighted(metric: str, task: Task, targets: Targets, outputs: Outputs, weights: Floats) -> Floats:
    """[resamples]: the metric with each clip counted `weights` [resamples, clips] times; NaN where undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if task.is_regression:
            return _of_values(metric, targets, np.asarray(outputs, dtype=np.float64).reshape(-1), weights)
        return _of_classes(metric, task, targets.astype(np.intp), outputs, weights)


def totals(bins: Indices, weights: Floats, size: int) -> Floats:
    """[resamples, size]: the weight that falls in each bin, for bins [clips] or [resamples, clips]."""
    rows = len(weights)
    flat = bins + size * np.arange(rows)[:, None]
    return np.asarray(np.bincount(flat.ravel(), weights.ravel(), rows * size), dtype=np.float64).reshape(rows, size)


def _signed(metric: str, task: Task, targets: Targets, outputs: Outputs) -> float:
    return sign(metric) * measure(metric, task, targets, outputs)


def _of_classes(metric: str, task: Task, truth: Indices, outputs: Outputs, weights: Floats) -> Floats:
    if metric == "auc":
        return _one_against_one_auc(truth, probabilities(outputs), weights)
    predicted = outputs.argmax(axis=1)
    right = predicted == truth
    if metric == "accuracy":
        return weights @ right / weights.sum(axis=1)
    support = totals(truth, weights, task.outputs)
    hits = totals(truth, weights * right, task.outputs)
    if metric == "recall" and task.positive is not None and task.outputs == 2:
        positive = task.classes.index(task.positive)
        return hits[:, positive] / support[:, positive]
    by_class = 2 * hits / (support + totals(predicted, weights, task.outputs)) if metric == "f1" else hits / support
    present = support > 0
    return by_class.sum(axis=1, where=present) / present.sum(axis=1)


def _one_against_one_auc(truth: Indices, scores: Floats, weights: Floats) -> Floats:
    """Hand and Till's mean over pairs of classes. With each class weighing 1, one ranking a class covers its pairs."""
    support = totals(truth, weights, scores.shape[1])
    balanced = weights / np.where(support > 0, support, 1)[:, truth]
    wins = np.zeros(len(weights))
    for label in np.flatnonzero(support.any(axis=0)):
        own = truth == label
        wins += np.vecdot(balanced[:, own], _ranks(scores[:, label], balanced, own))
    present = (support > 0).sum(axis=1)
    # Against itself, a class wins exactly half the time.
    return np.where(present > 1, (wins - present / 2) / (present * (present - 1)), np.nan)


def _ranks(values: Floats, weights: Floats, wanted: NDArray[np.bool_] | slice = slice(None)) -> Floats:
    """[resamples, wanted clips]: the weight below each value, with half of the weight that ties with it."""
    order = values.argsort()
    ordered = values[order]
    below = np.zeros((len(weights), len(values) + 1))
    np.cumsum(weights[:, order], axis=1, out=below[:, 1:])
    first, last = (ordered.searchsorted(values[wanted], side) for side in ("left", "right"))
    return (below[:, first] + below[:, last]) / 2


def _of_values(metric: str, truth: Floats, predicted: Floats, weights: Floats) -> Floats:
    total = weights.sum(axis=1)
    if metric == "mae":
        return weights @ np.abs(truth - predicted) / total
    if metric == "rmse":
        return np.sqrt(weights @ (truth - predicted) ** 2 / total)
    if metric == "spearman":
        truth, predicted = _ranks(truth, weights), _ranks(predicted, weights)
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
