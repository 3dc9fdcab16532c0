"""A candidate is its held-out predictions. A leaderboard row is a way to choose among candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from raysearch.corpus.corpus import Indices
from raysearch.limits import Cost, Footprint, total
from raysearch.models.adaptation import Adaptation
from raysearch.models.calibration import Calibration
from raysearch.selection.folds import Folds
from raysearch.selection.preference import preferred, slack
from raysearch.tasks import Floats, Outputs

Kind = Literal["space", "early_fusion", "late_fusion"]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trial, or an early fusion of the trials `members`."""

    name: str
    folds: Folds
    raw_outputs: Outputs
    """For the folds that it has run, each from a fit that did not see the fold's labels."""
    members: tuple[str, ...] = ()
    raw_perturbed: Outputs | None = None
    """The same fits' outputs for a perturbed copy of each of those clips."""
    footprint: Footprint = field(default_factory=dict)
    """Empty if it is unknown."""
    _scores: dict[tuple[int, bool], Floats] = field(default_factory=dict, init=False)

    @cached_property
    def depth(self) -> int:
        return self.folds.depth(self.raw_outputs)

    @property
    def calibration(self) -> Calibration:
        return self._calibrations[-1]

    @cached_property
    def _calibrations(self) -> list[Calibration]:
        """Without each block, and then with all."""
        folds, clips = self.folds, len(self.raw_outputs)
        sets = folds.without_each_block[:, :clips] > 0
        sets[~sets.any(axis=1)] = True  # A dev set of one clip.
        return Calibration.fit_each(folds.task, folds.metric, folds.targets[:clips], self.raw_outputs, sets)

    @cached_property
    def outputs(self) -> Outputs:
        return self.calibration(self.raw_outputs)

    @cached_property
    def perturbed(self) -> Outputs | None:
        return None if self.raw_perturbed is None else self.calibration(self.raw_perturbed)

    def calibrated_without(self, block: int, perturbed: bool = False) -> Outputs:
        """A temperature is a weight in a fusion, so it too must not know the block that the fusion is scored on."""
        raw = self.raw_perturbed if perturbed else self.raw_outputs
        assert raw is not None
        return self._calibrations[block](raw)

    def scores(self, depth: int, perturbed: bool = False) -> Floats:
        """[blocks + 1]: on the first `depth` folds, without each block and then with all. NaN if it had no copies."""
        outputs = self.perturbed if perturbed else self.outputs
        if outputs is None:
            return np.full(len(self.folds.blocks) + 1, np.nan)
        if (depth, perturbed) not in self._scores:
            self._scores[depth, perturbed] = self.folds.scores_without_each_block(outputs[: self.folds.edges[depth]])
        return self._scores[depth, perturbed]

    @property
    def score(self) -> float:
        return float(self.scores(self.depth)[-1])


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    kind: Kind
    members: Mapping[Candidate, float]
    """What the row's model is, as chosen on all the held-out clips: one candidate, or a late fusion's, by weight."""
    outputs: Outputs
    """Each block's come from what was chosen without that block, so more to choose from brings no luck."""
    score: float
    calibration: Calibration = field(default_factory=Calibration)
    """Of a late fusion's mean."""
    robust_score: float | None = None
    """The score on perturbed copies of the same clips."""
    adaptation: Adaptation | None = None

    @property
    def best(self) -> Candidate:
        return next(iter(self.members))

    @property
    def cost(self) -> Cost | None:
        footprints = [member.footprint for member in self.members]
        return total(footprints) if all(footprints) else None


def orders(candidates: Sequence[Candidate], depth: int) -> Indices:
    """[candidates, blocks + 1]: who is preferred on the first `depth` folds, without each block and then with all."""
    clean, perturbed = ([candidate.scores(depth, copied) for candidate in candidates] for copied in (False, True))
    return preferred(clean, perturbed, slack(candidates[0].folds, is_lucky=True))


def row_of(name: str, kind: Kind, best: Candidate, picks: Sequence[Candidate | Row]) -> Row:
    """`picks` holds what was chosen without each block, for the blocks that `best` has run."""
    outputs, perturbed = best.outputs.copy(), None if best.perturbed is None else best.perturbed.copy()
    for block, pick in zip(best.folds.blocks, picks, strict=False):
        outputs[block.rows] = pick.outputs[block.rows]
        if perturbed is not None and isinstance(pick, Candidate) and pick.perturbed is not None:
            perturbed[block.rows] = pick.perturbed[block.rows]
    robust_score = None if perturbed is None else best.folds.score(perturbed)
    return Row(name, kind, {best: 1.0}, outputs, best.folds.score(outputs), robust_score=robust_score)
