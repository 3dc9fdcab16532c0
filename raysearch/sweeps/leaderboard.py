"""From a contest's rows to the records of the leaderboard. Nothing here touches the test clips."""

from collections.abc import Callable, Sequence

from scipy.special import expit

from raysearch.evaluation.baseline import guess
from raysearch.evaluation.metrics import measure, measure_all, sign
from raysearch.evaluation.scores import Scores
from raysearch.models.decisions import Decisions
from raysearch.records import ModelResult
from raysearch.selection.candidates import Row
from raysearch.selection.contest import Contest, carried_over
from raysearch.selection.rules import held_out_decisions, rule_for
from raysearch.sweeps.evidence import Evidence


def leaderboard(
    evidence: Evidence, rows: Sequence[Row], assess: Callable[[Decisions, bool], Scores] | None = None
) -> list[ModelResult]:
    """Without `assess` it is quick: dev has its values and no more, and no space has its importances."""
    outer, folds, results = evidence.outer, evidence.outer.contest.folds, []
    for row in rows:
        decisions, depth = held_out_decisions(folds, row.outputs), folds.depth(row.outputs)
        dev = assess(decisions, row is rows[0]) if assess else Scores(clips=len(row.outputs), values={})
        is_estimate = len(row.outputs) < len(outer.contest.reference.outputs)
        dev.values = _values(outer.contest, decisions, is_estimate)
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
        result.member_configs = {member: outer.records[member].config for member in result.members}
        if folds.min_sensitivity:
            result.threshold = float(expit(rule_for(folds, row.outputs).unit_threshold))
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


def _values(contest: Contest, decisions: Decisions, is_estimate: bool) -> dict[str, float]:
    folds, task, count = contest.folds, contest.folds.task, len(decisions.clips)
    every = folds.targets[folds.units(len(contest.reference.outputs)).firsts]
    targets = every[:count]
    values = measure_all(task, targets, decisions.outputs, decisions.ruled)
    if is_estimate:
        reference = held_out_decisions(folds, contest.reference.outputs)
        here = measure_all(task, targets, reference.outputs[:count], reference.ruled[:count])
        overall = measure_all(task, every, reference.outputs, reference.ruled)
        for metric, own in values.items():
            measured_by, constant = guess(metric, task, targets)
            estimate = carried_over(own, measure(measured_by, task, targets, constant), here[metric], overall[metric])
            values[metric] = min(estimate, 1.0) if sign(metric) > 0 else max(estimate, 0.0)
    return values
