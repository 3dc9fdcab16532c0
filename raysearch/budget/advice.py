"""What a search gained, and what more budget would buy, in sentences."""

import math
from collections.abc import Mapping

from raysearch.budget.admission import Admission
from raysearch.budget.spends import OuterFold
from raysearch.evaluation.metrics import sign
from raysearch.selection.candidates import Row
from raysearch.selection.contest import Contest

_LEAST_GAIN = 0.01
"""Of the winner's lead over guessing. Less is not worth more budget."""
_FEW_TRIALS = 8


def gains(outer: OuterFold, winner: Row) -> list[str]:
    contest, folds = outer.contest, outer.contest.folds
    in_order = sorted(contest.trials, key=lambda trial: outer.records[trial].started_at)
    if len(in_order) < 2:
        return []

    def shown(score: float) -> str:
        return f"{sign(folds.metric) * score:.3f}"

    space = contest.space_rows()[0].name
    first = next(contest.trials[trial] for trial in in_order if outer.records[trial].space == space)
    shared = min(len(first.outputs), len(winner.outputs))
    before, after = (folds.score(outputs[:shared]) for outputs in (first.outputs, winner.outputs))
    where = "" if shared == len(winner.outputs) else ", on the clips that both have run"
    change = f"gained {after - before:.3f}" if round(after - before, 3) > 0 else "gained nothing"
    sentences = [f"The search {change} over the first {space} trial: dev {shown(before)}, now {shown(after)}{where}."]
    if len(in_order) < _FEW_TRIALS:
        return sentences
    halfway = Contest(folds)
    for trial in in_order[: len(in_order) // 2]:
        candidate = contest.trials[trial]
        halfway.enter(outer.records[trial].space, trial, candidate.raw_outputs, candidate.raw_perturbed)
    # Early fusions are made only at the end, so they are left out of both sides.
    earlier, later = halfway.ranking()[0], next(row for row in contest.ranking() if row.kind != "early_fusion")
    shared = min(len(earlier.outputs), len(later.outputs))
    gain = folds.score(later.outputs[:shared]) - folds.score(earlier.outputs[:shared])
    half = f"the second half of its {len(in_order)} trials"
    if gain > _LEAST_GAIN * abs(later.score - folds.guessing(folds.depth(later.outputs))):
        return [*sentences, f"It was still improving: {half} gained {gain:.3f}, so more of them may pay."]
    return [*sentences, f"It had levelled off: {half} gained {f'{gain:.3f}' if round(gain, 3) > 0 else 'nothing'}."]


def what_more_would_buy(admission: Admission, upgrades: Mapping[str, float]) -> list[str]:
    """`upgrades` holds the budget that each needs."""
    main, budget_s = admission.outer_folds[0], admission.budget_s
    if budget_s is None:
        return []
    extras = {f"the next rung of {space}'s ladder": more_s for space, more_s in admission.more_to_climb().items()}
    extras |= {what: needed_s - budget_s for what, needed_s in upgrades.items()}
    sentences = [_offer(what, extra_s, budget_s) for what, extra_s in extras.items()]
    left_out = [
        space
        for space, study in main.studies.items()
        if space not in main.contest.races and not any(record.error for record in study.records)
    ]
    if left_out:
        extra_s = max(admission.more_for(space) for space in left_out)
        sentences.append(f"There was no time for {', '.join(left_out)}. {_offer('that', extra_s, budget_s)}")
    return sentences


def _offer(what: str, extra_s: float, budget_s: float) -> str:
    # A little to spare, since this machine will not time itself quite the same again.
    minutes = math.ceil(1.1 * (budget_s + max(extra_s, 0)) / 60)
    more = max(round(minutes - budget_s / 60), 1)
    return f"About {more}m more would admit {what}: run the same command with --budget {minutes}m."
