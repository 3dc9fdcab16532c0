"""Statistics of frame descriptors into a linear or RBF machine, in the manner of the ComParE baselines."""

from typing import Self

from pydantic import model_validator

from raysearch.back_ends.back_end import BackEndSettings, Vectors
from raysearch.families.base import Section
from raysearch.families.vectors import DescriptorGroups, Learnt, VectorFamily, VectorSettings
from raysearch.features.front_end import Features, FrontEnd
from raysearch.features.functionals import KINDS, Functionals, columns


class Statistics(Section):
    distribution: bool = True
    voiced: bool = True
    contour: bool = True
    modulation: bool = True
    shape: bool = True
    correlations: bool = True
    timing: bool = True

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in KINDS if getattr(self, kind)]

    @model_validator(mode="after")
    def _has_a_kind(self) -> Self:
        if not self.kinds:
            raise ValueError(f"at least one of {', '.join(KINDS)} must be on")
        return self


class Settings(VectorSettings):
    features: DescriptorGroups = DescriptorGroups()
    model: Statistics = Statistics()
    back_end: BackEndSettings = BackEndSettings(kind="rbf_ridge")


class FunctionalsFamily(VectorFamily[Settings]):
    settings = Settings
    relative_cost = 0.4

    def front_ends(self, config: Settings) -> tuple[FrontEnd, ...]:
        return (Functionals(),)

    def encode(self, config: Settings, learnt: Learnt, features: Features) -> Vectors:
        rows = features[Functionals()]
        wanted = columns(config.features.groups, config.features.deltas, config.model.kinds)
        return rows.values[rows.starts].take(wanted, axis=1)


FAMILY = FunctionalsFamily()
