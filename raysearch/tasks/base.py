"""What every kind of task can do, in NumPy alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raysearch.arrays import cast, like

Floats = NDArray[np.float64]
Mask = NDArray[np.bool]

Targets = NDArray[np.float64]
"""[clips]: an index into `classes`, or a value. [clips, parts] for a task of several parts. NaN where unknown."""

Outputs = NDArray[np.float32]
"""[clips, outputs]: logits, or one column of values in the labels' units. Several parts' lie side by side."""


def labelled(targets: Targets) -> Mask:
    """[clips]: whether anything is known of each."""
    return np.asarray(~np.isnan(targets).all(axis=tuple(range(1, targets.ndim))))


@dataclass(frozen=True)
class Line:
    """What brings outputs to scale: one number for all of them, or one for each."""

    slope: float | tuple[float, ...] = 1.0
    offset: float | tuple[float, ...] = 0.0

    def __call__(self, outputs: Outputs) -> Outputs:
        slope, offset = (like(outputs, each, "float64") for each in (self.slope, self.offset))
        return cast(cast(outputs, "float64") * slope + offset)


class Answer(NamedTuple):
    prediction: Any
    """A class, a value, a list of tags, or a dictionary by target."""
    probabilities: dict[str, float] | None


class Margins(NamedTuple):
    """[clips, machines]: what a linear or kernel machine aims for, and the interval that an SVM accepts."""

    values: Floats
    lowest: Floats
    highest: Floats


@dataclass(frozen=True)
class Part:
    """One of the things that a task predicts. A task of one thing is its own part, and has no name or column."""

    task: "BaseTask"
    outputs: slice
    name: str = ""
    column: int | None = None

    def targets(self, targets: Targets) -> Targets:
        return targets if self.column is None else targets[:, self.column]

    def known(self, targets: Targets, outputs: Outputs) -> tuple[Targets, Outputs]:
        """Its own targets and outputs, for the clips that have such a target."""
        rows = labelled(self.targets(targets))
        return self.targets(targets)[rows], outputs[rows, self.outputs]


class BaseTask(ABC):
    """Unless a method says otherwise, every clip that it is given is `labelled`."""

    classes: tuple[str, ...] = ()
    positive: str | None = None
    """The class that a binary task looks for."""
    is_regression = False
    """For a family of the user's own, which learns one thing."""

    @property
    @abstractmethod
    def output_names(self) -> list[str]: ...

    @property
    def outputs(self) -> int:
        return len(self.output_names)

    @property
    def parts(self) -> list[Part]:
        return [Part(self, slice(None))]

    @abstractmethod
    def encode(self, labels: Sequence[str | None]) -> Targets:
        """NaN for None, and for a class that the task lacks."""

    @abstractmethod
    def strata(self, targets: Targets) -> NDArray[np.int64]:
        """[clips]: the kinds of clip of which every split should have its share."""

    def counts(self, targets: Targets) -> dict[str, int]:
        """The clips of each class or tag. Some may be unlabelled."""
        return {
            f"{part.name}={name}" if part.name else name: int((part.targets(targets) == at).sum())
            for part in self.parts
            for at, name in enumerate(part.task.classes)
        }

    # Scoring.

    @property
    @abstractmethod
    def metrics(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def default_metric(self) -> str:
        """One that no constant answer can game."""

    @abstractmethod
    def measure(self, metric: str, targets: Targets, outputs: Outputs, weights: Floats) -> Floats:
        """[resamples]: with each clip counted `weights` [resamples, clips] times; NaN where undefined."""

    @abstractmethod
    def allows(self, metric: str, targets: Targets) -> bool:
        """Whether the metric means anything for these labels."""

    @abstractmethod
    def guess(self, metric: str, targets: Targets) -> Outputs:
        """The best constant prediction."""

    @abstractmethod
    def clip_weights(self, metric: str, targets: Targets) -> Floats:
        """What each target counts for in the metric. They sum to 1."""

    # Calibrating and fusing.

    @abstractmethod
    def calibrations(self, metric: str, targets: Targets, outputs: Outputs, sets: Mask) -> list[Line]:
        """One for each of the `sets` [sets, clips] of clips. None changes the order of the clips."""

    @abstractmethod
    def mean(self, outputs: Outputs, weights: Floats) -> Outputs:
        """Of outputs [members, clips, outputs], by weights [members]."""

    def aligned(self, outputs: Outputs, model: Outputs) -> Outputs:
        """Another fit's outputs, made fit to stand among the `model`'s."""
        return outputs

    @abstractmethod
    def loss_terms(self, targets: Targets, outputs: Outputs) -> Outputs:
        """One for each target, such that the terms of a `mean` are the mean of its members' terms."""

    @abstractmethod
    def loss(self, terms: Outputs, weights: Floats) -> Outputs:
        """Summed over the last axes, which are those of `clip_weights`."""

    # Fitting.

    @property
    def machines(self) -> list[Part]:
        """What a back end must fit apart, since they are learnt from different clips."""
        return [Part(self, slice(None))]

    def balance(self, targets: Targets) -> Floats:
        """[clips]: factors that give every class the same weight in training."""
        return np.ones(len(targets))

    def margins(self, targets: Targets, epsilon: float) -> Margins:
        raise NotImplementedError

    def link(self, targets: Targets, fitted: Floats) -> tuple[Floats, Floats]:
        """The matrix [machines, outputs] and offset that turn what was fitted to the `margins` into outputs."""
        raise NotImplementedError

    def units(self, targets: Targets) -> tuple[Floats, Floats]:
        """[outputs] each: the mean and deviation by which a network's outputs are multiplied out."""
        return np.zeros(self.outputs), np.ones(self.outputs)

    def bias(self, targets: Targets, outputs: Outputs) -> Floats:
        """[outputs]: by how much values are too high on average."""
        return np.zeros(self.outputs)

    # Answering.

    @abstractmethod
    def answers(self, outputs: Outputs, ruled: Outputs) -> list[Answer]:
        """Probabilities come from `outputs`, and the choice of a class from `ruled`."""

    @property
    def columns(self) -> dict[str, type]:
        """Of a table of predictions."""
        return {"prediction": str} | {f"p({name})": float for name in self.output_names}

    @property
    def number_columns(self) -> list[str]:
        return [name for name, kind in self.columns.items() if kind is float]

    def numbers(self, outputs: Outputs) -> Floats:
        """[clips, number_columns]: probabilities and values."""
        return cast(outputs, "float64")

    def outputs_for(self, numbers: Floats) -> Outputs:
        """The inverse of `numbers`."""
        return cast(numbers)

    def cells(self, answer: Answer) -> list[object]:
        return [answer.prediction, *(answer.probabilities or {}).values()]

    def shown(self, label: str | None) -> str:
        """A clip's label, as the `prediction` column would spell it."""
        return label or ""

    @abstractmethod
    def doubt(self, targets: Targets, outputs: Outputs) -> Floats:
        """[clips]: how strongly the outputs contradict the label."""

    def is_right(self, targets: Targets, ruled: Outputs) -> Mask | None:
        """[clips], unless a value is among the answers."""
        return None
