"""Metrics by name. A task works them out; these rules hold for every task."""

from collections.abc import Callable
from functools import partial

import numpy as np

from raysearch.errors import RaysearchError, suggest
from raysearch.tasks import Floats, Outputs, Targets, Task, labelled
from raysearch.tasks.classes import BINARY_METRICS, METRICS, ONE_SIDED
from raysearch.tasks.parted import MEAN_SCORE
from raysearch.tasks.scale import CORRELATIONS, ERRORS

_LARGEST = float(np.finfo(np.float32).max)


def ranking_metric(metric: str, task: Task) -> str:
    """What choices are made by. One class's recall is perfect for a model that always says yes, so both count."""
    return "uar" if metric in ONE_SIDED and any(part.task.positive for part in task.parts) else metric


def check_metric(name: str, task: Task) -> None:
    if name in task.metrics:
        return
    if name in (*METRICS, *BINARY_METRICS, *CORRELATIONS, *ERRORS, MEAN_SCORE):
        choices = ", ".join(task.metrics)
        raise RaysearchError(f"The metric '{name}' does not suit this {task.kind} task. Choose from: {choices}.")
    raise RaysearchError(f"Unknown metric '{name}'. {suggest(name, task.metrics)}")


def sign(metric: str) -> int:
    """+1 where higher is better, -1 where lower is."""
    return -1 if metric in ERRORS else 1


def judged_by(metric: str, outputs: Outputs, ruled: Outputs | None) -> Outputs:
    """`ruled` are the outputs moved so that the highest is the decision. AUC needs no decision."""
    return outputs if ruled is None or metric == "auc" else ruled


def measure(metric: str, task: Task, targets: Targets, outputs: Outputs) -> float:
    """The metric over the labelled clips and the classes among them. Always finite.

    Outputs that are not numbers get the worst score; a score that the clips leave undefined is 0, or 0.5 for AUC.
    """
    rows = labelled(targets)
    if not rows.all():
        targets, outputs = targets[rows], outputs[rows]
    if not len(targets) or (np.isnan(outputs) if task.classes else ~np.isfinite(outputs)).any():
        return _LARGEST if metric in ERRORS else -1.0 if metric in CORRELATIONS else 0.0
    value = float(measure_weighted(metric, task, targets, outputs, np.ones((1, len(targets))))[0])
    return value if np.isfinite(value) else 0.5 if metric == "auc" else 0.0


def measure_all(task: Task, targets: Targets, outputs: Outputs, ruled: Outputs | None = None) -> dict[str, float]:
    return {metric: measure(metric, task, targets, judged_by(metric, outputs, ruled)) for metric in task.metrics}


def scorer(metric: str, task: Task) -> Callable[[Targets, Outputs], float]:
    """A picklable function of targets and outputs, signed so that higher is better."""
    check_metric(metric, task)
    return partial(_signed, metric, task)


def measure_weighted(metric: str, task: Task, targets: Targets, outputs: Outputs, weights: Floats) -> Floats:
    """[resamples]: the metric with each clip counted `weights` [resamples, clips] times; NaN where undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return task.measure(metric, targets, outputs, weights)


def _signed(metric: str, task: Task, targets: Targets, outputs: Outputs) -> float:
    return sign(metric) * measure(metric, task, targets, outputs)
