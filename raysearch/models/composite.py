"""The three shapes of a model: one family's fit, an early fusion and a late fusion.

These are plain data, so they travel to workers and into bundles. `Runner` brings them to life.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raysearch.arrays import library_of
from raysearch.back_ends.back_end import BackEnd
from raysearch.families.base import Family, Model, ModelState, Section
from raysearch.families.registry import find_family
from raysearch.families.waveform_settings import WaveformSettings, treated_front_ends, with_waveform
from raysearch.features.front_end import Features, FrontEnd
from raysearch.features.treated import bare
from raysearch.models.calibration import Calibration
from raysearch.tasks import Outputs, Task


@dataclass(frozen=True)
class Recipe:
    """A family and one configuration of it: the `config` of a trial's record."""

    document: dict[str, Any]

    @property
    def family(self) -> Family[Any]:
        return find_family(self.document["family"])

    @property
    def config(self) -> Section:
        sections = {name: section for name, section in self.document.items() if name != "family"}
        return with_waveform(self.family).model_validate(sections)

    @property
    def waveform(self) -> WaveformSettings:
        return WaveformSettings.model_validate(self.document.get("waveform", {}))

    @cached_property
    def front_ends(self) -> tuple[FrontEnd, ...]:
        return treated_front_ends(self.family, self.config)

    def inputs(self, features: Features) -> Features:
        """Those of its `front_ends`, by the names that the family knows."""
        # The keys of `features` are kept, since they know where a bundle's encoder lies.
        return {bare(front_end): frames for front_end, frames in features.items() if front_end in self.front_ends}


@dataclass(frozen=True)
class Single:
    name: str
    recipe: Recipe
    state: ModelState
    calibration: Calibration = field(default_factory=Calibration)


@dataclass(frozen=True)
class EarlyFusion:
    name: str
    members: tuple[Single, ...]
    back_end: BackEnd
    calibration: Calibration


@dataclass(frozen=True)
class LateFusion:
    """Of several trials, or of one trial's fits on different folds: a bag."""

    name: str
    members: "tuple[Composite, ...]"
    weights: tuple[float, ...]
    calibration: Calibration


Composite = Single | EarlyFusion | LateFusion
Models = dict[str, dict[str, Composite]]
"""By outer fold, then by leaderboard name."""


def singles(models: Iterable[Composite]) -> list[Single]:
    """The distinct fits inside some models."""
    found: dict[str, Single] = {}
    for model in models:
        found |= {single.name: single for single in ([model] if isinstance(model, Single) else singles(model.members))}
    return list(found.values())


def front_ends(models: Iterable[Composite]) -> list[FrontEnd]:
    return list(dict.fromkeys(front_end for single in singles(models) for front_end in single.recipe.front_ends))


class Runner:
    """Runs models that share members: each is restored once, and run once for the same features."""

    def __init__(self, task: Task, device: str = "cpu") -> None:
        self.task, self.device = task, device
        self._restored: dict[str, Model] = {}
        self._features: Features | None = None
        self._results: dict[tuple[str, str], NDArray[np.float32]] = {}

    def restored(self, single: Single) -> Model:
        if single.name not in self._restored:
            recipe = single.recipe
            self._restored[single.name] = recipe.family.restore(recipe.config, self.task, single.state, self.device)
        return self._restored[single.name]

    def predict(self, model: Composite, features: Features) -> Outputs:
        if isinstance(model, Single):
            outputs = self._once(model, self.restored(model).predict, features)
        elif isinstance(model, EarlyFusion):
            outputs = model.back_end.predict(self.embed(model, features))
        else:
            members = [self.predict(member, features) for member in model.members]
            outputs = self.task.mean(library_of(members[0]).stack(members), np.array(model.weights))
        return model.calibration(outputs)

    def embed(self, model: Composite, features: Features) -> NDArray[np.float32]:
        """A fusion's representation is its members', side by side."""
        each = [self._once(single, self.restored(single).embed, features) for single in singles([model])]
        return library_of(each[0]).concatenate(each, axis=1)

    def _once(
        self, single: Single, method: Callable[[Features], NDArray[np.float32]], features: Features
    ) -> NDArray[np.float32]:
        if features is not self._features:
            self._features, self._results = features, {}
        key = single.name, method.__name__
        if key not in self._results:
            self._results[key] = method(single.recipe.inputs(features))
        return self._results[key]
