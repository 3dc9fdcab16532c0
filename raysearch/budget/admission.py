"""Which spaces a budget can afford to begin, on which of their rungs, and when their features are made."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from raysearch.budget.costs import WORKERS_START_S, Costs
from raysearch.budget.spends import Extraction, OuterFold
from raysearch.families.base import Upgrade
from raysearch.search.study import Study

_FOR_FIRST_TRIALS = 0.35
"""Of the whole budget, for all spaces together."""
# Of the search time that is left.
_FOR_ONE_TRIAL = 0.4
_FOR_EXTRACTION = 0.6
_MOST_FOR_SLOW_EXTRACTION = 0.9
_FOR_A_FURTHER_COPY = 0.25
"""The first copy brings most of the gain."""
_FOR_COPIES_AT_ONCE = 0.2

_FOR_A_LADDERS_RUNG = 0.8
_TRIALS_ON_A_LADDERS_RUNG, _TRIALS_BEFORE_A_COPY = 2, 6
"""A larger encoder gains several times what a search of the smaller one does."""
_ROUNDS_ON_A_NEW_RUNG = 2

_LONG_EXTRACTION_S = 20.0


@dataclass
class Admission:
    outer_folds: Sequence[OuterFold]
    costs: Costs
    slots: int
    """It follows the workers as they come and go."""
    budget_s: float | None
    lacking_s: Callable[[Mapping[str, int]], float]
    """For the features that these spaces still lack, on those rungs: 0 if they lack none."""
    are_named: bool
    """Whether the user asked for these very spaces, which then all run."""
    abandoned: dict[str, float] = field(default_factory=dict)
    """Spaces whose features proved too slow to make, with the seconds that the rest would take."""
    _too_slow: dict[str, int] = field(default_factory=dict)
    """Likewise, the rung that a space must stay below."""

    def __post_init__(self) -> None:
        for outer in self.outer_folds if self.budget_s else ():
            for study in outer.studies.values():
                least = _own_rung(study) + 1 if outer.contest.folds.select_robust else 0
                study.move_to(min(max(study.rung_reached, least), len(study.rungs) - 1))

    def extraction_s(self, spaces: Sequence[str]) -> float:
        """On the rungs that they have reached."""
        return self.lacking_s({space: self._rung_now(space) for space in spaces})

    def rung(self, study: Study, left_s: float, may_climb: bool) -> int:
        """For the next trial.

        A space that has a ladder, or whose fits copies slow much, `may_climb` one rung at a time, so that it has an
        answer early. Any other takes the copies that it can afford before its first trial.
        """
        space, now, own = study.space.name, study.rung, _own_rung(study)
        top = min(len(study.rungs), self._too_slow.get(space, len(study.rungs))) - 1
        if now >= top or (study.started and not may_climb):
            return now
        if may_climb and (now < own or study.space.family.cost_power > 1):
            trials = _TRIALS_ON_A_LADDERS_RUNG if now < own else _TRIALS_BEFORE_A_COPY
            share = _FOR_A_LADDERS_RUNG if now < own else _FOR_EXTRACTION if now == own else _FOR_A_FURTHER_COPY
            is_due = study.is_exhausted or len(study.seconds) >= trials
            more_s = self.lacking_s({space: now + 1}) + _ROUNDS_ON_A_NEW_RUNG * self._round_s(space, now + 1)
            return now + (is_due and more_s <= share * left_s)
        least = min(max(now, own), top)
        most_s = self.lacking_s({space: least}) + self._round_s(space, least) + _FOR_COPIES_AT_ONCE * left_s
        higher = range(top, least, -1)
        return next((r for r in higher if self.lacking_s({space: r}) + self._round_s(space, r) <= most_s), least)

    def abandon(self, extraction: Extraction, rest_s: float) -> None:
        space, rung = next(iter(extraction.spaces.items()))
        if rung > self._rung_now(space):
            self._too_slow[space] = rung
        else:
            self.abandoned[space] = rest_s

    def spaces(self, left_s: float, is_idle: bool = False) -> list[str]:
        """Those that have begun or may, cheapest first. With nothing else to do, first trials may take any share."""
        admitted, lacking = [], list[str]()
        for space, first_trials_s in self._first_trials_s().items():
            if space in self.abandoned:
                continue
            extraction_s = self.extraction_s([*lacking, space]) if self.extraction_s([space]) else 0.0
            has_begun = any(outer.studies[space].started or outer.studies[space].best for outer in self.outer_folds)
            is_in_share = is_idle or first_trials_s <= _FOR_FIRST_TRIALS * (self.budget_s or math.inf)
            fits = self._round_s(space) <= _FOR_ONE_TRIAL * (left_s - extraction_s)
            if self.are_named or ((has_begun or (is_in_share and fits)) and extraction_s <= _FOR_EXTRACTION * left_s):
                admitted.append(space)
                lacking += [space] * bool(extraction_s)
        return admitted

    def extraction(self, space: str, wanted: Mapping[str, int], now: float, left_s: float) -> Extraction:
        """Workers start afresh after each extraction, so other spaces' features come along, unless they take long.

        `wanted` holds its rung and that of each admitted space. Others' copies never delay a space's first answer.
        """
        own = {space: wanted[space]}
        is_copying = self.outer_folds[0].studies[space].rungs[own[space]].copies
        offered = {other: rung if is_copying else self._rung_now(other) for other, rung in wanted.items()}
        # What counts is what each adds: the start and the decoding are paid for already.
        longest_s = self.lacking_s(own) + _LONG_EXTRACTION_S
        spaces = own | {
            other: rung
            for other, rung in offered.items()
            if other != space and self.lacking_s({other: rung}) and self.lacking_s(own | {other: rung}) < longest_s
        }
        is_owed = self.are_named and self.extraction_s([space])
        return Extraction(
            spaces, self.lacking_s(spaces), math.inf if is_owed else now + _MOST_FOR_SLOW_EXTRACTION * left_s
        )

    def more_for(self, space: str) -> float:
        """About how many more seconds of budget would admit a space that was left out."""
        extraction_s = self.abandoned.get(space) or self.extraction_s([space])
        search_s = max(extraction_s / _FOR_EXTRACTION, extraction_s + self._round_s(space) / _FOR_ONE_TRIAL)
        return max(more_for_search(search_s), self._first_trials_s()[space] / _FOR_FIRST_TRIALS - (self.budget_s or 0))

    def more_to_climb(self) -> dict[str, float]:
        """Likewise for each space that began, and stayed below the top of its ladder."""
        return {
            space: more_for_search(self.lacking_s({space: study.rung + 1}) / _FOR_A_LADDERS_RUNG)
            for space, study in self.outer_folds[0].studies.items()
            if study.records and study.rung < _own_rung(study)
        }

    def slots_for(self, space: str) -> float:
        return self.slots / self.costs.crowding(self.outer_folds[0].studies[space], self.slots)

    def _rung_now(self, space: str) -> int:
        return self.outer_folds[0].studies[space].rung

    def _round_s(self, space: str, rung: int | None = None) -> float:
        """On the clock, for one trial in every outer fold."""
        rung = self._rung_now(space) if rung is None else rung
        each = [self.costs.trial_at_s(outer, outer.studies[space], rung) for outer in self.outer_folds]
        return max([*each, sum(each) / self.slots_for(space)])

    def _first_trials_s(self) -> dict[str, float]:
        """For each space, cheapest first: its first trials and those of all cheaper spaces, shared among the slots."""
        main, total_s, totals = self.outer_folds[0], 0.0, {}
        for space in sorted(main.studies, key=lambda space: self.costs.guess_s(main, main.studies[space])):
            total_s += sum(
                self.costs.trial_s(outer, outer.studies[space]) for outer in self.outer_folds
            ) / self.slots_for(space)
            totals[space] = total_s
        return totals


def _own_rung(study: Study) -> int:
    """That of the space itself, without copies."""
    return len(study.rungs) - 1 - study.rungs[-1].copies


def more_for_search(search_s: float) -> float:
    """The budget that an extension needs for so much search: it also starts Ray, and ends with the later stages."""
    return 1.25 * search_s + 6 * WORKERS_START_S


def budget_for(upgrade: Upgrade, spent_s: float) -> float:
    """For a sweep that has already spent so much."""
    extended_s = spent_s + more_for_search(upgrade.extraction_s / _FOR_EXTRACTION)
    return max(upgrade.extraction_s / upgrade.budget_share, extended_s)
