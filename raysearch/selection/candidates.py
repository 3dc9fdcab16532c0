"""A candidate is its held-out predictions. A leaderboard row is a way to choose among candidates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from raysearch.corpus.task import Outputs
from raysearch.evaluation.metrics import Floats
from raysearch.models.calibration import Calibration
from raysearch.selection.folds import Folds


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trial, or an early fusion of the trials `members`."""

    name: str
    folds: Folds
    raw_outputs: Outputs
    """For the folds that it has run, each from a fit that did not see the fold's labels."""
    members: tuple[str, ...] = ()
    _scores: dict[int, Floats] = field(default_factory=dict, init=False)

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

    def calibrated_without(self, block: int) -> Outputs:
        """A temperature is a weight in a fusion, so it too must not know the block that the fusion is scored on."""
        return self._calibrations[block](self.raw_outputs)

    def scores(self, depth: int) -> Floats:
        """[blocks + 1]: on the first `depth` folds, without each block and then with all."""
        if depth not in self._scores:
            self._scores[depth] = self.folds.scores_without_each_block(self.outputs[: self.folds.edges[depth]])
        return self._scores[depth]

    @property
    def score(self) -> float:
        return float(self.scores(self.depth)[-1])


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    kind: Literal["space", "early_fusion", "late_fusion"]
    members: Mapping[Candidate, float]
    """What the row's model is, as chosen on all the held-out clips: one candidate, or a late fusion's, by weight."""
    outputs: Outputs
    """Each block's come from what was chosen without that block, so more to choose from brings no luck."""
    score: float
    calibration: Calibration = field(default_factory=Calibration)
    """Of a late fusion's mean."""
    robust_score: float | None = None

    @property
    def best(self) -> Candidate:
        return next(iter(self.members))
