"""What guessing scores without hearing the audio."""

import numpy as np

from raysearch.corpus.task import Outputs, Targets, Task


def guess(metric: str, task: Task, targets: Targets) -> tuple[str, Outputs]:
    """The best constant prediction for labelled targets, and the metric to measure it by.

    Random guessing scores 1 / classes in F1 and recall, which is a constant's UAR rather than its F1 or recall.
    """
    outputs = np.zeros((len(targets), task.outputs), dtype=np.float32)
    if task.is_regression:
        outputs[:] = np.median(targets) if metric == "mae" else targets.mean()
    else:
        outputs[:, np.bincount(targets.astype(np.intp)).argmax()] = 1
    return "uar" if metric in ("f1", "recall") else metric, outputs


def baseline_name(metric: str) -> str:
    return {"accuracy": "the majority class", "mae": "the median", "rmse": "the mean"}.get(metric, "guessing")
