"""A sweep in progress: what its stages have in common."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import ray

from raysearch.budget.clock import Clock
from raysearch.corpus.corpus import Corpus, Indices
from raysearch.corpus.heard import Heard
from raysearch.corpus.task import Outputs
from raysearch.evaluation.scores import Scores
from raysearch.execution.tasks import Pool
from raysearch.families.base import Hardware
from raysearch.features.front_end import FrontEnd
from raysearch.models.evaluate import score_clips
from raysearch.shards.shared import SharedFeatures
from raysearch.spaces.space import Space
from raysearch.spaces.space_files import parse_space
from raysearch.sweeps.inputs import Inputs, trained_on
from raysearch.sweeps.progress import Progress
from raysearch.sweeps.store import Store, SweepSettings


@dataclass
class Sweep:
    store: Store
    settings: SweepSettings
    inputs: Inputs
    hardware: Hardware
    clock: Clock
    progress: Progress
    notes: list[str] = field(default_factory=list)
    """What this run had to cut or could not do."""

    @property
    def corpus(self) -> Corpus:
        return self.inputs.corpus

    @cached_property
    def spaces(self) -> dict[str, Space]:
        return {name: parse_space(name, document) for name, document in self.settings.spaces.items()}

    @cached_property
    def heard(self) -> dict[str, Heard]:
        """What each outer fold's models learn from."""
        inputs, by_fold = self.inputs, {}
        for fold, partition in inputs.partitions.items():
            learnt = [self.corpus.clips[at] for at in (*partition.train, *partition.dev)]
            heard = Heard.of([*learnt, *inputs.unlabelled], [self.corpus.clips[at] for at in partition.test])
            by_fold[fold] = heard.after(inputs.warm_start.heard) if inputs.warm_start.heard else heard
        return by_fold

    @cached_property
    def pool(self) -> Pool:
        slots = min(self.inputs.request.concurrency or self.hardware.cpus, self.hardware.cpus)
        return Pool(slots, self.progress.tick, self.notes)

    def assess(self, clips: Indices, outputs: Outputs) -> Scores:
        return score_clips(self.corpus, clips, outputs, self.inputs.request.breakdown, self.inputs.request.seed)

    def references(self, front_ends: Iterable[FrontEnd], copies: int = 0) -> dict[FrontEnd, ray.ObjectRef]:
        return {front_end: self._shared.reference(front_end, copies) for front_end in front_ends}

    @cached_property
    def _shared(self) -> SharedFeatures:
        return SharedFeatures(self.inputs.all_clips, self.store.cache, trained_on(self.inputs.partitions.values()))
