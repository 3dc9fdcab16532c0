"""Whether a model beats another, or chance, by more than the choice of speakers explains."""

from collections.abc import Sequence

import numpy as np

from raysearch.evaluation.baseline import baseline_name, guess
from raysearch.evaluation.bootstrap import FEW_GROUPS, Bootstrap, Groups
from raysearch.evaluation.metrics import measure, measure_weighted, sign
from raysearch.tasks import Floats, Outputs, Targets, Task

_SHUFFLES = 499
_SHUFFLE_P = 0.01


def verdicts(
    metric: str,
    task: Task,
    targets: Targets,
    groups: Groups,
    ranked: Sequence[tuple[str, Outputs]],
    split_name: str,
    seed: int,
) -> list[str]:
    """Sentences on the winner, which comes first in `ranked`: against chance, then against the runner-up."""
    bootstrap = Bootstrap(targets, groups, seed)
    if not len(bootstrap.targets):
        return [f"The {split_name} clips have no labels, so the winner cannot be judged on them."]
    if not task.allows("auc" if task.classes else task.default_metric, bootstrap.targets):
        return [f"Every {split_name} clip has the same label, so the winner cannot be judged on them."]
    leaders = [(name, bootstrap.select(outputs)) for name, outputs in ranked[:2]]
    sentences = [_against_chance(bootstrap, metric, task, *leaders[0], split_name)]
    if len(leaders) > 1:
        sentences.append(_against_runner_up(bootstrap, metric, task, leaders, split_name))
    if bootstrap.group_count < min(FEW_GROUPS, len(bootstrap.targets)):
        speakers = "one speaker" if bootstrap.group_count == 1 else f"{bootstrap.group_count} speakers"
        sentences.append(f"The {split_name} clips come from only {speakers}: new speakers may score quite differently.")
    return sentences


def _against_chance(bootstrap: Bootstrap, metric: str, task: Task, name: str, outputs: Outputs, split: str) -> str:
    targets = bootstrap.targets
    measured_by, constant = guess(metric, task, targets)
    score, baseline = measure(metric, task, targets, outputs), measure(measured_by, task, targets, constant)
    figures = f"{metric} {score:.3f}, against {baseline:.3f} for {baseline_name(metric)}"
    # Recall is perfect for a model that always says yes, so a metric that no constant can game must agree.
    fair = task.default_metric
    beats_guessing = all(
        _is_clear(bootstrap, _leads(bootstrap, task, (each, outputs), guess(each, task, targets)))
        for each in {metric, fair}
    )
    if beats_guessing and _beats_shuffled_labels(bootstrap, fair, task, outputs):
        return f"On {split}, {name} is better than chance: {figures}."
    if sign(metric) * (score - baseline) > 0:
        figures += ", a gap that luck or a bias towards one answer can explain"
    return f"On {split}, {name} is no better than chance: {figures}."


def _against_runner_up(
    bootstrap: Bootstrap, metric: str, task: Task, leaders: Sequence[tuple[str, Outputs]], split: str
) -> str:
    (winner, first), (runner_up, second) = leaders
    leads = _leads(bootstrap, task, (metric, first), (metric, second))
    ours, theirs = (measure(metric, task, bootstrap.targets, outputs) for outputs in (first, second))
    figures = f"{metric} {ours:.3f} against {theirs:.3f}"
    if _is_clear(bootstrap, leads):
        return f"On {split}, {winner} is clearly ahead of the runner-up, {runner_up}: {figures}."
    if _is_clear(bootstrap, -leads):
        return f"On {split}, {winner} is clearly behind the runner-up, {runner_up}: {figures}."
    return f"On {split}, {winner} is not distinguishable from the runner-up, {runner_up}: {figures}."


def _leads(bootstrap: Bootstrap, task: Task, a: tuple[str, Outputs], b: tuple[str, Outputs]) -> Floats:
    """[resamples]: by how much a is better than b, each being a metric and the outputs to measure by it."""

    def lead(weights: Floats) -> Floats:
        ours, theirs = (measure_weighted(name, task, bootstrap.targets, outputs, weights) for name, outputs in (a, b))
        return sign(a[0]) * np.where(np.isclose(ours, theirs, rtol=1e-9, atol=0), 0.0, ours - theirs)

    return bootstrap.resample(lead)


def _is_clear(bootstrap: Bootstrap, leads: Floats) -> bool:
    interval = bootstrap.interval(leads)
    return interval is not None and interval[0] > 0


def _beats_shuffled_labels(bootstrap: Bootstrap, metric: str, task: Task, outputs: Outputs) -> bool:
    """A permutation test. Resampling cannot see that a handful of right answers may be luck."""
    labels, owners = bootstrap.targets, np.arange(len(bootstrap.targets))
    by_group = np.empty((bootstrap.group_count, *labels.shape[1:]))
    by_group[bootstrap.groups] = labels
    if np.array_equal(by_group[bootstrap.groups], labels, equal_nan=True):
        # Such as a diagnosis: a speaker's clips are then one piece of evidence between them.
        labels, owners = by_group, bootstrap.groups
    random = np.random.default_rng(bootstrap.seed)
    score = measure(metric, task, bootstrap.targets, outputs)
    as_good = sum(measure(metric, task, random.permutation(labels)[owners], outputs) >= score for _ in range(_SHUFFLES))
    return (as_good + 1) / (_SHUFFLES + 1) <= _SHUFFLE_P
