"""ResNet: the attention paper's baseline without attention."""

from abc import abstractmethod
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from safetensors.torch import load_file

from raysearch.families.base import Context, Labelled
from raysearch.families.supervised import SupervisedFamily
from raysearch.families.supervised_settings import NetworkSettings, SupervisedSettings
from raysearch.features.weights import hub_file
from raysearch.networks.encoder import SupervisedNetwork
from raysearch.networks.residual import Residual, resnet


class ResidualModel(NetworkSettings):
    width: int = Field(default=16, ge=8, le=128, multiple_of=8)
    head_dropout: float = Field(default=0.2, ge=0, le=0.9)
    pretrained: bool = False
    """Whether to start from timm's weights for ImageNet."""

    @property
    @abstractmethod
    def published(self) -> str | None:
        """The hub's name for the weights of this very network, if there are any."""

    @model_validator(mode="after")
    def _has_its_weights(self) -> Self:
        if self.pretrained and not (self.width == 64 and self.published):
            raise ValueError("pretrained weights need width 64, and a depth and groups that timm has published")
        return self


class ResidualFamily[Config: SupervisedSettings](SupervisedFamily[Config]):
    prune_after = 6  # BatchNorm's running statistics lag in the first epochs
    needs = ("timm", "torchvision")
    relative_cost = 20.0
    gpu_share = 0.25

    def initialise(
        self, network: SupervisedNetwork, config: Config, train: Labelled, dev: Labelled | None, context: Context
    ) -> dict[str, Any]:
        model, encoder = config.model, network.encoder
        if isinstance(model, ResidualModel) and isinstance(encoder, Residual) and model.pretrained and model.published:
            encoder.take_image_weights(load_file(hub_file(model.published, "model.safetensors")))
        return super().initialise(network, config, train, dev, context)


class ResNetModel(ResidualModel):
    depth: Literal[10, 14, 18, 26, 34, 50, 101] = 10

    @property
    def published(self) -> str | None:
        recipes = {18: "a1_in1k", 26: "bt_in1k", 34: "a1_in1k", 50: "a1_in1k", 101: "a1_in1k"}
        return f"timm/resnet{self.depth}.{recipes[self.depth]}" if self.depth in recipes else None


class ResNetSettings(SupervisedSettings):
    model: ResNetModel = ResNetModel()


class ResNetFamily(ResidualFamily[ResNetSettings]):
    settings = ResNetSettings

    def encoder(self, config: ResNetSettings) -> Residual:
        return resnet(config.model.depth, config.model.width)


FAMILY = ResNetFamily()
