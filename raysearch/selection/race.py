"""One space's trials: who leads, what the space is worth, and who has earned another fold."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from raysearch.corpus.task import Outputs
from raysearch.selection.candidates import Candidate, Row
from raysearch.selection.folds import Folds

FINALISTS = 3
"""The most trials of a space that go on from one fold to the next, at any one time."""
_PROMOTED_SHARE = 1 / 3
_SHORTLIST = 50


class Race:
    """A snapshot. In every order here a tie goes to the earlier trial."""

    def __init__(self, space: str, folds: Folds, candidates: Sequence[Candidate]) -> None:
        self.space, self.candidates, self._folds = space, candidates, folds
        self.depths = sorted({candidate.depth for candidate in candidates})
        self._pools = {depth: [c for c in candidates if c.depth >= depth] for depth in self.depths}
        self._orders = {
            depth: np.argsort([-c.scores(depth) for c in pool], axis=0, kind="stable")[:_SHORTLIST]
            for depth, pool in self._pools.items()
        }

    def best_at(self, depth: int) -> list[Candidate]:
        """The leaders among those that have run this many folds, on those folds."""
        return self._ordered(depth, -1)

    def best_without(self, block: int) -> list[Candidate]:
        """The leaders among those that have run the block's fold, by their other clips.

        Trials that went no further are among them: going further may have taken luck in this very block.
        """
        return self._ordered(self._folds.blocks[block].fold + 1, block)

    @property
    def finalists(self) -> list[Candidate]:
        return self.best_at(self.depths[-1])[:FINALISTS]

    @cached_property
    def row(self) -> Row:
        best = self.finalists[0]
        outputs: Outputs = best.outputs.copy()
        for at, block in enumerate(self._folds.blocks):
            if block.fold < best.depth:
                outputs[block.rows] = self.best_without(at)[0].outputs[block.rows]
        return Row(self.space, "space", {best: 1.0}, outputs, self._folds.score(outputs))

    @cached_property
    def promoted(self) -> list[Candidate]:
        """Those that have earned their next fold, the furthest first."""
        earned = []
        for depth in reversed([depth for depth in self.depths if depth < len(self._folds)]):
            places = min(max(int(_PROMOTED_SHARE * len(self._pools[depth])), 1), FINALISTS)
            earned += [candidate for candidate in self.best_at(depth)[:places] if candidate.depth == depth]
        return earned

    def _ordered(self, least_depth: int, column: int) -> list[Candidate]:
        depth = next((depth for depth in self.depths if depth >= least_depth), None)
        return [] if depth is None else [self._pools[depth][at] for at in self._orders[depth][:, column]]
