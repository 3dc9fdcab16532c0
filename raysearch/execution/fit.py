"""One fit as a worker receives it. Trials and the finalists' refits both go through here."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import ray
from threadpoolctl import threadpool_limits

from raysearch.corpus.corpus import Indices
from raysearch.corpus.task import Targets, Task
from raysearch.evaluation.metrics import scorer
from raysearch.execution.checkpoint import FileCheckpoint
from raysearch.families.base import Context, Labelled, Resources, Step
from raysearch.features.front_end import Features, FrontEnd
from raysearch.models.composite import Recipe


@dataclass(frozen=True)
class Material:
    """The clips that a fit may use, as indices into the shared features. No test label is among it."""

    task: Task
    metric: str
    train: Indices
    train_targets: Targets
    dev: Indices
    dev_targets: Targets
    test: Indices
    unlabelled: Indices


@dataclass(frozen=True)
class Fit:
    recipe: Recipe
    features: Mapping[FrontEnd, ray.ObjectRef]
    material: ray.ObjectRef
    resources: Resources
    seed: int
    deadline: float | None = None
    chosen: Mapping[str, Any] = field(default_factory=dict)
    warm_start: ray.ObjectRef | None = None
    checkpoint_uri: str | None = None

    # Tune copies a trial's configuration many times over, and prints it into names.
    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return "fit"


class Workbench:
    """A `Fit` unpacked on its worker."""

    def __init__(self, fit: Fit) -> None:
        self.family, self.config = fit.recipe.family, fit.recipe.config
        self.material: Material = ray.get(fit.material)
        self._frames = dict(zip(fit.features, ray.get(list(fit.features.values())), strict=True))
        material = self.material
        self.train = Labelled(self.features(material.train), material.train_targets)
        self.context = Context(
            task=material.task,
            score=scorer(material.metric, material.task),
            seed=fit.seed,
            device=claim_device(fit.resources),
            deadline=fit.deadline,
            chosen=fit.chosen,
            unlabelled=self.features(material.unlabelled) if len(material.unlabelled) else None,
            preview=self.features(material.test) if len(material.test) else None,
            warm_start=ray.get(fit.warm_start) if fit.warm_start else None,
            checkpoint=FileCheckpoint(fit.checkpoint_uri) if fit.checkpoint_uri else None,
        )

    def features(self, clips: Indices) -> Features:
        return {front_end: frames.take(clips) for front_end, frames in self._frames.items()}

    def search(self) -> Iterator[Step]:
        dev = Labelled(self.features(self.material.dev), self.material.dev_targets)
        return self.family.fit(self.config, self.train, dev, self.context)


def claim_device(resources: Resources) -> str:
    """Holds this process to its share of cores, and names the device that it was given."""
    _limit_threads(resources.cpus, "torch" in sys.modules)
    if not resources.gpus:
        return "cpu"
    import torch

    # A node may declare GPUs that this build of torch cannot use.
    return "cuda" if torch.cuda.is_available() else "cpu"


@lru_cache(maxsize=1)
def _limit_threads(cpus: int, has_torch: bool) -> None:
    threadpool_limits(cpus)
    if has_torch:
        sys.modules["torch"].set_num_threads(cpus)
