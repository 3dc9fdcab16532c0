"""Which spaces a budget can afford to begin, and when their features are made."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from raysearch.budget.costs import WORKERS_START_S, Costs
from raysearch.budget.spends import Extraction, OuterFold
from raysearch.families.base import Upgrade

_FOR_FIRST_TRIALS = 0.35
"""Of the whole budget, for all spaces together."""
# Of the search time that is left.
_FOR_ONE_TRIAL = 0.4
_FOR_EXTRACTION = 0.6
_MOST_FOR_SLOW_EXTRACTION = 0.9

_LONG_EXTRACTION_S = 20.0


@dataclass
class Admission:
    outer_folds: Sequence[OuterFold]
    costs: Costs
    slots: int
    budget_s: float | None
    extraction_s: Callable[[Sequence[str]], float]
    """For the features that these spaces still lack: 0 if they lack none."""
    are_named: bool
    """Whether the user asked for these very spaces, which then all run."""
    abandoned: dict[str, float] = field(default_factory=dict)
    """Spaces whose features proved too slow to make, with the seconds that the rest would take."""

    def spaces(self, left_s: float, is_idle: bool = False) -> list[str]:
        """Those that have begun or may, cheapest first. With nothing else to do, first trials may take any share."""
        admitted, lacking = [], list[str]()
        for space, first_trials_s in self._first_trials_s().items():
            if space in self.abandoned:
                continue
            extraction_s = self.extraction_s([*lacking, space]) if self.extraction_s([space]) else 0.0
            has_begun = any(outer.studies[space].started for outer in self.outer_folds)
            is_in_share = is_idle or first_trials_s <= _FOR_FIRST_TRIALS * (self.budget_s or math.inf)
            fits = self._round_s(space) <= _FOR_ONE_TRIAL * (left_s - extraction_s)
            if self.are_named or ((has_begun or (is_in_share and fits)) and extraction_s <= _FOR_EXTRACTION * left_s):
                admitted.append(space)
                lacking += [space] * bool(extraction_s)
        return admitted

    def extraction(self, space: str, admitted: Sequence[str], now: float, left_s: float) -> Extraction:
        """Workers start afresh after each extraction, so other spaces' features come along, unless they take long."""
        lacking = [other for other in admitted if other != space and self.extraction_s([other])]
        # What counts is what each adds: the start and the decoding are paid for already.
        longest_s = self.extraction_s([space]) + _LONG_EXTRACTION_S
        others = [other for other in lacking if self.extraction_s([space, other]) < longest_s]
        deadline = math.inf if self.are_named else now + _MOST_FOR_SLOW_EXTRACTION * left_s
        return Extraction((space, *others), self.extraction_s([space, *others]), deadline)

    def more_for(self, space: str) -> float:
        """About how many more seconds of budget would admit a space that was left out."""
        extraction_s = self.abandoned.get(space) or self.extraction_s([space])
        search_s = max(extraction_s / _FOR_EXTRACTION, extraction_s + self._round_s(space) / _FOR_ONE_TRIAL)
        return max(more_for_search(search_s), self._first_trials_s()[space] / _FOR_FIRST_TRIALS - (self.budget_s or 0))

    def _round_s(self, space: str) -> float:
        """On the clock, for one trial in every outer fold."""
        each = [self.costs.trial_s(outer, outer.studies[space]) for outer in self.outer_folds]
        return max([*each, sum(each) / self.slots])

    def _first_trials_s(self) -> dict[str, float]:
        """For each space, cheapest first: its first trials and those of all cheaper spaces, shared among the slots."""
        main, total_s, totals = self.outer_folds[0], 0.0, {}
        for space in sorted(main.studies, key=lambda space: self.costs.guess_s(main, main.studies[space])):
            total_s += sum(self.costs.trial_s(outer, outer.studies[space]) for outer in self.outer_folds) / self.slots
            totals[space] = total_s
        return totals


def more_for_search(search_s: float) -> float:
    """The budget that an extension needs for so much search: it also starts Ray, and ends with the later stages."""
    return 1.25 * search_s + 6 * WORKERS_START_S


def budget_for(upgrade: Upgrade, spent_s: float) -> float:
    """For a sweep that has already spent so much."""
    extended_s = spent_s + more_for_search(upgrade.extraction_s / _FOR_EXTRACTION)
    return max(upgrade.extraction_s / upgrade.budget_share, extended_s)
