"""A sweep in progress: what every stage works with."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import ray

from raysearch.budget.clock import Clock
from raysearch.corpus.corpus import Corpus, Indices
from raysearch.corpus.splits import Partition
from raysearch.corpus.task import Outputs
from raysearch.evaluation.metrics import scorer
from raysearch.execution.fit import Fit, Material
from raysearch.execution.tasks import Pool
from raysearch.families.base import Hardware
from raysearch.features.front_end import FrontEnd
from raysearch.models.composite import Recipe
from raysearch.records import TrialRecord
from raysearch.shards.shared import SharedFeatures
from raysearch.spaces.space import Space
from raysearch.spaces.space_files import parse_space
from raysearch.sweeps.inputs import Inputs
from raysearch.sweeps.progress import Progress
from raysearch.sweeps.store import Settings, Store


@dataclass
class Sweep:
    store: Store
    settings: Settings
    inputs: Inputs
    hardware: Hardware
    clock: Clock
    progress: Progress
    notes: list[str] = field(default_factory=list)
    """What this run had to cut or could not do."""
    _materials: dict[tuple[bytes, ...], ray.ObjectRef] = field(default_factory=dict)

    @property
    def corpus(self) -> Corpus:
        return self.inputs.corpus

    @cached_property
    def spaces(self) -> list[Space]:
        return [parse_space(name, document) for name, document in self.settings.spaces.items()]

    @cached_property
    def shared(self) -> SharedFeatures:
        return SharedFeatures([*self.corpus.clips, *self.inputs.unlabelled], self.store.cache)

    @cached_property
    def pool(self) -> Pool:
        slots = min(self.inputs.request.concurrency or self.hardware.cpus, self.hardware.cpus)
        return Pool(slots, self.progress, self.notes)

    def score(self, clips: Indices, outputs: Outputs) -> float:
        """Signed so that higher is better."""
        return scorer(self.inputs.metric, self.corpus.task)(self.corpus.targets[clips], outputs)

    def references(self, front_ends: Iterable[FrontEnd]) -> dict[FrontEnd, ray.ObjectRef]:
        return {front_end: self.shared.reference(front_end) for front_end in front_ends}

    def fit(self, recipe: Recipe, partition: Partition, seed: int, **options: Any) -> Fit:
        return Fit(
            recipe=recipe,
            features=self.references(recipe.front_ends),
            material=self._material(partition),
            resources=recipe.family.resources(recipe.config, self.hardware),
            seed=seed,
            warm_start=self._warm_starts.get(recipe.document["family"]),
            **options,
        )

    def searched_path(self, trial: TrialRecord) -> Path:
        """The weights that a trial ended with."""
        return self.store.trial_path("searched", trial.fold, trial.space, trial.number)

    @cached_property
    def _warm_starts(self) -> dict[str, ray.ObjectRef]:
        return {family: ray.put(model.state) for family, model in self.inputs.warm_starts.items()}

    def _material(self, partition: Partition) -> ray.ObjectRef:
        """The one place where labels leave the driver for a fit."""
        key = partition.train.tobytes(), partition.dev.tobytes(), partition.test.tobytes()
        if key not in self._materials:
            targets = self.corpus.targets
            material = Material(
                task=self.corpus.task,
                metric=self.inputs.metric,
                train=partition.train,
                train_targets=targets[partition.train],
                dev=partition.dev,
                dev_targets=targets[partition.dev],
                test=partition.test,
                unlabelled=len(self.corpus) + np.arange(len(self.inputs.unlabelled)),
            )
            self._materials[key] = ray.put(material)
        return self._materials[key]
