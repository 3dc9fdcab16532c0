"""The driver's side of a search: what to start next, what to stop, and what to try again."""

import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import ray

from raysearch.execution.fit import Fit
from raysearch.execution.worker import Report, failure_state
from raysearch.families.base import Hardware, Resources
from raysearch.records import TrialRecord
from raysearch.search.policy import Policy
from raysearch.search.study import Proposal, Study

KEPT_MODELS = 3
"""A space's finalists come from its best trials, whose weights are therefore kept."""
_ATTEMPTS = 3
_LONGEST_TRIAL = 0.5
"""Of a fold's share of the search time."""
_GRACE_S = 10.0


class Host(Protocol):
    """What a search needs from the sweep around it."""

    def fit(self, study: Study, proposal: Proposal) -> Fit: ...
    def search_deadline(self) -> float: ...
    def neighbours(self) -> int: ...
    def keep(self, study: Study, proposal: Proposal, report: Report) -> None: ...
    def recorded(self, study: Study, record: TrialRecord) -> None: ...
    def tick(self) -> None: ...


@dataclass(frozen=True)
class Job:
    study: Study
    proposal: Proposal
    fit: Fit
    attempt: int = 1

    @property
    def keep_above(self) -> float:
        best = self.study.best
        if self.proposal.number == 0 or len(best) < KEPT_MODELS:
            return -math.inf
        return self.study.sign * (best[KEPT_MODELS - 1].score or 0.0)


class Dispatcher:
    def __init__(self, studies: Sequence[Study], policy: Policy, hardware: Hardware, slots: int, host: Host) -> None:
        self.running: dict[str, Job] = {}
        self.host, self.slots = host, slots
        self._studies, self._policy, self._hardware = studies, policy, hardware
        self._waiting: deque[Job] = deque()
        self._shares: dict[str, Resources] = {}
        self._freed: Resources | None = None
        self._sweeps_sharing = 1 + host.neighbours()
        self._deadline = host.search_deadline()
        folds = len({study.fold for study in studies})
        self._longest_trial_s = max(self._left_s * min(1, _LONGEST_TRIAL * slots / folds), _GRACE_S)

    @property
    def has_work(self) -> bool:
        return bool(self._waiting) or self._choose(self._studies) is not None

    @property
    def is_overdue(self) -> bool:
        """Trials stop themselves at their deadline. This is for one that hangs, or never gets a worker."""
        deadlines = [job.fit.deadline or math.inf for job in self.running.values()]
        return time.time() > max([self._deadline, *deadlines]) + _GRACE_S and not self._bare_folds()

    def start(self, trial_id: str) -> Job | None:
        if len(self.running) >= self._fair_slots or not (self._waiting or self._propose()):
            return None
        if self.running and not self._has_room(self._waiting[0].fit.resources):
            return None
        self.running[trial_id] = self._waiting.popleft()
        return self.running[trial_id]

    def report(self, trial_id: str, report: Report) -> bool:
        """Whether the trial goes on."""
        job = self.running[trial_id]
        if report.state is None:
            assert report.signed_score is not None
            if not job.study.should_prune(job.proposal, report.progress, report.signed_score):
                return True
            report.state = "pruned"
        self._end(trial_id, report, is_lost=False)
        return False

    def lose(self, trial_id: str, error: BaseException) -> None:
        """The trial's worker or node has died."""
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        self._end(trial_id, Report(state=failure_state(error), node="", error=cause), is_lost=True)

    def abandon_all(self) -> None:
        for job in [*self.running.values(), *self._waiting]:
            job.study.abandon(job.proposal)

    @property
    def _left_s(self) -> float:
        return self._deadline - time.time()

    @property
    def _fair_slots(self) -> int:
        """Reused workers are never handed back, so a sweep that took them all would starve its neighbours."""
        return min(self.slots, max(self._hardware.cpus // self._sweeps_sharing, 1))

    def _bare_folds(self) -> set[str]:
        return {study.fold for study in self._studies} - {study.fold for study in self._studies if study.best}

    def _choose(self, among: Sequence[Study]) -> Study | None:
        chosen = self._policy.choose(self._studies, among, self._left_s, self.slots) if self._left_s > 0 else None
        if chosen is None and math.isfinite(self._deadline):
            # However small the budget, each fold needs one model.
            bare = self._bare_folds() - {study.fold for study in self._studies if study.running}
            untried = [study for study in among if study.fold in bare and not study.started]
            return min(untried, key=self._policy.guess_seconds, default=None)
        return chosen

    def _propose(self) -> bool:
        while True:
            among = [s for s in self._studies if self._has_room(self._shares.get(s.space.name)) or not self.running]
            # Ray reuses the freed worker only for an equal share. Under a budget the policy outranks that.
            alike = [s for s in among if self._shares.get(s.space.name, self._freed) == self._freed]
            study = (self._choose(alike) if math.isinf(self._deadline) else None) or self._choose(among)
            if study is None:
                return False
            if proposal := study.propose():
                fit = self.host.fit(study, proposal)
                if math.isfinite(self._deadline):
                    least_s = _GRACE_S if study.fold in self._bare_folds() else 0.0
                    fit = replace(fit, deadline=time.time() + max(min(self._left_s, self._longest_trial_s), least_s))
                self._shares[study.space.name] = fit.resources
                self._waiting.append(Job(study, proposal, fit))
                return True

    def _has_room(self, share: Resources | None) -> bool:
        shares = [share or Resources(), *(job.fit.resources for job in self.running.values())]
        cpus, gpus = sum(share.cpus for share in shares), sum(share.gpus for share in shares)
        return cpus <= self._hardware.cpus and gpus <= self._hardware.gpus / self._sweeps_sharing + 1e-6

    def _end(self, trial_id: str, report: Report, is_lost: bool) -> None:
        job = self.running.pop(trial_id)
        study, share = job.study, job.fit.resources
        self._freed, self._sweeps_sharing = share, 1 + self.host.neighbours()
        if report.state == "out_of_memory":
            larger = self._larger(share)
            if larger != share:
                self._waiting.append(replace(job, fit=replace(job.fit, resources=larger)))
                return
        elif is_lost and job.attempt < _ATTEMPTS:
            self._waiting.append(replace(job, attempt=job.attempt + 1))
            return
        assert report.state is not None
        record = TrialRecord(
            space=study.space.name,
            fold=study.fold,
            number=job.proposal.number,
            state=report.state,
            config=job.proposal.config,
            score=None if report.signed_score is None else study.sign * report.signed_score,
            chosen=report.chosen,
            curves=report.curves,
            progress=report.progress,
            started_at=report.started_at,
            seconds=report.seconds,
            node=report.node,
            error=report.error,
        )
        # The weights reach the disk before the record that promises them.
        self.host.keep(study, job.proposal, report)
        study.finish(job.proposal, record)
        self.host.recorded(study, record)
        self._deadline = self.host.search_deadline()

    def _larger(self, share: Resources) -> Resources:
        """A share does not cap memory, but a larger one leaves fewer neighbours to compete for it."""
        if share.gpus:
            return replace(share, gpus=1 if share.gpus >= 0.5 else 0.5)
        largest_node = max(int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"])
        return replace(share, cpus=max(share.cpus, min(2, largest_node)))
