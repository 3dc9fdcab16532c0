"""A pretrained Whisper encoder that goes on learning from the labels, starting from its frozen probe."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from raysearch.back_ends.back_end import BackEnd, BackEndSettings
from raysearch.errors import RaysearchError
from raysearch.families.base import Context, Hardware, Labelled, Model, ModelState, Resources, Situation
from raysearch.families.encoder_choice import (
    LADDER,
    EncoderSettings,
    pass_seconds,
    require_whispers,
    with_pinned_encoders,
)
from raysearch.families.pretrained import affordable
from raysearch.families.supervised import NetworkModel, SupervisedFamily, load_weights
from raysearch.families.supervised_settings import NetworkSettings, SupervisedSettings, TrainingSettings
from raysearch.features.embeddings import Embeddings, WhisperInput
from raysearch.features.front_end import Features
from raysearch.features.whisper import load_whisper
from raysearch.networks.encoder import SupervisedNetwork
from raysearch.networks.tuned_encoder import TunedEncoder
from raysearch.tasks import Outputs, Task
from raysearch.training.scoring import Scorer
from raysearch.training.tensors import fill, to_arrays
from raysearch.training.trainer import Regimen

_PASSES_A_TRIAL = 20
"""A trial takes about as long as this many passes of the corpus through the frozen encoder."""
_BUDGET_SHARE = 0.25
_UNBUDGETED_S, _UNBUDGETED_AND_UNASKED_S = 3600.0, 120.0
_LEAST_CLIPS_UNASKED = 2_000
_CORE_GFLOPS = 100.0
_COPIES_ON_A_CARD = 24
"""Of the encoder's file, which is in half precision: weights, gradients, Adam's two moments and activations."""
_PROBE_ROWS = 8_000


class FinetuneFeatures(EncoderSettings):
    seconds: float = Field(default=10.0, ge=0.1, le=30)

    @property
    def front_end(self) -> WhisperInput:
        return WhisperInput(self.settled)


class FinetuneModel(NetworkSettings):
    """Shares, not counts, so that a space suits any encoder."""

    depth: float = Field(default=1.0, gt=0, le=1)
    """Of the layers, to keep."""
    unfrozen: float = Field(default=1.0, ge=0, le=1)
    """Of those, to train, from the top."""
    lora_rank: int = Field(default=0, ge=0, le=256)
    """Above 0, those layers' weights stay, and a change of this rank is learnt beside them."""
    pooling: Literal["statistics", "attentive_statistics"] = "attentive_statistics"


class FinetuneTraining(TrainingSettings):
    learning_rate: float = Field(default=1e-3, gt=0)
    pretrained_rate: float = Field(default=1.5e-5, gt=0)
    batch_size: int = Field(default=16, ge=2, le=4096)
    cut: float = Field(default=0.2, ge=0, le=0.9)
    max_epochs: int = Field(default=6, ge=1)

    @property
    def regimen(self) -> Regimen:
        return replace(super().regimen, pretrained_rate=self.pretrained_rate, sorted_batches=8)


class Settings(SupervisedSettings):
    features: FinetuneFeatures = FinetuneFeatures()  # type: ignore[assignment]
    model: FinetuneModel = FinetuneModel()
    training: FinetuneTraining = FinetuneTraining()


def _network(config: Settings, task: Task, folder: Path) -> SupervisedNetwork:
    body, model = load_whisper(folder), config.model
    kept = math.ceil(model.depth * len(body.layers))
    window = min(round(100 * config.features.seconds), 2 * body.shape.max_source_positions)
    encoder = TunedEncoder(body, kept, round(model.unfrozen * kept), model.lora_rank, model.pooling)
    return SupervisedNetwork(encoder, body.shape.num_mel_bins, task.outputs, window, "none", model.head_dropout)


@dataclass(frozen=True)
class FinetunedModel(Model):
    """Holds only what changed. The rest is read when the first features show where their encoder lies."""

    config: Settings
    task: Task
    changed: Mapping[str, Tensor]
    device: str
    _whole: list[NetworkModel] = field(default_factory=list)

    def predict(self, features: Features) -> Outputs:
        return self._for(features).predict(features)

    def embed(self, features: Features) -> NDArray[np.float32]:
        return self._for(features).embed(features)

    def state(self) -> ModelState:
        return ModelState({"classes": self.task.output_names}, to_arrays(self.changed))

    def _for(self, features: Features) -> NetworkModel:
        if not self._whole:
            front_end = next(key for key in features if isinstance(key, WhisperInput))
            network = load_weights(_network(self.config, self.task, front_end.folder()), self.changed)
            self._whole.append(NetworkModel(network.to(self.device), front_end, self.task))
        return self._whole[0]


