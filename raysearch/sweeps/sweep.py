"""A sweep in progress: what its stages have in common."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import ray

from raysearch.budget.clock import Clock
from raysearch.cluster.fleet import Fleet
from raysearch.corpus.corpus import Corpus
from raysearch.evaluation.scores import Scores
from raysearch.execution.calls import Pool
from raysearch.families.base import Hardware
from raysearch.features.front_end import FrontEnd
from raysearch.models.decisions import Decisions
from raysearch.models.evaluate import score_decisions
from raysearch.models.familiar import Familiar
from raysearch.records import MAIN_FOLD
from raysearch.shards.shared import SharedFeatures
from raysearch.spaces.space import Space
from raysearch.spaces.space_files import parse_space
from raysearch.sweeps.inputs import Inputs
from raysearch.sweeps.progress import Progress
from raysearch.sweeps.store import Store, SweepSettings

_FEW_PARTS = 3


@dataclass
class Sweep:
    store: Store
    settings: SweepSettings
    inputs: Inputs
    fleet: Fleet
    features: SharedFeatures
    clock: Clock
    progress: Progress
    notes: list[str] = field(default_factory=list)
    """What this run had to cut or could not do."""

    @property
    def hardware(self) -> Hardware:
        return self.fleet.hardware

    @property
    def corpus(self) -> Corpus:
        return self.inputs.corpus

    @cached_property
    def spaces(self) -> dict[str, Space]:
        return {name: parse_space(name, document) for name, document in self.settings.spaces.items()}

    @cached_property
    def familiar(self) -> Familiar:
        main = self.inputs.partitions[MAIN_FOLD]
        return Familiar.of_corpus(self.corpus, np.union1d(main.train, main.dev))

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.fleet, self.notes, self.inputs.request.concurrency)

    def assess(self, decisions: Decisions, is_winner: bool) -> Scores:
        """Intervals take long for many labels, so only the winner then gets them."""
        request, with_intervals = self.inputs.request, is_winner or len(self.corpus.task.parts) <= _FEW_PARTS
        return score_decisions(self.corpus, decisions, request.breakdown, request.seed, with_intervals)

    def references(self, front_ends: Iterable[FrontEnd], copies: int = 0) -> dict[FrontEnd, ray.ObjectRef]:
        return {front_end: self.features.reference(front_end, copies) for front_end in front_ends}
