"""The held-out clips of one contest, and how a choice is kept from flattering itself on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from raysearch.corpus.corpus import Indices
from raysearch.evaluation.baseline import guess
from raysearch.evaluation.metrics import measure_weighted, scorer, sign
from raysearch.limits import Limits
from raysearch.models.decisions import Units
from raysearch.tasks import Floats, Outputs, Targets, Task

_BLOCKS_A_FOLD = 3
_BLOCKS_OF_DEV_ALONE = 5


class Block(NamedTuple):
    """A few speakers of one fold. They are scored by whatever the other blocks chose."""

    fold: int
    rows: Indices


@dataclass(frozen=True, eq=False)
class Folds:
    """Rows run fold after fold, dev first. So outputs for the first few folds are outputs for the first rows.

    Every score here is signed so that higher is better.
    """

    task: Task
    metric: str
    clips: Indices
    """[rows]: positions in the corpus."""
    targets: Targets
    groups: NDArray[np.int64]
    edges: tuple[int, ...]
    """Fold k has the rows from `edges[k]` up to `edges[k + 1]`."""
    select_robust: bool = False
    """Whether a perturbed score counts as much as a clean one, whatever that costs."""
    score_by: str | None = None
    unit_names: Sequence[str | None] = ()
    """[rows], with `score_by`. A unit's clips lie in one fold, and every score is of units."""
    min_sensitivity: float | None = None
    limits: Limits = field(default_factory=Limits)
    _units: dict[int, Units] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, task: Task, metric: str, targets: Targets, groups: NDArray[np.int64], held: Sequence[Indices]) -> Self:
        """`targets` and `groups` are the corpus's. Only those of the `held` clips are kept."""
        clips = np.concatenate(held)
        return cls(task, metric, clips, targets[clips], groups[clips], (0, *np.cumsum([len(f) for f in held]).tolist()))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def rows(self, fold: int) -> slice:
        return slice(self.edges[fold], self.edges[fold + 1])

    def depth(self, outputs: Outputs) -> int:
        """How many folds the outputs cover."""
        return self.edges.index(len(outputs))

    @cached_property
    def blocks(self) -> list[Block]:
        found = []
        for fold in range(len(self)):
            rows = np.arange(self.edges[fold], self.edges[fold + 1])
            speakers = np.unique(self.groups[rows], return_inverse=True)[1]
            if fold == 0 and not speakers.any():  # A trial may have run nothing else, so even one speaker is divided.
                speakers = self.units(len(rows)).of_clip
            parts = speakers % (_BLOCKS_A_FOLD if len(self) > 1 else _BLOCKS_OF_DEV_ALONE)
            found += [Block(fold, rows[parts == part]) for part in np.unique(parts)]
        return found

    @cached_property
    def without_each_block(self) -> Floats:
        """[blocks + 1, rows]: 0 for the block's own rows and 1 for the others. The last leaves out nothing."""
        weights = np.ones((len(self.blocks) + 1, len(self.clips)))
        for at, block in enumerate(self.blocks):
            weights[at, block.rows] = 0
        return weights

    def units(self, rows: int) -> Units:
        """Of the first rows."""
        if rows not in self._units:
            self._units[rows] = Units.named(self.unit_names[:rows] or [None] * rows)
        return self._units[rows]

    def pooled(self, outputs: Outputs) -> tuple[Targets, Outputs]:
        """The target and the mean output of each unit."""
        units = self.units(len(outputs))
        return self.targets[units.firsts], units.mean(outputs)

    def score(self, outputs: Outputs) -> float:
        return scorer(self.metric, self.task)(*self.pooled(outputs))

    def score_against(self, targets: Targets, outputs: Outputs) -> float:
        """For a family, which may also score clips that are not held out here. Those count one by one."""
        are_ours = len(targets) in self.edges and np.array_equal(targets, self.targets[: len(targets)], equal_nan=True)
        return self.score(outputs) if are_ours else scorer(self.metric, self.task)(targets, outputs)

    def scores_without_each_block(self, outputs: Outputs) -> Floats:
        """[blocks + 1]"""
        weights = self.without_each_block[:, self.units(len(outputs)).firsts]
        scores = sign(self.metric) * measure_weighted(self.metric, self.task, *self.pooled(outputs), weights)
        return np.nan_to_num(scores, nan=-np.inf)

    def guessing(self, depth: int) -> float:
        return self._guessing[depth - 1]

    def cross_fitted(self, choices: Sequence[Outputs]) -> Outputs:
        """The outputs of "take the best of these", with each block's from the one that the other blocks prefer."""
        picks = np.argmax([self.scores_without_each_block(outputs) for outputs in choices], axis=0)
        best = choices[picks[-1]]
        outputs = best.copy()
        for block, pick in zip(self.blocks, picks, strict=False):
            if block.fold < self.depth(best) and pick != picks[-1]:
                outputs[block.rows] = self.task.aligned(choices[pick], best)[block.rows]
        return outputs

    @cached_property
    def _guessing(self) -> list[float]:
        by_depth = [self.targets[self.units(end).firsts] for end in self.edges[1:]]
        guesses = [(targets, *guess(self.metric, self.task, targets)) for targets in by_depth]
        return [scorer(metric, self.task)(targets, constant) for targets, metric, constant in guesses]
