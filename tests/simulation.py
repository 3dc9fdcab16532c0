"""Models whose true scores are known, and a sweep of them on a fake clock. No audio, no Ray."""

import heapq
import itertools
from dataclasses import dataclass, field

import numpy as np
import optuna

from raysearch.budget.admission import Admission
from raysearch.budget.clock import Clock
from raysearch.budget.costs import Costs
from raysearch.budget.planner import Planner
from raysearch.budget.spends import Extraction, NewTrial, OuterFold
from raysearch.families.base import Hardware
from raysearch.records import TrialRecord
from raysearch.search.study import Study
from raysearch.selection.contest import Contest
from raysearch.selection.folds import Folds
from raysearch.spaces.space_files import parse_space
from raysearch.tasks import Classes

TASK = Classes(("a", "b", "c"))
CLIPS, FOLDS = 240, 4
QUALITY = {"quality": {"min": 0.0, "max": 1.0}}


def make_folds(clips=CLIPS):
    """Twelve speakers, three to a fold."""
    held = np.split(np.arange(clips), FOLDS)
    return Folds.of(TASK, "accuracy", np.arange(clips) % 3.0, np.arange(clips) * 12 // clips, held)


def outputs_of(folds, skill, random):
    """The right class leads by `skill`, in units of the noise."""
    return (skill * np.eye(3)[folds.targets.astype(int)] + random.normal(size=(len(folds.clips), 3))).astype(np.float32)


def true_score(skill):
    folds = make_folds(120_000)
    return folds.score(outputs_of(folds, skill, np.random.default_rng(0)))


@dataclass(frozen=True)
class Kind:
    """A space all of whose trials are truly as good as each other."""

    skill: float = 1.0
    fit_s: float = 5.0
    guess_s: float = 1.0
    extraction_s: float = 0.0
    scores_every_fold: bool = False
    fails: bool = False
    copies: int = 0
    ladder: int = 0
    """Each copy, and each entry of a ladder, takes as long to extract as the clips do."""


@dataclass(frozen=True)
class _Guessed(Costs):
    kinds: dict[str, Kind]

    def guess_s(self, outer, study):
        return self.kinds[study.space.name].guess_s


@dataclass
class Simulation:
    kinds: dict[str, Kind]
    budget_s: float | None
    trials: int | None = None
    are_named: bool = False
    portfolio: tuple[str, ...] = ()
    seed: int = 0
    restart_s: float = 0.0
    now: float = 0.0
    begun: list = field(default_factory=list)
    """The time and the spend."""

    def __post_init__(self):
        storage, self._random = optuna.storages.InMemoryStorage(), np.random.default_rng(self.seed)
        studies = {}
        for name, kind in self.kinds.items():
            family = "tests.toy_family:" + ("EVERY_FOLD" if kind.scores_every_fold else "FAMILY")
            ladder = [{"features": {"detail": detail}} for detail in range(-kind.ladder, 0)]
            sections = {"model": QUALITY, "waveform": {"copies": kind.copies}, "ladder": ladder}
            space = parse_space(name, {"family": family, **sections})
            studies[name] = Study(storage, "main", space, "accuracy", self.seed)
        self.outer = OuterFold("main", Contest(make_folds()), studies, train_audio_s=1000)
        self.extracted = dict.fromkeys(self.kinds, -1)
        self.clock = Clock(self.budget_s, started_at=0, now=lambda: self.now)
        costs = _Guessed([self.outer], Hardware(2), self.kinds)
        self.admission = Admission([self.outer], costs, 2, self.budget_s, self._lacking_s, self.are_named)
        self.planner = Planner(self.admission, self.clock, self.trials, self.portfolio)
        self._outputs, self._folds_run = {}, {}

    def run(self):
        running, order = [], itertools.count()
        while True:
            spend = next(self.planner.wanted(), None) if len(running) < 2 else None
            if isinstance(spend, Extraction) and not running:
                self.begun.append((self.now, spend))
                self.now += spend.seconds
                self.extracted |= spend.spaces
            elif spend and not isinstance(spend, Extraction):
                self.begun.append((self.now, spend))
                self.planner.begin(spend)
                if isinstance(spend, NewTrial):
                    spend.study.move_to(spend.rung)
                proposal = spend.study.propose() if isinstance(spend, NewTrial) else None
                space = spend.study.space.name if proposal else self.outer.records[spend.trial].space
                fit_s = self.kinds[space].fit_s
                seconds = min(fit_s, max(spend.deadline - self.now, 0))
                heapq.heappush(running, (self.now + seconds, next(order), spend, proposal, space, seconds))
            elif running:
                self.now, _, *ended = heapq.heappop(running)
                self._end(*ended)
            else:
                self.planner.rank(self.outer)
                return self

    def _lacking_s(self, spaces):
        seconds = sum(self.kinds[s].extraction_s * max(rung - self.extracted[s], 0) for s, rung in spaces.items())
        return seconds and seconds + self.restart_s

    def trials_of(self, space):
        return len(self.outer.studies[space].records)

    def _end(self, spend, proposal, space, seconds):
        kind, folds = self.kinds[space], self.outer.contest.folds
        if proposal:
            state = "failed" if kind.fails else "out_of_time" if seconds < kind.fit_s else "complete"
            where = {"space": space, "fold": "main", "number": proposal.number, "config": proposal.config}
            record = TrialRecord(state=state, started_at=self.now - seconds, seconds=seconds, progress=1, **where)
            self.outer.records[record.name] = record
            if not kind.fails:  # A trial that is cut still has its best epoch.
                self._outputs[record.name] = outputs_of(folds, kind.skill * seconds / kind.fit_s, self._random)
                self._folds_run[record.name] = set(range(FOLDS if kind.scores_every_fold else 1))
                record.score = folds.score(self._keep(space, record.name, 0))
            spend.study.finish(proposal, record)
        elif seconds == kind.fit_s:
            self._folds_run[spend.trial].add(spend.held_out)
            self._keep(space, spend.trial, spend.held_out)
        self.planner.end(spend, seconds)

    def _keep(self, space, trial, held_out):
        depth = next(fold for fold in itertools.count() if fold not in self._folds_run[trial])
        outputs = self._outputs[trial][: self.outer.contest.folds.edges[depth]]
        self.outer.contest.enter(space, trial, outputs)
        self.outer.weights.setdefault(trial, set()).add(held_out)
        return outputs
