"""One space's trials: who leads, what the space is worth, and who has earned another fold."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysearch.selection.candidates import Candidate, Row, orders, row_of
from raysearch.selection.folds import Folds
from raysearch.selection.preference import preferred, slack

FINALISTS = 3
"""The most trials of a space that go on from one fold to the next, at any one time."""
_PROMOTED_SHARE = 1 / 3
_SHORTLIST = 50


@dataclass(frozen=True)
class Rivals:
    """The clean and perturbed scores of a space's leaders. A worker can tell from them if its trial is one."""

    scores: tuple[tuple[float, float], ...] = ()

    def admit(self, candidate: Candidate) -> bool:
        clean, perturbed = zip(_both_scores(candidate, candidate.depth), *self.scores, strict=True)
        return 0 in preferred(clean, perturbed, slack(candidate.folds, is_lucky=True))[:FINALISTS]


def _both_scores(candidate: Candidate, depth: int) -> tuple[float, float]:
    return float(candidate.scores(depth)[-1]), float(candidate.scores(depth, perturbed=True)[-1])


class Race:
    """A snapshot. In every order here a tie goes to the earlier trial."""

    def __init__(
        self, space: str, folds: Folds, candidates: Sequence[Candidate], beaten: Container[Candidate] = ()
    ) -> None:
        """Those that were `beaten` in an earlier snapshot are not ranked again, so a long search does not slow."""
        self.space, self.candidates, self._folds = space, candidates, folds
        self._contenders = [candidate for candidate in candidates if candidate not in beaten]
        self.depths = sorted({candidate.depth for candidate in self._contenders})
        self._pools = {depth: [c for c in self._contenders if c.depth >= depth] for depth in self.depths}
        self._orders = {depth: orders(pool, depth)[:_SHORTLIST] for depth, pool in self._pools.items()}

    def beaten(self) -> set[Candidate]:
        """Those that are on no shortlist, by preference or by clean score alone."""
        listed = set()
        for depth, pool in self._pools.items():
            by_score = np.argsort([-candidate.scores(depth) for candidate in pool], axis=0, kind="stable")[:_SHORTLIST]
            listed |= {pool[at] for at in np.union1d(self._orders[depth], by_score)}
        return set(self._contenders) - listed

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
        picks = [self.best_without(at)[0] for at, block in enumerate(self._folds.blocks) if block.fold < best.depth]
        return row_of(self.space, "space", best, picks)

    def rivals(self, depth: int) -> Rivals:
        leaders = self.best_at(depth)
        # The best clean score sets the slack, whether or not it is a finalist's.
        leaders = leaders[:FINALISTS] + sorted(leaders[FINALISTS:], key=lambda c: -c.scores(depth)[-1])[:1]
        return Rivals(tuple(_both_scores(leader, depth) for leader in leaders))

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
