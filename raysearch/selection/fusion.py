"""Fusions, judged as their members are: a block is scored only by members and weights chosen without it."""

from collections.abc import Callable, Sequence

import numpy as np

from raysearch.corpus.task import Outputs, Targets, Task
from raysearch.evaluation.metrics import Floats, probabilities
from raysearch.models.calibration import Calibration, clip_weights
from raysearch.models.ensemble import combine
from raysearch.records import LATE_FUSION
from raysearch.selection.candidates import Candidate, Row
from raysearch.selection.folds import Folds
from raysearch.selection.race import FINALISTS, Race

ROUNDS = 20
MOST_MEMBERS = 6
"""Each one costs a final fit, and time and space at every prediction."""


def fuse_late(folds: Folds, races: Sequence[Race], fallback: Row) -> Row | None:
    """A weighted mean of trials that have run every fold. `fallback` scores a block for which none is on offer."""
    finished = [sum(c.depth == len(folds) for c in race.candidates) for race in races]

    def chosen(leaders: Sequence[list[Candidate]], block: int) -> dict[Candidate, float]:
        firsts = [candidate for of_race, count in zip(leaders, finished, strict=True) for candidate in of_race[:count]]
        offered, rows = [c for c in firsts if c.depth == len(folds)], folds.without_each_block[block] > 0
        if not offered or not rows.any():
            return {}
        targets = folds.targets[rows]
        terms = np.stack([loss_terms(folds.task, targets, c.calibrated_without(block)[rows]) for c in offered])
        shares = select_greedily(folds.task, terms, clip_weights(folds.task, folds.metric, targets))
        return {offered[at]: float(shares[at]) for at in np.argsort(-shares, kind="stable") if shares[at]}

    members = chosen([race.best_at(len(folds)) for race in races], -1)
    if len(members) < 2:
        return None
    outputs = fallback.outputs.copy()
    for at, block in enumerate(folds.blocks):
        if others := chosen([race.best_without(at) for race in races], at):
            stacked = np.stack([member.calibrated_without(at)[block.rows] for member in others])
            outputs[block.rows] = combine(folds.task, stacked, np.array(list(others.values())))
    calibration = Calibration.fit(folds.task, folds.metric, folds.targets, outputs)
    outputs = calibration(outputs)
    return Row(LATE_FUSION, "late_fusion", members, outputs, folds.score(outputs), calibration)


def loss_terms(task: Task, targets: Targets, outputs: Outputs) -> Outputs:
    """[clips]: each value's error, or the probability of the right class. An ensemble's is its members' mean."""
    if task.is_regression:
        return (outputs[:, 0] - targets).astype(np.float32)
    return probabilities(outputs)[np.arange(len(targets)), targets.astype(np.int64)].astype(np.float32)


def select_greedily(task: Task, terms: Outputs, weights: Floats) -> Floats:
    """[members]: each round adds, with replacement, the member that most lowers the loss (Caruana and others, 2004).

    The loss is the log loss or the squared error: accuracy moves in steps, and chasing it fits the held-out clips.
    """
    counts, total = np.zeros(len(terms)), np.zeros(terms.shape[1], np.float32)
    for size in range(1, ROUNDS + 1):
        means = (total + terms) / size  # [members, clips]: the ensemble with each member added
        losses = (np.square(means) if task.is_regression else -np.log(means + 1e-9)) @ weights.astype(np.float32)
        if np.count_nonzero(counts) == MOST_MEMBERS:
            losses[counts == 0] = np.inf
        best = int(np.argmin(losses))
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
    outputs = fallback.outputs.copy()
    for at, block in enumerate(folds.blocks):
        finalists = {candidate.name for race in races for candidate in race.best_without(at)[:FINALISTS]}
        if offered := [fusion for fusion in fusions if finalists.issuperset(fusion.members)]:
            pick = offered[int(np.argmax([fusion.scores(len(folds))[at] for fusion in offered]))]
            outputs[block.rows] = pick.outputs[block.rows]
    best = max(fusions, key=lambda fusion: fusion.score)
    return Row(best.name, "early_fusion", {best: 1.0}, outputs, folds.score(outputs))
