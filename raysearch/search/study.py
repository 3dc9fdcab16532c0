"""One space on one fold: Optuna proposes its configurations, judges its pruning and records its trials."""

import bisect
import json
import warnings
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from raysearch.evaluation.metrics import sign
from raysearch.families.base import RUNG_FACTOR
from raysearch.models.composite import Recipe
from raysearch.records import TrialRecord
from raysearch.reporting.tables import flatten
from raysearch.search.importance import importances
from raysearch.search.journal import RECORD
from raysearch.search.sampler import Sampler
from raysearch.seeds import seed_of
from raysearch.spaces.parameters import Choice, Range, Values
from raysearch.spaces.space import Space, config_document

_LEAST_FOR_IMPORTANCES = 8
_REPEATS_BEFORE_RANDOM = 3
_REPEATS_BEFORE_EXHAUSTED = 300
_UNFINISHED = ("out_of_time", "lost")


@dataclass(frozen=True)
class Proposal:
    number: int
    config: dict[str, Any]
    is_listed: bool
    """From the space's `try_first`, or left unfinished by an earlier run: the pruner never stops it."""
    trial: optuna.Trial
    rung: int
    key: str


class Study:
    def __init__(self, storage: optuna.storages.BaseStorage, fold: str, space: Space, metric: str, seed: int) -> None:
        self.fold, self.sign, self.rungs = fold, sign(metric), space.rungs
        self.running: dict[int, Proposal] = {}
        self.records: list[TrialRecord] = []
        self.best: list[TrialRecord] = []
        """The trials that ran to their end with a score, best first."""
        self.seconds: list[float] = []
        """Of the trials that ran as long as they were let, less those that an earlier run's deadline cut."""
        self.is_exhausted = False
        self._seed = seed
        self._study = optuna.create_study(
            storage=storage,
            study_name=f"{fold}/{space.name}",
            direction="maximize",
            load_if_exists=True,
            pruner=optuna.pruners.SuccessiveHalvingPruner(space.family.prune_after or 1, RUNG_FACTOR),
        )
        self._resume()
        self.rung = len(self.rungs) - 1
        self._take_up(self.rungs[-1])

    @property
    def rung_reached(self) -> int:
        """The highest whose features some trial has had."""
        used = {(recipe.front_ends, recipe.waveform.copies) for recipe in (Recipe(r.config) for r in self.records)}
        reached = (
            rung
            for rung, space in enumerate(self.rungs)
            for front_ends, copies in used
            if space.copies <= copies and set(front_ends) <= set(space.front_ends())
        )
        return max(reached, default=0)

    def move_to(self, rung: int) -> None:
        """From now on, trials are of that version of the space. The best one so far is tried again first."""
        if rung != self.rung:
            self.rung = rung
            self._take_up(self.rungs[rung])

    @property
    def started(self) -> int:
        """Less those that an earlier run left unfinished, and those of a lower rung."""
        return len(self._tried) + len(self.running)

    def propose(self) -> Proposal | None:
        """The next configuration: valid, and not tried before. None once the space holds no other."""
        taken = {record.number for record in self.records} | set(self.running)
        number = min(set(range(len(taken) + 1)) - taken)
        tried = self._tried | {proposal.key for proposal in self.running.values()}
        for attempt in range(_REPEATS_BEFORE_EXHAUSTED if len(tried) != self.space.size else 0):
            is_listed = bool(self._listed)
            trial = self._ask(number, attempt, self._listed.pop(0) if is_listed else {})
            values = self.space.nearest_valid(trial.params)
            config = config_document(self.space.family_name, self.space.config(values))
            if (key := _key(config)) in tried:
                self._study.tell(trial, state=TrialState.FAIL)
                continue
            if values != trial.params:  # The sampler must learn from what is run.
                self._study.tell(trial, state=TrialState.FAIL)
                trial = self._ask(number, attempt, values)
            self.running[number] = Proposal(number, config, is_listed, trial, self.rung, key)
            return self.running[number]
        self.is_exhausted = True
        return None

    def should_prune(self, proposal: Proposal, progress: int, signed_score: float) -> bool:
        if self.space.family.prune_after is None:
            return False
        with warnings.catch_warnings(action="ignore"):  # A retried trial reports the same steps again.
            proposal.trial.report(signed_score, progress)
        return proposal.trial.should_prune() and not proposal.is_listed

    def finish(self, proposal: Proposal, record: TrialRecord) -> None:
        proposal.trial.set_user_attr(RECORD, record.model_dump())
        self._tell(proposal.trial.number, record)
        del self.running[proposal.number]
        self._remember(record)
        if proposal.rung == self.rung:
            self._count(record)

    def importances(self) -> dict[str, float]:
        """Each searched parameter's share of the variance in score; empty while there are too few trials."""
        whole = [record for record in self.best if record.state == "complete"]
        if len(whole) < _LEAST_FOR_IMPORTANCES:
            return {}
        # Whatever else differs between rungs is fitted too, lest a searched setting get its credit.
        shares = importances([flatten(record.config) for record in whole], [record.score or 0.0 for record in whole])
        return {key: share for key, share in shares.items() if key in self.space.parameters}

    def _ask(self, number: int, attempt: int, fixed: dict[str, Any]) -> optuna.Trial:
        # A sampler of its own for each proposal makes a resumed search go on as an unbroken one would.
        seed = seed_of(self._seed, self.fold, self.space.name, number, attempt)
        with warnings.catch_warnings(action="ignore"):
            self._study.sampler = (
                Sampler(seed, self._study)
                if attempt < _REPEATS_BEFORE_RANDOM and not fixed
                else optuna.samplers.RandomSampler(seed)
            )
            if fixed:
                self._study.sampler = optuna.samplers.PartialFixedSampler(fixed, self._study.sampler)
            return self._study.ask(self._distributions)

    def _resume(self) -> None:
        """Takes in the journal's trials."""
        for trial in self._study.get_trials(deepcopy=False):
            if RECORD in trial.user_attrs:
                record = TrialRecord.model_validate(trial.user_attrs[RECORD])
                self._remember(record)
                if not trial.state.is_finished():
                    self._tell(trial.number, record)
            elif trial.state == TrialState.RUNNING:
                # Its driver died. The number is free again, and the same seed proposes it anew.
                self._study.tell(trial.number, state=TrialState.FAIL)

    def _take_up(self, space: Space) -> None:
        """Counts the trials that this very space could have proposed, and lists what to try first."""
        self.space, self.is_exhausted, self.seconds, self._tried = space, False, [], set[str]()
        self._distributions = {key: _distribution(parameter) for key, parameter in space.parameters.items()}
        current: list[tuple[TrialRecord, Values]] = []
        worth_repeating: list[Values] = []
        for trial in self._study.get_trials(deepcopy=False):
            if RECORD in trial.user_attrs:
                record = TrialRecord.model_validate(trial.user_attrs[RECORD])
                values = {key: value for key, value in trial.params.items() if key in space.parameters}
                valid = space.nearest_valid(values) if len(values) == len(space.parameters) else None
                if valid is not None and space.config(valid) == Recipe(record.config).config:
                    current.append((record, valid))
                elif record.state in _UNFINISHED or record in self.best[:1]:
                    worth_repeating.append((space.try_first or [{}])[0] | values)
        for record, _ in current:
            if record.state not in _UNFINISHED:
                self._count(record)
        again = {_key(record.config): values for record, values in current if _key(record.config) not in self._tried}
        listed = [*worth_repeating, *space.try_first]
        untried = [entry for entry in listed if not any(entry.items() <= values.items() for _, values in current)]
        self._listed = [*again.values(), *untried]

    def _tell(self, optuna_number: int, record: TrialRecord) -> None:
        if record.score is not None and record.state != "pruned":
            self._study.tell(optuna_number, self.sign * record.score)
        else:
            # TPE ignores failed trials and counts pruned ones as poor. A lost worker says nothing of a configuration.
            self._study.tell(optuna_number, state=TrialState.FAIL if record.state == "lost" else TrialState.PRUNED)

    def _count(self, record: TrialRecord) -> None:
        self._tried.add(_key(record.config))
        if record.state in ("complete", "pruned", "out_of_time") and record.seconds:
            self.seconds.append(record.seconds)

    def _remember(self, record: TrialRecord) -> None:
        self.records.append(record)
        if record.score is not None and record.state != "pruned":
            bisect.insort(self.best, record, key=lambda r: (-self.sign * (r.score or 0.0), r.number))


def _key(config: dict[str, Any]) -> str:
    """With the defaults of any settings that were added after a record was stored."""
    return json.dumps(Recipe(config).config.model_dump(mode="json"), sort_keys=True)


def _distribution(parameter: Choice | Range) -> BaseDistribution:
    if isinstance(parameter, Choice):
        return CategoricalDistribution(parameter.values)
    if parameter.integer:
        return IntDistribution(int(parameter.low), int(parameter.high), parameter.log, int(parameter.step or 1))
    return FloatDistribution(parameter.low, parameter.high, parameter.log, parameter.step)
