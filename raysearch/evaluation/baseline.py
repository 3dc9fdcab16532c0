"""What guessing scores without hearing the audio."""

from raysearch.tasks import Outputs, Targets, Task
from raysearch.tasks.classes import ONE_SIDED


def guess(metric: str, task: Task, targets: Targets) -> tuple[str, Outputs]:
    """The best constant prediction for labelled targets, and the metric to measure it by.

    Random guessing scores 1 / classes in F1 and recall, which is a constant's UAR rather than its F1 or recall.
    """
    return "uar" if metric in ("f1", *ONE_SIDED) else metric, task.guess(metric, targets)


def baseline_name(metric: str) -> str:
    return {"accuracy": "the majority class", "mae": "the median", "rmse": "the mean"}.get(metric, "guessing")
