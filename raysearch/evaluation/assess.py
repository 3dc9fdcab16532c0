"""From one set of predictions to everything that is said about it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from raysearch.corpus.task import Outputs, Targets, Task
from raysearch.errors import RaysearchError
from raysearch.evaluation.baseline import guess
from raysearch.evaluation.bootstrap import Bootstrap, Groups
from raysearch.evaluation.least_width import least_interval
from raysearch.evaluation.metrics import is_defined, measure, measure_all, measure_weighted
from raysearch.evaluation.scores import Scores


def assess(
    task: Task, targets: Targets, outputs: Outputs, groups: Groups, columns: Mapping[str, Sequence[str]], seed: int
) -> Scores:
    """Scores the labelled clips. `groups` holds each clip's speaker, and `columns` what to break the scores down by."""
    bootstrap = Bootstrap(targets, groups, seed)
    if not len(bootstrap.targets):
        raise RaysearchError("None of these clips has a label, so they cannot be scored.")
    breakdowns = {name: _break_down(task, targets, outputs, cells) for name, cells in columns.items()}
    targets, outputs = bootstrap.targets, bootstrap.select(outputs)
    values = measure_all(task, targets, outputs)
    undefined = [metric for metric in values if not is_defined(metric, task, targets)]
    scores = Scores(clips=len(targets), values=values, undefined=undefined, breakdowns=breakdowns)

    resampled = bootstrap.resample(
        lambda weights: np.stack([measure_weighted(metric, task, targets, outputs, weights) for metric in values])
    )
    for (metric, value), row in zip(values.items(), resampled, strict=True):
        if metric not in undefined:
            ends = [value, *(bootstrap.interval(row) or ()), *least_interval(metric, task, value, bootstrap)]
            scores.intervals[metric] = (min(ends), max(ends))
        measured_by, constant = guess(metric, task, targets)
        scores.baseline[metric] = measure(measured_by, task, targets, constant)

    if not task.is_regression:
        confusion = np.zeros((task.outputs, task.outputs), dtype=np.int64)
        np.add.at(confusion, (targets.astype(np.intp), outputs.argmax(axis=1)), 1)
        scores.confusion = confusion.tolist()
        counts = zip(task.classes, confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0), strict=True)
        scores.per_class = {
            name: {
                "clips": int(clips),
                "recall": float(hits / clips),
                "precision": float(hits / max(predicted, 1)),
                "f1": float(2 * hits / (clips + predicted)),
            }
            for name, hits, clips, predicted in counts
            if clips
        }
    return scores


def _break_down(
    task: Task, targets: Targets, outputs: Outputs, cells: Sequence[str]
) -> dict[str, dict[str, int | float | None]]:
    clips_of = defaultdict(list)
    for clip in np.flatnonzero(~np.isnan(targets)).tolist():
        clips_of[str(cells[clip])].append(clip)
    return {cell: _of_group(task, targets[clips], outputs[clips]) for cell, clips in sorted(clips_of.items())}


def _of_group(task: Task, targets: Targets, outputs: Outputs) -> dict[str, int | float | None]:
    values = measure_all(task, targets, outputs)
    return {
        "clips": len(targets),
        **{f"clips({name})": int((targets == at).sum()) for at, name in enumerate(task.classes)},
        **{metric: value if is_defined(metric, task, targets) else None for metric, value in values.items()},
    }
