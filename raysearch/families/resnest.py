"""ResNeSt: a ResNet with split attention in every block."""

from typing import Literal, Self

from pydantic import Field, model_validator

from raysearch.families.resnet import ResidualFamily, ResidualModel
from raysearch.families.supervised_settings import SupervisedSettings
from raysearch.networks.residual import Residual, resnest


class ResNeStModel(ResidualModel):
    depth: Literal[14, 26, 50, 101] = 14
    radix: int = Field(default=2, ge=1, le=8)
    cardinality: Literal[1, 2, 4, 8] = 1

    @property
    def published(self) -> str | None:
        recipes = {14: "gluon_in1k", 26: "gluon_in1k", 50: "in1k"} if (self.radix, self.cardinality) == (2, 1) else {}
        return f"timm/resnest{self.depth}d.{recipes[self.depth]}" if self.depth in recipes else None

    @model_validator(mode="after")
    def _groups_divide_the_width(self) -> Self:
        if self.width % (self.radix * self.cardinality):
            raise ValueError(f"radix × cardinality ({self.radix * self.cardinality}) must divide width ({self.width})")
        return self


class ResNeStSettings(SupervisedSettings):
    model: ResNeStModel = ResNeStModel()


class ResNeStFamily(ResidualFamily[ResNeStSettings]):
    settings = ResNeStSettings

    def encoder(self, config: ResNeStSettings) -> Residual:
        return resnest(config.model.depth, config.model.width, config.model.radix, config.model.cardinality)


FAMILY = ResNeStFamily()
