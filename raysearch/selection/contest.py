"""Every candidate of one set of folds, and the one ranking of them."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

import numpy as np

from raysearch.limits import Footprint
from raysearch.selection.candidates import Candidate, Row
from raysearch.selection.folds import Folds
from raysearch.selection.fusion import best_early, fuse_late
from raysearch.selection.preference import point, preferred, slack
from raysearch.selection.race import FINALISTS, Race, Rivals
from raysearch.tasks import Outputs


class Contest:
    def __init__(self, folds: Folds) -> None:
        self.folds = folds
        self.trials: dict[str, Candidate] = {}
        self.early_fusions: dict[str, Candidate] = {}
        self._by_space: dict[str, dict[str, Candidate]] = {}
        self._races: dict[str, Race] = {}
        self._beaten: set[Candidate] = set()

    def enter(
        self,
        space: str,
        name: str,
        outputs: Outputs,
        perturbed: Outputs | None = None,
        footprint: Footprint | None = None,
    ) -> None:
        """A trial's outputs for every fold that it has run so far."""
        self.trials[name] = Candidate(name, self.folds, outputs, (), perturbed, footprint or {})
        self._by_space.setdefault(space, {})[name] = self.trials[name]
        self._races.pop(space, None)

    def enter_early_fusion(
        self,
        name: str,
        members: Iterable[str],
        outputs: Outputs,
        perturbed: Outputs | None = None,
        footprint: Footprint | None = None,
    ) -> None:
        self.early_fusions[name] = Candidate(name, self.folds, outputs, tuple(members), perturbed, footprint or {})

    @property
    def races(self) -> dict[str, Race]:
        for space in self._by_space.keys() - self._races.keys():
            self._races[space] = Race(space, self.folds, list(self._by_space[space].values()), self._beaten)
            self._beaten |= self._races[space].beaten()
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
        return self.in_order([self._on_the_common_scale(race.row) for race in self.races.values()])

    def ranking(self, barred: Container[str] = ()) -> list[Row]:
        """The winner first: a row for each space, the best early fusion, and a late fusion without the `barred`."""
        races, reference = list(self.races.values()), self.reference
        if len(reference.outputs) < len(self.folds.clips):
            return self.space_rows()
        early = best_early(self.folds, list(self.early_fusions.values()), races, reference)
        late = fuse_late(self.folds, races, reference, barred)
        return self.in_order([*self.space_rows(), *filter(None, [early, late])])

    def in_the_running(self) -> set[str]:
        """The trials that may yet lead their space, whose weights are therefore worth keeping."""
        races = self.races.values()
        return {c.name for race in races for depth in race.depths for c in race.best_at(depth)[:FINALISTS]}

    def rivals(self, space: str, depth: int) -> Rivals:
        """What a new trial of this depth is up against."""
        return self.races[space].rivals(depth) if space in self._by_space else Rivals()

    def in_order(self, rows: Sequence[Row]) -> list[Row]:
        """Best first. A tie goes to the earlier, so a fusion must beat its members."""
        if not rows:
            return []
        perturbed = [np.nan if row.robust_score is None else row.robust_score for row in rows]
        order = preferred([row.score for row in rows], perturbed, slack(self.folds, is_lucky=False))
        return self._lightest_first([rows[at] for at in order])

    def _lightest_first(self, rows: list[Row]) -> list[Row]:
        """Of those that the held-out clips cannot tell from the best."""
        best, margin = rows[0], point(self.folds) / 2
        winner = best
        for row in rows[1:]:
            is_level = len(row.outputs) == len(best.outputs) and row.score >= best.score - margin
            is_as_robust = best.robust_score is None or (row.robust_score or -np.inf) >= best.robust_score - margin
            if is_level and is_as_robust and row.cost and winner.cost and row.cost.is_lighter_than(winner.cost):
                winner = row
        return [winner, *(row for row in rows if row is not winner)]

    def _on_the_common_scale(self, row: Row) -> Row:
        reference, depth = self.reference, self.folds.depth(row.outputs)
        if len(row.outputs) == len(reference.outputs):
            return row
        same_clips = self.folds.score(reference.outputs[: len(row.outputs)])

        def carried(score: float) -> float:
            return carried_over(score, self.folds.guessing(depth), same_clips, reference.score)

        return replace(row, score=carried(row.score), robust_score=row.robust_score and carried(row.robust_score))


def carried_over(own: float, guessing: float, reference_here: float, reference_overall: float) -> float:
    """A score on some folds as an estimate for all of them, given how much easier those were for the reference.

    The nearer a score is to guessing, the less an easy fold can have helped it.
    """
    lead = reference_here - guessing
    share = float(np.clip((own - guessing) / lead, 0, 1)) if lead * (reference_overall - guessing) > 0 else 1.0
    return own + share * (reference_overall - reference_here)
