"""ResNet: the attention paper's baseline without attention."""

from typing import Literal

from pydantic import Field

from raysearch.families.supervised import Config, SupervisedFamily
from raysearch.families.supervised_settings import NetworkSettings, SupervisedSettings
from raysearch.networks.residual import Residual, resnet


class ResidualModel(NetworkSettings):
    width: int = Field(default=16, ge=8, le=128, multiple_of=8)
    head_dropout: float = Field(default=0.2, ge=0, le=0.9)


class ResidualFamily(SupervisedFamily[Config]):
    prune_after = 6  # BatchNorm's running statistics lag in the first epochs
    relative_cost = 20.0
    gpu_share = 0.25


class ResNetModel(ResidualModel):
    depth: Literal[10, 14, 18, 26, 34, 50, 101] = 10


class ResNetSettings(SupervisedSettings):
    model: ResNetModel = ResNetModel()


class ResNetFamily(ResidualFamily[ResNetSettings]):
    settings = ResNetSettings

    def encoder(self, config: ResNetSettings) -> Residual:
        return resnet(config.model.depth, config.model.width)


FAMILY = ResNetFamily()