class FinetuneFamily(SupervisedFamily[Settings]):
    settings = Settings
    prune_after = 2
    starts_warm = False
    copies = 4

    def network(self, config: Settings, task: Task) -> SupervisedNetwork:
        return _network(config, task, config.features.front_end.folder())

    def model(self, config: Settings, task: Task, weights: Mapping[str, Tensor], device: str) -> Model:
        return FinetunedModel(config, task, weights, device)

    def initialise(
        self, network: SupervisedNetwork, config: Settings, train: Labelled, dev: Labelled | None, context: Context
    ) -> dict[str, Any]:
        """The head is a ridge on the frozen encoder. In a small corpus it learns from the first copies too."""
        from raysearch.back_ends.fitting import fit_back_end
        from raysearch.families.validation import validate

        encoder, ridge = network.encoder, BackEndSettings(kind="ridge", class_weight=config.training.class_weighting)
        assert isinstance(encoder, TunedEncoder)

        def vectors(clips: Labelled) -> NDArray[np.float32]:
            return Scorer(network.to(context.device), clips.features[config.features.front_end], embed=True)()

        known = train.with_copies(int(2 * len(train.clean.targets) <= _PROBE_ROWS))
        encoder.is_scaled = False
        frozen, cost = vectors(known), context.chosen.get("cost", ridge.usual_cost)
        if dev is not None:
            clean = frozen[: len(train.clean.targets)]
            cost = validate(ridge, train.clean, dev, (clean, vectors(dev)), context).back_end.cost
        encoder.is_scaled = True
        _take_probe(
            network, fit_back_end(ridge, context.task, frozen, known.targets, cost, known.shares), context, train
        )
        return {"cost": cost}

    def resources(self, config: Settings, hardware: Hardware) -> Resources:
        return Resources(gpus=1 if hardware.gpus else 0)

    def cost_of(self, config: Settings) -> float:
        return 1000 * _PASSES_A_TRIAL * Embeddings(config.features.settled).gflop_a_second / _CORE_GFLOPS

    def suit(self, space: dict[str, Any], situation: Situation) -> dict[str, Any]:
        suited = with_pinned_encoders(space, lambda: _affordable(situation))
        require_whispers(suited, "can be fine-tuned")
        return suited


@torch.no_grad()
def _take_probe(network: SupervisedNetwork, probe: BackEnd, context: Context, train: Labelled) -> None:
    """The network learns standardised values, where the probe gives the labels' own units."""
    mean, deviation = context.task.units(train.targets)
    parts: dict[str, NDArray[Any]] = {
        "encoder.mean": probe.mean,
        "encoder.precision": 1 / probe.deviation,
        "head.weight": (probe.weights / deviation).T,
        "head.bias": (probe.bias - mean) / deviation,
    }
    fill({name: network.state_dict()[name] for name in parts}, parts)


def _affordable(situation: Situation) -> list[str]:
    """Those whose trial fits in its share of the budget, best first."""
    workers = situation.hardware.gpus or situation.hardware.cpus
    seconds = {
        name: _PASSES_A_TRIAL * workers * each for name, each in pass_seconds(situation, _COPIES_ON_A_CARD).items()
    }
    unbudgeted_s = _UNBUDGETED_S if situation.is_named else _UNBUDGETED_AND_UNASKED_S
    allowed_s = _BUDGET_SHARE * situation.budget_s if situation.budget_s else unbudgeted_s
    fitting = [name for name in seconds if seconds[name] <= allowed_s]
    if situation.is_named:
        return fitting or list(seconds)[-1:]
    if situation.clips < _LEAST_CLIPS_UNASKED:
        raise RaysearchError(f"It seldom beats the frozen encoder with under {_LEAST_CLIPS_UNASKED:,} clips.")
    # Training seldom makes up for more than one rung of the ladder.
    names = list(LADDER)
    least = names[min(names.index(affordable(situation)[0]) + 1, len(names) - 1)]
    if least not in fitting:
        minutes = math.ceil(seconds[least] / _BUDGET_SHARE / 60)
        raise RaysearchError(f"To beat the frozen encoder it needs a --budget of about {minutes}m here.")
    return fitting


FAMILY = FinetuneFamily()
