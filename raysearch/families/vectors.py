"""What the families that turn each clip into one vector, without labels, have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from numpy.typing import NDArray
from pydantic import model_validator

from raysearch.back_ends.back_end import BackEnd, BackEndSettings, Vectors
from raysearch.families.base import Context, Family, Labelled, Model, ModelState, Section, Step
from raysearch.features.front_end import Features
from raysearch.tasks import Outputs, Task

Learnt = dict[str, NDArray[Any]]


class DescriptorGroups(Section):
    """Which frame descriptors a model sees."""

    energy: bool = True
    pitch: bool = True
    quality: bool = True
    spectral: bool = True
    mfcc: bool = True
    mel: bool = True
    deltas: bool = True

    @property
    def groups(self) -> list[str]:
        return [name for name in DescriptorGroups.model_fields if name != "deltas" and getattr(self, name)]

    @model_validator(mode="after")
    def _has_a_group(self) -> Self:
        if not self.groups:
            raise ValueError("at least one group of descriptors must be on")
        return self


class VectorSettings(Section):
    back_end: BackEndSettings = BackEndSettings()


@dataclass(frozen=True)
class VectorModel(Model):
    encode: Callable[[Features], Vectors]
    learnt: Learnt
    back_end: BackEnd

    def predict(self, features: Features) -> Outputs:
        return self.back_end.predict(self.encode(features))

    def embed(self, features: Features) -> Vectors:
        return self.encode(features)

    def state(self) -> ModelState:
        return ModelState({}, self.learnt | self.back_end.arrays())


class VectorFamily[Config: VectorSettings](Family[Config]):
    fuses_early = True
    learns_several = True
    scores_every_fold = True
    copies = 2
    cost_power = 2.0
    finish_cost = 0.6

    def learn(self, config: Config, train: Features, context: Context) -> Learnt:
        """Whatever `encode` needs from the training audio, such as a codebook."""
        return {}

    @abstractmethod
    def encode(self, config: Config, learnt: Learnt, features: Features) -> Vectors: ...

    def fit(self, config: Config, train: Labelled, dev: Labelled | None, context: Context) -> Iterator[Step]:
        # Imported here since prediction needs no SciPy.
        from raysearch.back_ends.fitting import fit_back_end
        from raysearch.families.validation import validate

        learnt = self.learn(config, (train if any(train.shares[1:]) else train.clean).features, context)
        encode = partial(self.encode, config, learnt)
        vectors = encode(train.features)
        if dev is None:
            cost = context.chosen.get("cost", config.back_end.usual_cost)
            back_end = fit_back_end(config.back_end, context.task, vectors, train.targets, cost, train.shares)
            yield Step(1, None, partial(VectorModel, encode, learnt, back_end), {"cost": cost})
            return
        found = validate(config.back_end, train, dev, (vectors, encode(dev.features)), context)
        snapshot = partial(VectorModel, encode, learnt, found.back_end)
        is_cut = len(found.choices) < len(config.back_end.costs)
        chosen = {"cost": found.back_end.cost}
        yield Step(1, found.score, snapshot, chosen, choices=found.choices, perturbed=found.perturbed, is_cut=is_cut)

    def restore(self, config: Config, task: Task, state: ModelState, device: str = "cpu") -> Model:
        return VectorModel(partial(self.encode, config, state.arrays), state.arrays, BackEnd.from_arrays(state.arrays))
