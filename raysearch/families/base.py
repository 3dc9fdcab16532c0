"""The one interface between a model family and everything that searches, scores and stores it."""

import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from raysearch.corpus.corpus import Indices
from raysearch.features.front_end import Features, FrontEnd
from raysearch.features.gauge import Gauge
from raysearch.section import Section
from raysearch.tasks import Outputs, Targets, Task

RUNG_FACTOR = 2
"""Each rung of the pruner lies this many times further on, and one trial in this many passes it."""


@dataclass(frozen=True)
class Hardware:
    """What a sweep may use, counting workers that the autoscaler has yet to start."""

    cpus: int
    gpus: int = 0
    gpu_bytes: float = math.inf
    """The memory of one card."""


@dataclass(frozen=True)
class Situation:
    """What a space may suit itself to."""

    hardware: Hardware
    clips: int
    audio_seconds: float
    budget_s: float | None = None
    augment: bool = True
    is_named: bool = True
    """Whether the user asked for the space, rather than for every family."""
    gauge: Gauge = field(default_factory=Gauge)


@dataclass(frozen=True)
class Upgrade:
    """What a larger budget would let a space use."""

    what: str
    extraction_s: float
    budget_share: float
    """The most of a budget that `suit` gives to the extraction."""


@dataclass(frozen=True)
class Resources:
    """One trial's share. Keep to a few values: Ray reuses an actor only for an equal request."""

    cpus: int = 1
    gpus: float = 0


