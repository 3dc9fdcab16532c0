"""Fusions, judged as their members are: a block is scored only by members and weights chosen without it."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence

import numpy as np

from raysearch.models.calibration import Calibration
from raysearch.records import LATE_FUSION
from raysearch.selection.candidates import Candidate, Row, orders, row_of
from raysearch.selection.folds import Folds
from raysearch.selection.preference import slack
from raysearch.selection.race import FINALISTS, Race
from raysearch.tasks import Floats, Outputs, Task

ROUNDS = 20
MOST_MEMBERS = 6
"""Each one costs a final fit, and time and space at every prediction."""
_ROBUST_WEIGHTS = (0.5, 0.2)


def fuse_late(folds: Folds, races: Sequence[Race], fallback: Row, barred: Container[str] = ()) -> Row | None:
    """A weighted mean of trials that have run every fold. `fallback` scores a block for which none is on offer."""
    finished = [sum(c.depth == len(folds) for c in race.candidates) for race in races]

    def chosen(block: int, robust_weight: float) -> dict[Candidate, float]:
        leaders = [race.best_at(len(folds)) if block < 0 else race.best_without(block) for race in races]
        firsts = [candidate for of_race, count in zip(leaders, finished, strict=True) for candidate in of_race[:count]]
        offered = [c for c in firsts if c.depth == len(folds) and c.name not in barred]
        return _members(folds, offered, block, robust_weight)

    # Perturbed clips count for as much as the clean score allows.
    robust_weight, members = 0.0, chosen(-1, 0.0)
    least = folds.score(_mean(folds, members, -1)) - slack(folds, is_lucky=True) if members else 0.0
    for weight in _ROBUST_WEIGHTS:
        if (sturdier := chosen(-1, weight)) and folds.score(_mean(folds, sturdier, -1)) >= least:
            robust_weight, members = weight, sturdier
            break
    if len(members) < 2:
        return None
    outputs, perturbed = fallback.outputs.copy(), _mean(folds, members, -1, perturbed=bool(robust_weight))
    for at, block in enumerate(folds.blocks):
        if others := chosen(at, robust_weight):
            outputs[block.rows] = _mean(folds, others, at)[block.rows]
            if robust_weight:
                perturbed[block.rows] = _mean(folds, others, at, perturbed=True)[block.rows]
    calibration = Calibration.fit(folds.task, folds.metric, folds.targets, outputs)
    outputs, robust_score = calibration(outputs), folds.score(calibration(perturbed)) if robust_weight else None
    return Row(LATE_FUSION, "late_fusion", members, outputs, folds.score(outputs), calibration, robust_score)


def _members(folds: Folds, offered: Sequence[Candidate], block: int, robust_weight: float) -> dict[Candidate, float]:
    """With their weights, the largest first, as chosen without a block."""
    offered = [candidate for candidate in offered if not robust_weight or candidate.perturbed is not None]
    rows = folds.without_each_block[block] > 0
    if not offered or not rows.any():
        return {}
    targets, parts = (
        folds.targets[rows],
        {False: 1 - robust_weight, True: robust_weight} if robust_weight else {False: 1},
    )
    terms = [
        np.concatenate([folds.task.loss_terms(targets, c.calibrated_without(block, part)[rows]) for part in parts])
        for c in offered
    ]
    weights = np.concatenate([share * folds.task.clip_weights(folds.metric, targets) for share in parts.values()])

    def is_allowed(members: Iterable[int]) -> bool:
        return not folds.limits.excess(*(offered[at].footprint for at in members))

    shares = select_greedily(folds.task, np.stack(terms), weights, is_allowed if folds.limits else None)
    return {offered[at]: float(shares[at]) for at in np.argsort(-shares, kind="stable") if shares[at]}


def _mean(folds: Folds, members: Mapping[Candidate, float], block: int, perturbed: bool = False) -> Outputs:
    stacked = np.stack([member.calibrated_without(block, perturbed) for member in members])
    return folds.task.mean(stacked, np.array(list(members.values())))


def select_greedily(
    task: Task, terms: Outputs, weights: Floats, is_allowed: Callable[[Iterable[int]], bool] | None = None
) -> Floats:
    """[members]: each round adds, with replacement, the member that most lowers the loss (Caruana and others, 2004)."""
    counts, total = np.zeros(len(terms)), np.zeros_like(terms[0])
    for size in range(1, ROUNDS + 1):
        losses = task.loss((total + terms) / size, weights)  # With each member added.
        if np.count_nonzero(counts) == MOST_MEMBERS:
            losses[counts == 0] = np.inf
        ranked, members = np.argsort(losses, kind="stable").tolist(), np.flatnonzero(counts).tolist()
        best = next((at for at in ranked if not is_allowed or is_allowed([*members, at])), ranked[0])
        counts[best] += 1
        total += terms[best]
    return counts / ROUNDS


def early_groups(races: Sequence[Race], input_of: Callable[[str], object]) -> dict[str, tuple[str, ...]]:
    """The trials whose representations are worth joining, by the fusion's name. `races` come best first."""
    bests = [race.finalists[0].name for race in races]
    groups: dict[str, tuple[str, ...]] = {}
    for race, best in zip(races[1:], bests[1:], strict=True):
        groups["early-" + "+".join(sorted([races[0].space, race.space]))] = bests[0], best
    if len(races) > 2:
        return groups | {"early-all": tuple(bests)}
    for other in races[1].finalists[1:] if len(races) == 2 else ():
        groups[f"early-{races[0].space}+{other.name}"] = bests[0], other.name
    for race in races:
        # Such as autoencoders that clip the spectrogram at different thresholds.
        by_input = {input_of(finalist.name): finalist.name for finalist in reversed(race.finalists)}
        if len(by_input) > 1:
            groups[f"early-{race.space}"] = tuple(by_input.values())
    return groups


def best_early(folds: Folds, fusions: Sequence[Candidate], races: Sequence[Race], fallback: Row) -> Row | None:
    """`fallback` scores a block without which no fusion's members would have been finalists."""
    if not fusions:
        return None
    picks: list[Candidate | Row] = []
    for at in range(len(folds.blocks)):
        finalists = {candidate.name for race in races for candidate in race.best_without(at)[:FINALISTS]}
        offered = [fusion for fusion in fusions if finalists.issuperset(fusion.members)]
        picks.append(offered[orders(offered, len(folds))[0, at]] if offered else fallback)
    best = fusions[orders(fusions, len(folds))[0, -1]]
    return row_of(best.name, "early_fusion", best, picks)
