"""The search stage: gives the dispatcher its fits, and stores what comes back."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from raysearch.errors import RaysearchError
from raysearch.execution.executor import Dispatcher
from raysearch.execution.fit import Fit
from raysearch.execution.worker import Report
from raysearch.families.base import ModelState
from raysearch.models.composite import Recipe
from raysearch.models.state_file import write_state
from raysearch.records import MAIN_FOLD, TrialRecord
from raysearch.remote.storage import checkpoint_folder
from raysearch.search.journal import open_storage
from raysearch.search.policy import Policy
from raysearch.search.study import Proposal, Study, seed_of
from raysearch.sweeps.finalists import finalists_of, seconds_after_search
from raysearch.sweeps.state import Sweep
from raysearch.sweeps.store import SpaceStatus

_GPU_SPEED_UP = 20
_WORKERS_START_S = 5.0


def search(sweep: Sweep, on_trial: Callable[[TrialRecord], None], is_embedded: bool) -> list[Study]:
    """Runs the trials that are still owed. `on_trial` hears of every finished trial, earlier ones included."""
    from raysearch.execution.tuner import run_search  # Not before Ray starts, when `connect` imports Tune for free.

    request, partitions = sweep.inputs.request, sweep.inputs.partitions
    storage = open_storage(sweep.store.folder)
    folds = [MAIN_FOLD] if request.search_only else partitions
    studies = [
        Study(storage, fold, space, sweep.inputs.metric, request.seed, len(partitions[fold].dev))
        for fold in folds
        for space in sweep.spaces
    ]
    for study in studies:
        for record in study.records:
            on_trial(record)
    host = _Host(sweep, studies, on_trial, is_embedded)
    total = sum(min(request.trials, s.space.size or request.trials) for s in studies) if request.trials else None
    sweep.progress.stage("search", total, done=sum(len(study.records) for study in studies))
    policy = Policy(request.trials, host.guess_seconds, tries_every_space=bool(request.spaces))
    run_search(Dispatcher(studies, policy, sweep.hardware, sweep.pool.slots, host))
    host.tick()
    _account_for_failures(sweep, studies)
    return studies


class _Host:
    def __init__(
        self, sweep: Sweep, studies: Sequence[Study], on_trial: Callable[[TrialRecord], None], is_embedded: bool
    ) -> None:
        self._sweep, self._studies, self._on_trial, self._is_embedded = sweep, studies, on_trial, is_embedded
        self._checkpoints = checkpoint_folder(sweep.store, sweep.inputs.request.storage, is_embedded)
        self._kept = {study: finalists_of(study) for study in studies}
        self._owed_s = {study: seconds_after_search(sweep, study, studies) for study in studies}
        self._train_seconds = {
            fold: sum(sweep.corpus.clips[clip].seconds for clip in partition.train)
            for fold, partition in sweep.inputs.partitions.items()
        }

    def guess_seconds(self, study: Study) -> float:
        family = study.space.family
        seconds = family.relative_cost * self._train_seconds[study.fold] / 1000
        return seconds / _GPU_SPEED_UP if self._sweep.hardware.gpus and family.prune_after else seconds

    def fit(self, study: Study, proposal: Proposal) -> Fit:
        sweep = self._sweep
        seed = seed_of(sweep.inputs.request.seed, study.fold, study.space.name, proposal.number)
        partition = sweep.inputs.partitions[study.fold]
        if study.fold != MAIN_FOLD:  # Only the main search's variants are tabulated.
            partition = replace(partition, test=partition.test[:0])
        identity = json.dumps([sweep.settings.record.uid, seed, proposal.config], sort_keys=True)
        checkpoint = self._checkpoints and self._checkpoints(hashlib.sha256(identity.encode()).hexdigest()[:24])
        return sweep.fit(Recipe(proposal.config), partition, seed, checkpoint_uri=checkpoint)

    def search_deadline(self) -> float:
        return self._sweep.clock.search_deadline(_WORKERS_START_S + sum(self._owed_s.values()) / self._sweep.pool.slots)

    def neighbours(self) -> int:
        return 0 if self._is_embedded else self._sweep.store.neighbours()

    def keep(self, study: Study, proposal: Proposal, report: Report) -> None:
        where = study.fold, study.space.name, proposal.number
        self._sweep.notes += [f"{study.space.name}: {note}" for note in report.notes]
        if report.model is not None:
            write_state(self._sweep.store.trial_path("searched", *where), report.model)
        if report.variants and study.fold == MAIN_FOLD:
            rows = [variant.columns | {"dev": study.sign * variant.score} for variant in report.variants]
            previews = {str(at): v.preview for at, v in enumerate(report.variants) if v.preview is not None}
            write_state(self._sweep.store.trial_path("variants", *where), ModelState({"rows": rows}, previews))

    def recorded(self, study: Study, record: TrialRecord) -> None:
        kept = finalists_of(study)
        for other in [*self._kept[study], record]:
            if other.number not in {finalist.number for finalist in kept}:
                self._sweep.searched_path(other).unlink(missing_ok=True)
        if kept != self._kept[study]:
            self._kept[study] = kept
            rivals = [other for other in self._studies if other.fold == study.fold]
            self._owed_s |= {rival: seconds_after_search(self._sweep, rival, rivals) for rival in rivals}
        self._on_trial(record)

    def tick(self) -> None:
        spaces = {space.name: SpaceStatus() for space in self._sweep.spaces}
        for study in self._studies:
            status = spaces[study.space.name]
            status.trials += len(study.records)
            status.running += len(study.running)
            if study.fold == MAIN_FOLD and study.best:
                status.best = study.best[0].score
        self._sweep.progress.status.spaces = spaces
        self._sweep.progress.advance(sum(status.trials for status in spaces.values()))


def _account_for_failures(sweep: Sweep, studies: Sequence[Study]) -> None:
    for fold in dict.fromkeys(study.fold for study in studies):
        of_fold = [study for study in studies if study.fold == fold]
        if not any(study.best for study in of_fold):
            where = "" if fold == MAIN_FOLD else f" of {fold}"
            raise RaysearchError(f"No trial{where} gave a model. {_why([r for s in of_fold for r in s.records])}")
    for study in studies:
        if study.fold == MAIN_FOLD and not study.best:
            sweep.notes.append(f"The space '{study.space.name}' gave no model. {_why(study.records)}")


def _why(records: Sequence[TrialRecord]) -> str:
    causes = Counter(f"{record.state}: {record.error}" for record in records if record.error)
    if not causes:
        return "It needs a larger --budget."
    cause, count = causes.most_common(1)[0]
    return f"{count} of {len(records)} trials ended as {cause}"
