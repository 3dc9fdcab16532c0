"""How a leaderboard row's outputs become decisions, as its held-out predictions suggest."""

from dataclasses import replace

import numpy as np

from raysearch.models.decisions import Decisions, Rule, at_threshold, threshold_for
from raysearch.selection.folds import Folds
from raysearch.tasks import Outputs


def rule_for(folds: Folds, outputs: Outputs) -> Rule:
    task, units, rule = folds.task, folds.units(len(outputs)), Rule(folds.score_by)
    targets, pooled = folds.pooled(outputs)
    if folds.score_by:
        (line,) = task.calibrations(folds.metric, targets, pooled, np.ones((1, len(units.firsts)), bool))
        rule = replace(rule, pooled=line)
    if folds.min_sensitivity is None:
        return rule
    return replace(
        rule,
        clip_threshold=threshold_for(folds.min_sensitivity, task, folds.targets[: len(outputs)], outputs),
        unit_threshold=threshold_for(folds.min_sensitivity, task, targets, rule.pooled(pooled)),
    )


def held_out_decisions(folds: Folds, outputs: Outputs) -> Decisions:
    """Each block is decided at the threshold that the others chose."""
    units, clips = folds.units(len(outputs)), folds.clips[: len(outputs)]
    decisions = rule_for(folds, outputs)(folds.task, outputs, clips, units)
    if folds.min_sensitivity is None:
        return decisions
    targets, ruled = folds.targets[units.firsts], decisions.ruled.copy()
    for others in folds.without_each_block[:-1, units.firsts] > 0:
        threshold = threshold_for(folds.min_sensitivity, folds.task, targets[others], decisions.outputs[others])
        ruled[~others] = at_threshold(folds.task, decisions.outputs[~others], threshold)
    return replace(decisions, ruled=ruled)
