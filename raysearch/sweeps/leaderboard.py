"""From a contest's rows to the records of the leaderboard. Nothing here touches the test clips."""

from collections.abc import Callable, Sequence

from raysearch.corpus.corpus import Indices
from raysearch.corpus.task import Outputs
from raysearch.evaluation.baseline import guess
from raysearch.evaluation.metrics import measure, measure_all, sign
from raysearch.evaluation.scores import Scores
from raysearch.records import ModelResult
from raysearch.selection.candidates import Row
from raysearch.selection.contest import Contest, carried_over
from raysearch.sweeps.evidence import Evidence


def leaderboard(
    evidence: Evidence, rows: Sequence[Row], assess: Callable[[Indices, Outputs], Scores] | None = None
) -> list[ModelResult]:
    """Without `assess` it is quick: dev has its values and no more, and no space has its importances."""
    outer, folds, results = evidence.outer, evidence.outer.contest.folds, []
    for row in rows:
        clips, depth = folds.clips[: len(row.outputs)], folds.depth(row.outputs)
        dev = assess(clips, row.outputs) if assess else Scores(clips=len(clips), values={})
        is_estimate = len(row.outputs) < len(outer.contest.reference.outputs)
        dev.values = _values(outer.contest, row, is_estimate)
        dev.intervals = {} if is_estimate else dev.intervals
        result = ModelResult(
            name=row.name,
            kind=row.kind,
            held_out="dev" if len(folds) == 1 else "folds" if depth == len(folds) else f"{depth} of {len(folds)} folds",
            is_estimate=is_estimate,
            dev=dev,
            adapts_to_speaker=row.adaptation is not None,
            dev_robust=None if row.robust_score is None else sign(folds.metric) * row.robust_score,
        )
        if row.kind == "space":
            trial, study = outer.records[row.best.name], outer.studies[row.name]
            result.config, result.chosen, result.trial = trial.config, trial.chosen, trial.number
            result.trials, result.importances = len(study.records), study.importances() if assess else {}
        elif row.kind == "early_fusion":
            result.members, result.chosen = dict.fromkeys(row.best.members, 1.0), evidence.fusion_choices[row.name]
        else:
            result.members = {member.name: weight for member, weight in row.members.items()}
        results.append(result)
    return results


def best_trials(evidence: Evidence) -> list[ModelResult]:
    """Each space's best trial with its own score on dev, as a plain tuner reports it."""
    folds = evidence.outer.contest.folds
    rows = [
        ModelResult(
            name=space,
            kind="space",
            config=best.config,
            chosen=best.chosen,
            trials=len(study.records),
            trial=best.number,
            held_out="search",
            dev=Scores(clips=len(folds.clips), values={folds.metric: best.score or 0.0}),
        )
        for space, study in evidence.outer.studies.items()
        for best in study.best[:1]
    ]
    return sorted(rows, key=lambda row: -sign(folds.metric) * row.dev.values[folds.metric])


def _values(contest: Contest, row: Row, is_estimate: bool) -> dict[str, float]:
    task, reference = contest.folds.task, contest.reference.outputs
    targets = contest.folds.targets[: len(row.outputs)]
    values = measure_all(task, targets, row.outputs)
    if is_estimate:
        here = measure_all(task, targets, reference[: len(targets)])
        overall = measure_all(task, contest.folds.targets[: len(reference)], reference)
        for metric, own in values.items():
            measured_by, constant = guess(metric, task, targets)
            estimate = carried_over(own, measure(measured_by, task, targets, constant), here[metric], overall[metric])
            values[metric] = min(estimate, 1.0) if sign(metric) > 0 else max(estimate, 0.0)
    return values
