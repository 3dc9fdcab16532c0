"""Convolutions, a bidirectional RNN and attention pooling."""

from typing import Self

from pydantic import Field, model_validator

from raysearch.families.supervised import SupervisedFamily
from raysearch.families.supervised_settings import NetworkSettings, SupervisedSettings
from raysearch.networks.crnn import Cell, Crnn
from raysearch.networks.pooling import PoolingKind


class CrnnModel(NetworkSettings):
    convolutions: int = Field(default=2, ge=1, le=12)
    channels: int = Field(default=64, ge=2, le=1024)
    kernel: int = Field(default=5, ge=1, le=31)
    halvings: int = Field(default=1, ge=0)
    cell: Cell = "lstm"
    layers: int = Field(default=1, ge=1, le=6)
    units: int = Field(default=48, ge=1, le=1024)
    dropout: float = Field(default=0.2, ge=0, le=0.9)
    pooling: PoolingKind = "attentive_statistics"

    @model_validator(mode="after")
    def _convolutions_agree(self) -> Self:
        if self.kernel % 2 == 0:
            raise ValueError(f"kernel ({self.kernel}) must be odd")
        if self.halvings > self.convolutions:
            raise ValueError(f"halvings ({self.halvings}) cannot exceed convolutions ({self.convolutions})")
        return self


class CrnnSettings(SupervisedSettings):
    model: CrnnModel = CrnnModel()


class CrnnFamily(SupervisedFamily[CrnnSettings]):
    settings = CrnnSettings
    prune_after = 6
    relative_cost = 8.0
    gpu_share = 0.125

    def encoder(self, config: CrnnSettings) -> Crnn:
        return Crnn(config.features.dimensions, **config.model.model_dump(exclude={"head_dropout"}))


FAMILY = CrnnFamily()
