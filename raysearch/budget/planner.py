"""What to spend on next. Seconds count alike for every family, and without a budget they steer nothing."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product

from raysearch.budget.admission import Admission
from raysearch.budget.clock import Clock
from raysearch.budget.costs import WORKERS_START_S
from raysearch.budget.spends import Extraction, Fitting, JointFit, NewTrial, OuterFold, Refit, Spend
from raysearch.records import HeldOut
from raysearch.search.study import Study
from raysearch.selection.candidates import Candidate, Row
from raysearch.selection.fusion import MOST_MEMBERS, early_groups
from raysearch.selection.race import FINALISTS

_WITHIN_REACH = 0.8
"""Under a budget, the standing that a trial needs for another fold."""
_LEAST_WEIGHT = 0.03
_STALE_AFTER_TRIALS = 10
_MOST_FAILURES_WITHOUT_A_SCORE = 12
_LONGEST_TRIAL = 0.5
"""Of an outer fold's share of the search time."""
_LEAST_FOR_A_FIRST_MODEL_S = 10.0
_RANK_AGAIN_AFTER = 1.15
"""The fusion is chosen again when the fits have grown so many times."""
_RESERVED_FUSIONS = 2


class Planner:
    """Call `begin` and `end` for each fit. The first of `outer_folds` is the main search."""

    def __init__(self, admission: Admission, clock: Clock, trials: int | None, portfolio: Sequence[str] = ()) -> None:
        """Under a budget, the first trials are of the spaces in `portfolio`, in that order."""
        self.outer_folds, self.admission = admission.outer_folds, admission
        self.is_settling = False
        """Whether the trials are over, and only the last folds, fusions and final fits remain."""
        self.running: dict[Fitting, float] = {}
        """With the time at which each should end."""
        self._clock, self._trials, self._costs = clock, trials, admission.costs
        self._portfolio, self._is_budgeted = portfolio, math.isfinite(clock.end)
        self._attempted: set[Fitting] = set()
        self._extractions_due: dict[tuple[str, int], float] = {}
        """By space and rung."""
        self._folds_s: dict[Study, float] = defaultdict(float)
        self._fits: Counter[OuterFold] = Counter()
        self._ranked: dict[OuterFold, tuple[int, Candidate]] = {}
        self._owed_s = {outer: self._settling_s(outer) for outer in self.outer_folds}
        share = min(1, _LONGEST_TRIAL * self._slots / len(self.outer_folds))
        self._longest_trial_s = max(share * self._left_s, _LEAST_FOR_A_FIRST_MODEL_S)

    def wanted(self) -> Iterator[Spend]:
        """All that could start now, the most valuable first. Nothing, while nothing runs, means that it is over."""
        for outer in self.outer_folds:
            yield from self._unscored(outer)
        yield from self._first_models()
        if not self.is_settling:
            for outer in self.outer_folds if self._is_budgeted else self.outer_folds[:1]:
                yield from self._leaders_folds(outer)
            yield from self._answer()
            has_trials = any(isinstance(spend, NewTrial) for spend in self.running)
            for spend in self._search():
                has_trials = True
                yield spend
            is_over = not has_trials and (not self.running or self._left_s <= 0)
            self.is_settling = is_over and all(outer.contest.trials for outer in self.outer_folds)
        if self.is_settling:
            yield from self._settle()

    def begin(self, spend: Fitting) -> None:
        self.running[spend] = self._clock.now() + spend.seconds

    def end(self, spend: Fitting, seconds: float) -> None:
        """Call it once the contest has the result. Whatever failed is not asked for again."""
        del self.running[spend]
        outer = spend.outer
        if isinstance(spend, Refit) and spend.held_out != "final":
            self._folds_s[outer.studies[outer.records[spend.trial].space]] += seconds
        if not isinstance(spend, NewTrial):
            self._attempted.add(spend)
        if not isinstance(spend, Refit) or spend.held_out != "final":
            self._fits[outer] += 1
        self._owed_s[outer] = self._settling_s(outer)

    def forget(self, outer: OuterFold, trial: str) -> None:
        """A trial's weights have been deleted, so its final fit may be needed again."""
        self._attempted.discard(Refit(outer, trial, "final", 0, 0))

    def rank(self, outer: OuterFold) -> list[Row]:
        """Brings `outer.rows` up to date."""
        if outer.contest.trials and self._ranked.get(outer, (-1,))[0] != self._fits[outer]:
            leaders = outer.contest.space_rows()
            outer.rows = leaders if self._clock.search_only else outer.contest.ranking()
            self._ranked[outer] = self._fits[outer], leaders[0].best
        return outer.rows

    @property
    def _slots(self) -> int:
        return self.admission.slots

    @property
    def _search_deadline(self) -> float:
        return self._clock.search_deadline(WORKERS_START_S + sum(self._owed_s.values()) / self._slots)

    @property
    def _left_s(self) -> float:
        return self._search_deadline - self._clock.now()

    def _unscored(self, outer: OuterFold) -> Iterator[Refit]:
        """Format 1 kept no held-out predictions, so the best of its trials enter the contest by predicting dev."""
        for study in outer.studies.values():
            for record in study.best[:FINALISTS]:
                if record.name not in outer.contest.trials and 0 in outer.weights.get(record.name, ()):
                    yield from self._unless_tried(Refit(outer, record.name, 0, 0, math.inf))

    def _first_models(self) -> Iterator[Spend]:
        """However small the budget, each outer fold needs one model."""
        busy = {spend.outer for spend in self.running}
        for outer in self.outer_folds if self._is_budgeted else ():
            untried = [study for study in outer.studies.values() if not study.started and not study.is_exhausted]
            if outer.contest.trials or outer in busy or not untried:
                continue
            lacking_s, rounds = self.admission.extraction_s, max(len(self.outer_folds) / self._slots, 1)
            study = min(untried, key=lambda s: lacking_s([s.space.name]) + rounds * self._costs.trial_s(outer, s))
            # The first answer waits for no copies, unless the user fixed the spaces or their trials.
            own = {study.space.name: self._rung(study) if self.admission.are_named or self._trials else study.rung}
            if self.admission.lacking_s(own):
                wanted = {space: outer.studies[space].rung for space in self.admission.spaces(self._left_s)}
                extraction = self.admission.extraction(study.space.name, wanted | own, self._clock.now(), 0)
                yield replace(extraction, deadline=math.inf)
            else:
                trial = self._trial(outer, study, own[study.space.name])
                deadline = max(trial.deadline, self._clock.now() + _LEAST_FOR_A_FIRST_MODEL_S)
                yield replace(trial, deadline=deadline, is_essential=True)

    def _answer(self) -> Iterator[Refit]:
        """Keeps the main search's ranking fresh, and its winner loadable."""
        main = self.outer_folds[0]
        if not main.contest.trials:
            return
        # New members would otherwise keep arriving before the last ones had their weights.
        if not any(isinstance(spend, Refit) and spend.held_out == "final" for spend in self.running):
            fits, leader = self._ranked.get(main, (0, None))
            if self._fits[main] >= _RANK_AGAIN_AFTER * fits or main.contest.space_rows()[0].best is not leader:
                self.rank(main)
        for member in () if self._clock.search_only else main.rows[0].members:
            if main.recipe(member.name).family.scores_every_fold or not main.weights.get(member.name):
                yield from self._refit(main, member.name, "final", self._search_deadline)

    def _search(self) -> Iterator[Spend]:
        """Under a budget, time goes where it may gain the most. Without one, the spaces take turns."""
        if self._left_s <= 0:
            return
        admitted = self.admission.spaces(self._left_s)
        if not self._is_budgeted:
            turns = [(outer, outer.studies[space]) for space in admitted for outer in self.outer_folds]
            for outer, study in sorted(turns, key=lambda turn: turn[1].started):
                yield from filter(self._can_start, self._next_trial(outer, study, admitted))
            return
        is_idle = not self.running
        for spend in self._budgeted_search(admitted):
            is_idle = False
            yield spend
        if is_idle:
            yield from self._budgeted_search(self.admission.spaces(self._left_s, is_idle=True))

    def _budgeted_search(self, admitted: list[str]) -> Iterator[Spend]:
        longest_s = math.inf
        for spend in self._first_trials(admitted):
            if isinstance(spend, Extraction) and not self._can_start(spend):
                # It waits for the running fits. A longer fit begun now would put it off again.
                wanted = next(iter(spend.spaces.items()))
                due = self._extractions_due.setdefault(wanted, self._clock.now() + self._busy_s)
                longest_s = min(longest_s, due - self._clock.now())
            elif isinstance(spend, Extraction) or spend.seconds <= longest_s:
                yield spend
        for outer in sorted(self.outer_folds, key=lambda o: sum(self._spent_s(o, s) for s in o.studies.values())):
            studies = [outer.studies[space] for space in admitted]
            for study in sorted(studies, key=partial(self._gain_a_second, outer), reverse=True):
                folds = self._next_folds(outer, study.space.name, self._search_deadline)
                for spend in chain(folds, self._next_trial(outer, study, admitted)):
                    if self._can_start(spend) and spend.seconds <= longest_s:
                        yield spend

    def _first_trials(self, admitted: list[str]) -> Iterator[Spend]:
        """A space that the user named runs at least once. One that is in no list waits until it is the best buy."""
        listed = admitted if self.admission.are_named else [space for space in self._portfolio if space in admitted]
        for (at, space), outer in product(enumerate(listed), self.outer_folds):
            study = outer.studies[space]
            so_far = study.started if self.admission.are_named else len(study.records) + len(study.running)
            if so_far <= listed[:at].count(space):
                yield from self._next_trial(outer, study, admitted)

    @property
    def _busy_s(self) -> float:
        """Until the last running fit should have ended."""
        return max(self.running.values(), default=0) - self._clock.now()

    def _can_start(self, spend: Spend) -> bool:
        """An extraction needs every slot, and the free ones would stand idle until then."""
        return not isinstance(spend, Extraction) or self._busy_s <= max(spend.seconds, WORKERS_START_S)

    def _next_trial(self, outer: OuterFold, study: Study, admitted: list[str]) -> Iterator[Spend]:
        is_hopeless = not study.best and len(study.records) >= _MOST_FAILURES_WITHOUT_A_SCORE
        rung = self._rung(study)
        is_spent = study.is_exhausted and rung == study.rung
        if is_spent or is_hopeless or study.started >= (self._trials or math.inf):
            return
        trial = self._trial(outer, study, rung)
        if self._left_s <= 0 or (trial.seconds > self._left_s and (study.started or not self.admission.are_named)):
            return
        if not self.admission.lacking_s({study.space.name: rung}):
            yield trial
            return
        now, wanted = self._clock.now(), {space: self._rung(outer.studies[space]) for space in admitted}
        yield self.admission.extraction(study.space.name, wanted | {study.space.name: rung}, now, self._left_s)

    def _rung(self, study: Study) -> int:
        """A number of trials is a number of trials on one rung."""
        return self.admission.rung(study, self._left_s, may_climb=self._trials is None)

    def _trial(self, outer: OuterFold, study: Study, rung: int) -> NewTrial:
        deadline = min(self._search_deadline, self._clock.now() + self._longest_trial_s)
        return NewTrial(outer, study, self._costs.trial_at_s(outer, study, rung), deadline, rung)

    def _spent_s(self, outer: OuterFold, study: Study) -> float:
        """A trial that is running counts for what it was expected to take, or for what it has taken already."""
        ends = [end for spend, end in self.running.items() if isinstance(spend, NewTrial) and spend.study is study]
        overrun_s = sum(max(self._clock.now() - end, 0) for end in ends)
        return self._costs.trial_s(outer, study) * study.started + overrun_s + self._folds_s[study]

    def _gain_a_second(self, outer: OuterFold, study: Study) -> float:
        """The n-th trial is a new best about one time in n, so the gain falls with the time already spent."""
        weight = _LEAST_WEIGHT if study.records else 1.0
        if race := outer.contest.races.get(study.space.name):
            # One trial says little about a space, so its gap counts for less.
            gap = max(1 - outer.contest.standing(race.row.outputs), 0) / (1 + 2 / len(race.candidates))
            stale_trials = len(study.records) - outer.records[race.row.best.name].number
            weight = max(math.exp(-gap / 0.15), _LEAST_WEIGHT) / (1 + stale_trials / _STALE_AFTER_TRIALS)
        return weight / (self._spent_s(outer, study) + self._costs.trial_s(outer, study))

    def _leaders_folds(self, outer: OuterFold) -> Iterator[Refit]:
        if outer.contest.trials:
            leader = outer.contest.space_rows()[0].best
            for fold in range(leader.depth, len(outer.contest.folds)):
                yield from self._refit(outer, leader.name, fold, self._clock.models_deadline())

    def _next_folds(self, outer: OuterFold, space: str, deadline: float) -> Iterator[Refit]:
        race = outer.contest.races.get(space)
        for candidate in race.promoted if race else ():
            if not self._is_budgeted or outer.contest.standing(candidate.outputs) >= _WITHIN_REACH:
                yield from self._refit(outer, candidate.name, candidate.depth, deadline)

    def _settle(self) -> Iterator[Fitting]:
        """The race's last folds, then early fusions, then final fits: each needs what the one before decides."""
        deadline = self._clock.models_deadline()
        finals_s = sum(self._finals_s(outer) for outer in self.outer_folds) / self._slots
        contending: list[Fitting] = []
        for outer in self.outer_folds:
            contending += self._leaders_folds(outer)
            for row in outer.contest.space_rows():
                contending += self._next_folds(outer, row.name, deadline - finals_s)
        yield from contending
        if self._clock.search_only:
            return
        if not contending and not any(isinstance(s, Refit) and s.held_out != "final" for s in self.running):
            fusions = [list(self._joint_fits(outer, deadline - finals_s)) for outer in self.outer_folds]
            # Every outer fold gets its first fusion before any gets a second.
            placed = [(at, spend) for of_outer in fusions for at, spend in enumerate(of_outer)]
            contending = [s for _, spend in sorted(placed, key=lambda p: p[0]) for s in self._unless_tried(spend)]
            yield from contending
            if not contending and not any(isinstance(spend, JointFit) for spend in self.running):
                yield from self._final_fits(deadline)

    def _joint_fits(self, outer: OuterFold, deadline: float) -> Iterator[JointFit]:
        able = [row.name for row in outer.contest.space_rows() if outer.studies[row.name].space.family.fuses_early]
        races = [outer.contest.races[space] for space in able]
        groups = early_groups(races, lambda trial: str(outer.records[trial].config.get("features")))
        for name, members in groups.items():
            excess = outer.contest.folds.limits.excess(*(outer.records[member].footprint for member in members))
            if not excess and all(0 in outer.weights.get(member, ()) for member in members):
                yield JointFit(outer, name, members, self._costs.joint_fit_s(outer, members), deadline)

    def _final_fits(self, deadline: float) -> Iterator[Refit]:
        """The winners' first. Under a budget, a trial that the race left behind keeps the weights that it has."""
        rankings = {outer: self.rank(outer) for outer in self.outer_folds}
        placed = [(at > 0, outer, row) for outer, rows in rankings.items() for at, row in enumerate(rows)]
        for is_behind, outer, row in sorted(placed, key=lambda place: place[0]):
            for member in row.members if row.kind != "early_fusion" else ():
                if not is_behind or member.depth == len(outer.contest.folds):
                    is_essential = not any(map(outer.has_model, rankings[outer]))
                    yield from self._refit(outer, member.name, "final", math.inf if is_essential else deadline)

    def _refit(self, outer: OuterFold, trial: str, held_out: HeldOut, deadline: float) -> Iterator[Refit]:
        is_needed = held_out not in outer.weights.get(trial, ()) or held_out == outer.contest.trials[trial].depth
        if is_needed:
            seconds = self._costs.refit_s(outer, trial, held_out)
            yield from self._unless_tried(Refit(outer, trial, held_out, seconds, deadline))

    def _unless_tried[Kind: (Refit, JointFit)](self, spend: Kind) -> Iterator[Kind]:
        is_in_time = self._clock.now() + spend.seconds <= spend.deadline
        if is_in_time and spend not in self.running and spend not in self._attempted:
            yield spend

    def _settling_s(self, outer: OuterFold) -> float:
        """What the leader's folds, the first fusions and the final fits would take if the trials ended now."""
        if not self._is_budgeted or not outer.contest.trials:
            return 0.0
        leader = outer.contest.space_rows()[0].best
        folds_s = (len(outer.contest.folds) - leader.depth) * self._slot_s(outer, leader.name, 1)
        if self._clock.search_only:
            return folds_s
        fusions = list(self._joint_fits(outer, math.inf))[:_RESERVED_FUSIONS]
        return folds_s + sum(fusion.seconds for fusion in fusions) + self._finals_s(outer)

    def _slot_s(self, outer: OuterFold, trial: str, held_out: HeldOut) -> float:
        crowding = self._costs.crowding(outer.studies[outer.records[trial].space], self._slots)
        return crowding * self._costs.refit_s(outer, trial, held_out)

    def _finals_s(self, outer: OuterFold) -> float:
        if self._clock.search_only:
            return 0.0
        rows, folds = outer.contest.space_rows(), len(outer.contest.folds)
        each = [self._slot_s(outer, r.best.name, "final") for r in rows if r is rows[0] or r.best.depth == folds]
        # A late fusion's other members are mostly the leading space's.
        others = min(len(outer.contest.races[rows[0].name].candidates) - 1, MOST_MEMBERS // 2)
        return sum(each) + others * each[0]
