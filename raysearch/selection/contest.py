"""Every candidate of one set of folds, and the one ranking of them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from raysearch.corpus.task import Outputs
from raysearch.selection.candidates import Candidate, Row
from raysearch.selection.folds import Folds
from raysearch.selection.fusion import best_early, fuse_late
from raysearch.selection.race import FINALISTS, Race


class Contest:
    def __init__(self, folds: Folds) -> None:
        self.folds = folds
        self.trials: dict[str, Candidate] = {}
        self.early_fusions: dict[str, Candidate] = {}
        self._by_space: dict[str, dict[str, Candidate]] = {}
        self._races: dict[str, Race] = {}

    def enter(self, space: str, name: str, outputs: Outputs) -> None:
        """A trial's outputs for every fold that it has run so far."""
        self.trials[name] = self._by_space.setdefault(space, {})[name] = Candidate(name, self.folds, outputs)
        self._races.pop(space, None)

    def enter_early_fusion(self, name: str, members: Iterable[str], outputs: Outputs) -> None:
        self.early_fusions[name] = Candidate(name, self.folds, outputs, tuple(members))

    @property
    def races(self) -> dict[str, Race]:
        for space in self._by_space.keys() - self._races.keys():
            self._races[space] = Race(space, self.folds, list(self._by_space[space].values()))
        return {space: self._races[space] for space in sorted(self._races)}

    @property
    def reference(self) -> Row:
        """The best space among those that have run the most folds. The others are measured against it."""
        return max((race.row for race in self.races.values()), key=lambda row: (len(row.outputs), row.score))

    def standing(self, outputs: Outputs) -> float:
        """The share of the reference's lead over guessing that these outputs have, on the same clips."""
        own, theirs = self.folds.score(outputs), self.folds.score(self.reference.outputs[: len(outputs)])
        lead = theirs - self.folds.guessing(self.folds.depth(outputs))
        return 1 + (own - theirs) / max(abs(lead), 1e-9)

    def space_rows(self) -> list[Row]:
        """Best first."""
        return in_order([self._on_the_common_scale(race.row) for race in self.races.values()])

    def ranking(self) -> list[Row]:
        """The leaderboard: a row for each space, the best early fusion and the late fusion. The winner is first."""
        races, reference = list(self.races.values()), self.reference
        if len(reference.outputs) < len(self.folds.clips):
            return self.space_rows()
        early = best_early(self.folds, list(self.early_fusions.values()), races, reference)
        return in_order([*self.space_rows(), *filter(None, [early, fuse_late(self.folds, races, reference)])])

    def runners_up(self) -> list[Row]:
        """A row for each space's other finalists, marked down by the luck that its best trial had."""
        return [
            self._on_the_common_scale(
                Row(
                    race.space, "space", {other: 1.0}, other.outputs, other.score - race.row.best.score + race.row.score
                )
            )
            for race in self.races.values()
            for other in race.finalists[1:]
        ]

    def in_the_running(self) -> set[str]:
        """The trials that may yet lead their space, whose weights are therefore worth keeping."""
        races = self.races.values()
        return {c.name for race in races for depth in race.depths for c in race.best_at(depth)[:FINALISTS]}

    def score_to_beat(self, space: str, depth: int) -> float:
        """What a new trial of this depth needs to be in the running."""
        leaders = self.races[space].best_at(depth) if space in self._by_space else []
        return float(leaders[FINALISTS - 1].scores(depth)[-1]) if len(leaders) >= FINALISTS else -np.inf

    def _on_the_common_scale(self, row: Row) -> Row:
        reference, depth = self.reference, self.folds.depth(row.outputs)
        if len(row.outputs) == len(reference.outputs):
            return row
        same_clips = self.folds.score(reference.outputs[: len(row.outputs)])
        return replace(row, score=carried_over(row.score, self.folds.guessing(depth), same_clips, reference.score))


def carried_over(own: float, guessing: float, reference_here: float, reference_overall: float) -> float:
    """A score on some folds as an estimate for all of them, given how much easier those were for the reference.

    The nearer a score is to guessing, the less an easy fold can have helped it.
    """
    lead = reference_here - guessing
    share = float(np.clip((own - guessing) / lead, 0, 1)) if lead * (reference_overall - guessing) > 0 else 1.0
    return own + share * (reference_overall - reference_here)


def in_order(rows: Sequence[Row]) -> list[Row]:
    """The first row of each name, best first. A tie goes to the earlier, so a fusion must beat its members.

    Where robustness was measured it counts for half, and a row that lacks it comes last.
    """

    def place(row: Row) -> tuple[bool, float]:
        return (True, -row.score) if row.robust_score is None else (False, -(row.score + row.robust_score) / 2)

    best: dict[str, Row] = {}
    for row in sorted(rows, key=place):
        best.setdefault(row.name, row)
    return list(best.values())
