"""The encoder-only Transformer."""

from typing import Literal, Self

from pydantic import Field, model_validator

from raysearch.families.supervised import SupervisedFamily
from raysearch.families.supervised_settings import NetworkSettings, SupervisedSettings
from raysearch.networks.transformer import Projection, Transformer


class TransformerModel(NetworkSettings):
    layers: int = Field(default=2, ge=1, le=24)
    heads: int = Field(default=4, ge=1, le=32)
    width: int = Field(default=48, ge=2, le=1024)
    ffn_width: int = Field(default=128, ge=1, le=8192)
    dropout: float = Field(default=0.1, ge=0, le=0.9)
    input_dropout: float = Field(default=0.0, ge=0, le=0.9)
    projection: Projection = "linear"
    positions: bool = True
    stride: int = Field(default=1, ge=1, le=16)
    pooling: Literal["mean", "statistics", "attention", "attentive_statistics", "flatten"] = "statistics"


class TransformerSettings(SupervisedSettings):
    model: TransformerModel = TransformerModel()

    @model_validator(mode="after")
    def _widths_agree(self) -> Self:
        model = self.model
        if model.width % model.heads:
            raise ValueError(f"heads ({model.heads}) must divide width ({model.width})")
        token = self.features.dimensions * model.stride
        if model.projection == "none" and model.width != token:
            raise ValueError(f"without a projection, width ({model.width}) must be the features' ({token})")
        return self


class TransformerFamily(SupervisedFamily[TransformerSettings]):
    settings = TransformerSettings
    prune_after = 8  # Earlier scores mostly tell which learning rate is highest
    relative_cost = 6.0
    gpu_share = 0.125

    def encoder(self, config: TransformerSettings) -> Transformer:
        sizes = config.model.model_dump(exclude={"head_dropout"})
        return Transformer(config.features.dimensions, config.features.window_frames, **sizes)


FAMILY = TransformerFamily()
