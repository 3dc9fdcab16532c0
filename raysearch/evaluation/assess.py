"""From one set of predictions to everything that is said about it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from raysearch.errors import RaysearchError
from raysearch.evaluation.baseline import guess
from raysearch.evaluation.bootstrap import Bootstrap, Groups
from raysearch.evaluation.curves import curves
from raysearch.evaluation.least_width import least_interval
from raysearch.evaluation.metrics import judged_by, measure, measure_all, measure_weighted
from raysearch.evaluation.scores import Scores
from raysearch.tasks import Outputs, Targets, Task, labelled, named_parts
from raysearch.tasks.classes import probabilities


def assess(
    task: Task,
    targets: Targets,
    outputs: Outputs,
    groups: Groups,
    columns: Mapping[str, Sequence[str]],
    seed: int,
    ruled: Outputs | None = None,
    with_intervals: bool = True,
) -> Scores:
    """Scores the labelled clips. `groups` holds each clip's speaker, and `columns` what to break the scores down by."""
    bootstrap, ruled = Bootstrap(targets, groups, seed), outputs if ruled is None else ruled
    if not len(bootstrap.targets):
        raise RaysearchError("None of these clips has a label, so they cannot be scored.")
    breakdowns = {name: _break_down(task, targets, outputs, ruled, cells) for name, cells in columns.items()}
    of_parts = {
        part.name: assess(
            single, part.targets(targets), outputs[:, part.outputs], groups, {}, seed, None, with_intervals
        )
        for part, single in named_parts(task)
        if labelled(part.targets(targets)).any()
    }
    targets, outputs, ruled = bootstrap.targets, bootstrap.select(outputs), bootstrap.select(ruled)
    values = measure_all(task, targets, outputs, ruled)
    undefined = [metric for metric in values if not task.allows(metric, targets)]
    scores = Scores(clips=len(targets), values=values, undefined=undefined, breakdowns=breakdowns, targets=of_parts)

    for metric in values:
        measured_by, constant = guess(metric, task, targets)
        scores.baseline[metric] = measure(measured_by, task, targets, constant)
    if with_intervals:
        _add_intervals(scores, task, bootstrap, outputs, ruled)
    if task.classes:
        _add_classes(scores, task.classes, targets, ruled)
    if with_intervals and task.positive is not None and "auc" not in undefined:
        positive = task.classes.index(task.positive)
        scores.curves = curves(targets == positive, probabilities(outputs)[:, positive])
    return scores


def _add_intervals(scores: Scores, task: Task, bootstrap: Bootstrap, outputs: Outputs, ruled: Outputs) -> None:
    judged = {metric: judged_by(metric, outputs, ruled) for metric in scores.values if metric not in scores.undefined}
    resampled = bootstrap.resample(
        lambda weights: np.reshape(
            [measure_weighted(metric, task, bootstrap.targets, own, weights) for metric, own in judged.items()],
            (-1, len(weights)),
        )
    )
    for metric, row in zip(judged, resampled, strict=True):
        value = scores.values[metric]
        ends = [value, *(bootstrap.interval(row) or ()), *least_interval(metric, task, value, bootstrap)]
        scores.intervals[metric] = (min(ends), max(ends))


def _add_classes(scores: Scores, classes: Sequence[str], targets: Targets, ruled: Outputs) -> None:
    confusion = np.zeros((len(classes), len(classes)), dtype=np.int64)
    np.add.at(confusion, (targets.astype(np.intp), ruled.argmax(axis=1)), 1)
    scores.confusion = confusion.tolist()
    counts = zip(classes, confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0), strict=True)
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


def _break_down(
    task: Task, targets: Targets, outputs: Outputs, ruled: Outputs, cells: Sequence[str]
) -> dict[str, dict[str, int | float | None]]:
    clips_of = defaultdict(list)
    for clip in np.flatnonzero(labelled(targets)).tolist():
        clips_of[str(cells[clip])].append(clip)
    return {cell: _of_group(task, targets[at], outputs[at], ruled[at]) for cell, at in sorted(clips_of.items())}


def _of_group(task: Task, targets: Targets, outputs: Outputs, ruled: Outputs) -> dict[str, int | float | None]:
    values = measure_all(task, targets, outputs, ruled)
    return {
        "clips": len(targets),
        **{f"clips({name})": int((targets == at).sum()) for at, name in enumerate(task.classes)},
        **{metric: value if task.allows(metric, targets) else None for metric, value in values.items()},
    }
