"""The search stage: spends the budget as the planner says, and keeps the leader on disk."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from raysearch.budget.admission import Admission
from raysearch.budget.costs import Costs
from raysearch.budget.planner import Planner
from raysearch.budget.spends import Extraction, Fitting, JointFit, OuterFold, Refit
from raysearch.errors import RaysearchError
from raysearch.evaluation.metrics import sign
from raysearch.execution.executor import Assignment, Executor
from raysearch.execution.work import Report
from raysearch.families.base import Resources
from raysearch.features.treated import with_copies
from raysearch.records import MAIN_FOLD, TrialRecord
from raysearch.search.journal import open_storage
from raysearch.search.study import Study
from raysearch.selection.contest import Contest
from raysearch.selection.folds import Folds
from raysearch.spaces.portfolio import portfolio_order
from raysearch.sweeps.evidence import Evidence, fixed_folds
from raysearch.sweeps.extraction import Extractions
from raysearch.sweeps.fits import Checkpoints, Fits
from raysearch.sweeps.leader import Leader
from raysearch.sweeps.store import SpaceStatus
from raysearch.sweeps.sweep import Sweep

LARGE_DEV_CLIPS = 1000
"""A dev set this large ranks candidates well enough by itself."""


class Search:
    def __init__(self, sweep: Sweep, checkpoints: Checkpoints, on_trial: Callable[[TrialRecord], None]) -> None:
        """`on_trial` hears of every finished trial, earlier ones included."""
        request = sweep.inputs.request
        self._sweep, self._executor = sweep, Executor(self, sweep.fleet, request.concurrency)
        self._is_meanwhile = False
        outer_folds = _outer_folds(sweep)
        self.evidence = {outer.name: Evidence(sweep.store, outer) for outer in outer_folds}
        self._fits = {name: Fits(sweep, each, checkpoints, on_trial) for name, each in self.evidence.items()}
        self._extractions = Extractions(sweep)
        self._studies = [study for outer in outer_folds for study in outer.studies.values()]
        self._leader = Leader(sweep, self.evidence[MAIN_FOLD])
        costs, seconds = Costs(outer_folds, sweep.hardware), self._extractions.seconds
        admission = Admission(outer_folds, costs, sweep.pool.slots, request.budget_s, seconds, bool(request.spaces))
        self.planner = Planner(admission, sweep.clock, request.trials, () if request.spaces else portfolio_order())
        self._extraction: Extraction | None = None
        for record in self.records:
            on_trial(record)

    @property
    def records(self) -> list[TrialRecord]:
        return [record for study in self._studies for record in study.records]

    @property
    def _trials_done(self) -> int:
        return sum(len(study.records) for study in self._studies)

    def run_meanwhile(self) -> None:
        """Only while the sweep waits for its first GPU worker. Another search then takes up what this one leaves."""
        self._is_meanwhile = True
        self._spend()
        self._leader.save_if_due(at_once=True)

    def _spend(self) -> None:
        """Ray Data waits for ever while fits hold every CPU, so the two take turns."""
        from raysearch.execution.tuner import run_on_tune

        scored = [e.outer.recipe(name) for e in self.evidence.values() for name in e.outer.weights]
        scored += [e.outer.recipe(name) for e in self.evidence.values() for name in e.outer.contest.trials]
        if scored:  # The cache may have been emptied since.
            used = {(recipe.front_ends, recipe.waveform.copies) for recipe in scored}
            self._extractions.make(front_end for each in used for front_end in with_copies(*each))
        while (has_fits := self._executor.has_work()) or self._extraction:
            if has_fits:
                self._show_stage()
                self._sweep.fleet.await_cpu()
                run_on_tune(self._executor)
            elif self._extraction:
                self._leader.save_if_due(at_once=True)
                extraction, self._extraction = self._extraction, None
                if rest_s := self._extractions.run(extraction):
                    self.planner.admission.abandon(extraction, rest_s)

    def run(self) -> None:
        self._spend()
        self._sweep.progress.end_search()
        self.tick()
        for outer in self.planner.outer_folds:
            if not self.planner.rank(outer):
                where = "" if outer.name == MAIN_FOLD else f" of {outer.name}"
                raise RaysearchError(f"No trial{where} gave a model. {_why(list(outer.records.values()))}")
        self._leader.save_if_due(at_once=True)
        main = self.evidence[MAIN_FOLD].outer
        for space, study in main.studies.items():
            if any(record.error for record in study.records) and space not in main.contest.races:
                self._sweep.notes.append(f"The space '{space}' gave no model. {_why(study.records)}")

    def next_assignment(self, accepts: Callable[[Resources], bool], freed: Resources | None) -> Assignment | None:
        self._extraction = None
        # Under a budget the planner's order outranks a worker's reuse.
        for is_choosy in (True, False) if self._sweep.clock.budget_s is None and freed else (False,):
            for spend in self.planner.wanted():
                if self._is_meanwhile and (self.planner.is_settling or not self._sweep.fleet.awaits_gpu_worker):
                    return None
                if isinstance(spend, Extraction):
                    self._extraction = spend
                    return None
                fits = self._fits[spend.outer.name]
                share = fits.share(spend)
                is_possible = accepts(share or Resources()) and not (is_choosy and share not in (None, freed))
                if is_possible and (assignment := fits.assign(spend)):
                    return self._begun(spend, assignment)
        return None

    def tick(self) -> None:
        self._leader.save_if_due()
        progress = self._sweep.progress
        if self.planner.is_settling and progress.status.stage == "search" and not self._is_meanwhile:
            self._show_stage()
        if progress.status.stage == "search":
            progress.advance(self._trials_done)
        self._ask_for_workers()
        self.planner.admission.slots = self._sweep.pool.slots

    def _ask_for_workers(self) -> None:
        """For all the trials to come while there is a search, and then only for the fits in hand."""
        request, fleet, shares = self._sweep.inputs.request, self._sweep.fleet, self._executor.shares
        cpus, gpus = len(shares), math.ceil(sum(share.gpus for share in shares))
        if not self.planner.is_settling:
            to_come = self._trials_in_all() or sys.maxsize
            cpus = max(min(to_come - self._trials_done, request.concurrency or sys.maxsize), cpus)
            gpus = math.ceil(min(cpus * max((share.gpus for share in shares), default=0), fleet.hardware.gpus))
        fleet.want(cpus, gpus)
        fleet.tick()

    def _trials_in_all(self) -> int | None:
        trials = self._sweep.inputs.request.trials
        return trials and sum(min(trials, study.space.size or trials) for study in self._studies)

    def _begun(self, spend: Fitting, assignment: Assignment) -> Assignment:
        self.planner.begin(spend)
        self._show_spaces()

        def end(report: Report) -> None:
            assignment.on_end(report)
            self.planner.end(spend, report.seconds)
            running = [other for other in self.planner.running if other.outer is spend.outer]
            in_use = [other.trial for other in running if isinstance(other, Refit)]
            in_use += [member for other in running if isinstance(other, JointFit) for member in other.members]
            for trial in self.evidence[spend.outer.name].drop_weights(in_use):
                self.planner.forget(spend.outer, trial)
            self._show_spaces()

        return replace(assignment, on_end=end)

    def _show_stage(self) -> None:
        progress = self._sweep.progress
        if self.planner.is_settling and not self._is_meanwhile:
            progress.end_search()
            progress.stage("final models")
        else:
            progress.stage("search", self._trials_in_all(), done=self._trials_done)

    def _show_spaces(self) -> None:
        spaces = {name: SpaceStatus() for name in self._sweep.spaces}
        for study in self._studies:
            spaces[study.space.name].trials += len(study.records)
            spaces[study.space.name].running += len(study.running)
        contest = self.evidence[MAIN_FOLD].outer.contest
        for row in contest.space_rows():
            spaces[row.name].best = sign(contest.folds.metric) * row.score
        self._sweep.progress.status.spaces = spaces


def _outer_folds(sweep: Sweep) -> list[OuterFold]:
    request, corpus, metric = sweep.inputs.request, sweep.corpus, sweep.settings.record.ranked_by
    storage, outer_folds = open_storage(sweep.store.folder), []
    for name, partition in sweep.inputs.partitions.items():
        if name == MAIN_FOLD or not request.search_only:
            held = fixed_folds(sweep.store, name, corpus, partition, request.seed)
            if request.official_dev or len({corpus.clips[at].unit or at for at in partition.dev}) >= LARGE_DEV_CLIPS:
                held = held[:1]
            folds = Folds.of(corpus.task, metric, corpus.targets, corpus.groups, held)
            units = [corpus.clips[at].unit for at in folds.clips] if corpus.score_by else []
            folds = replace(folds, score_by=corpus.score_by, unit_names=units, min_sensitivity=request.min_sensitivity)
            contest = Contest(replace(folds, select_robust=request.select_robust, limits=request.limits))
            studies = {each: Study(storage, name, space, metric, request.seed) for each, space in sweep.spaces.items()}
            outer_folds.append(OuterFold(name, contest, studies, sum(corpus.clips[c].seconds for c in partition.train)))
    return outer_folds


def _why(records: Sequence[TrialRecord]) -> str:
    states = Counter(record.state for record in records if record.error)
    if not states:
        return "It needs a larger --budget."
    state, count = states.most_common(1)[0]
    cause = Counter(record.error for record in records if record.state == state).most_common(1)[0][0]
    return f"{count} of {len(records)} trials ended as {state}: {cause}"