@dataclass(frozen=True)
class Labelled:
    """The rows are the clips and then, in the same order, each of their perturbed copies."""

    features: Features
    targets: Targets
    shares: tuple[float, ...] = (1.0,)
    """What the clips count for in training, and then what each copy does. They sum to 1."""

    @property
    def clean(self) -> "Labelled":
        return self.with_copies(0)

    def with_copies(self, most: int) -> "Labelled":
        """The first copies alone, which then count for all."""
        copies = min(most, len(self.shares) - 1)
        rows = np.arange(len(self.targets) // len(self.shares) * (1 + copies))
        shares = (self.shares[0], *[(1 - self.shares[0]) / copies] * copies) if copies else (1.0,)
        return Labelled({key: frames.take(rows) for key, frames in self.features.items()}, self.targets[rows], shares)


@dataclass(frozen=True)
class ModelState:
    """Everything that a fit learnt, in forms that JSON and safetensors hold."""

    facts: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


class Checkpoint(Protocol):
    """Where a long fit keeps its progress, so that a retry need not start again."""

    def due(self) -> bool: ...
    def save(self, state: ModelState) -> None: ...
    def load(self) -> ModelState | None: ...


@dataclass(frozen=True)
class Context:
    task: Task
    score: Callable[[Targets, Outputs], float]
    """The sweep's metric, signed so that higher is better."""
    seed: int = 0
    device: str = "cpu"
    deadline: float | None = None
    """The `time.time()` by which the fit must have yielded its last step."""
    chosen: Mapping[str, Any] = field(default_factory=dict)
    """For a fit without dev clips: the `Step.chosen` that the search arrived at."""
    unlabelled: Features | None = None
    preview: Features | None = None
    """The test clips, without labels, for `Variant.preview` alone. Nothing is fitted to them."""
    warm_start: ModelState | None = None
    checkpoint: Checkpoint | None = None
    folds: Sequence[Indices] = ()
    """For a family that `scores_every_fold`: the clips of train to hold out in turn, with their copies, after dev."""

    def is_late(self) -> bool:
        return self.deadline is not None and time.time() >= self.deadline


class Model(ABC):
    """A fitted model. A clip's result does not depend on the clips that come with it."""

    @abstractmethod
    def predict(self, features: Features) -> Outputs: ...

    @abstractmethod
    def embed(self, features: Features) -> NDArray[np.float32]:
        """[clips, dimensions]: the representation that the prediction is made from."""

    @abstractmethod
    def state(self) -> ModelState: ...

    def attention(self, features: Features) -> NDArray[np.float32] | None:
        """[queries, frames]: where the model looks in the first clip, if it has attention."""
        return None


@dataclass(frozen=True)
class Variant:
    """One of several models that a single fit tries, such as a checkpoint's representation."""

    columns: dict[str, Any]
    score: float
    preview: Outputs | None = None


@dataclass(frozen=True)
class Step:
    """The best model of a fit so far."""

    progress: int
    """Epochs, or whatever the family counts; it rises from step to step."""
    score: float | None
    """The dev score of what `snapshot` gives; None without dev clips or before the first scoring."""
    snapshot: Callable[[], Model]
    chosen: dict[str, Any] = field(default_factory=dict)
    """What the fit picked on dev, such as the epoch and C."""
    curves: dict[str, float] = field(default_factory=dict)
    """Readings at this step, such as `train_loss`."""
    variants: tuple[Variant, ...] = ()
    """Those first tried at this step."""
    choices: Sequence[Outputs] = ()
    """The held-out outputs of every model that the fit has chosen among, such as its epochs. With them, the luck
    of that choice is kept out of the ranking."""
    perturbed: Outputs | None = None
    """From a family that `scores_every_fold`: the held-out outputs for each clip's first copy, if it has one."""
    is_cut: bool = False
    """Whether the deadline ended the fit early."""


class Family[Config: Section](ABC):
    """A kind of model. A fit whose loss stops being finite raises FloatingPointError."""

    settings: type[Config]
    prune_after: ClassVar[int | None] = None
    """The first progress at which a score says enough to stop a trial; None never prunes."""
    fuses_early: ClassVar[bool] = False
    """Whether `Model.embed` is a fair input to a new back end: not so if labels shaped it."""
    exports: ClassVar[bool] = False
    """Whether `Model.predict` and `embed` can be traced, given one clip whose `Frames.values` are a tensor."""
    needs: ClassVar[tuple[str, ...]] = ()
    """The packages that its models import to predict, beyond those that every model needs."""
    starts_warm: ClassVar[bool] = False
    """Whether a fit uses `Context.warm_start`. The `features` and `model` sections are then the source's."""
    learns_several: ClassVar[bool] = False
    """Whether it takes tags and several targets: `Labelled.targets` then has a column for each of `Task.parts`."""
    scores_every_fold: ClassVar[bool] = False
    """Whether one fit also holds out `Context.folds`. Its score and `Step.choices` then cover dev and those, and
    dev comes with its copies, as train does."""
    copies: ClassVar[int] = 1
    """The most perturbed copies of each training clip, unless a space says otherwise."""
    cost_power: ClassVar[float] = 1.0
    """A fit's time grows as this power of its rows, when copies are added."""
    finish_cost: ClassVar[float] = 1.3
    """What `finish` takes, as a multiple of a fit on train."""
    relative_cost: ClassVar[float] = 1.0
    """Rough CPU seconds of one fit per 1,000 s of training audio. It stands in until a space has been timed."""

    @abstractmethod
    def front_ends(self, config: Config) -> tuple[FrontEnd, ...]:
        """What the shards must hold. It may depend on the `features` section alone."""

    @abstractmethod
    def fit(self, config: Config, train: Labelled, dev: Labelled | None, context: Context) -> Iterator[Step]:
        """Yields at least one step; with dev clips, the last one has a score."""

    @abstractmethod
    def restore(self, config: Config, task: Task, state: ModelState, device: str = "cpu") -> Model: ...

    def cost_of(self, config: Config) -> float:
        """`relative_cost`, for a family in which it depends on what a space has fixed."""
        return self.relative_cost

    def resources(self, config: Config, hardware: Hardware) -> Resources:
        return Resources()

    def finish(self, config: Config, searched: ModelState, clips: Labelled, context: Context) -> Model:
        """The final model on train and dev together, given the one that the search fitted on train."""
        return self.refit(config, clips, context)

    def refit(self, config: Config, clips: Labelled, context: Context) -> Model:
        """A fit without dev clips. Cut short, it would not be the model that was ranked: a TimeoutError."""
        step = deque(self.fit(config, clips, None, context), maxlen=1)[0]
        if self.was_cut(step, context):
            raise TimeoutError
        return step.snapshot()

    def was_cut(self, last: Step, context: Context) -> bool:
        return last.is_cut or (self.prune_after is not None and context.is_late())

    def suit(self, space: dict[str, Any], situation: Situation) -> dict[str, Any]:
        """The space's sections with every automatic value settled.

        Raises RaysearchError if the family cannot run here, for want of a package or weights.
        """
        return space

    def upgrade(self, written: dict[str, Any], suited: dict[str, Any], situation: Situation) -> Upgrade | None:
        """The next thing that `suit` would make of the `written` sections, given more than it had for `suited`."""
        return None

    def tabulate(self, variants: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """A results table from every variant of a space: its columns plus `trial`, `dev` and `test`."""
        return []
