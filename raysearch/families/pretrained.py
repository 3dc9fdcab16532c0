"""A frozen pretrained encoder's pooled layers into a linear or RBF machine."""

from contextlib import suppress
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from raysearch.back_ends.back_end import BackEndSettings, Vectors
from raysearch.errors import RaysearchError
from raysearch.families.base import Section, Situation, Upgrade
from raysearch.families.vectors import Learnt, VectorFamily, VectorSettings
from raysearch.features import weights
from raysearch.features.embeddings import Embeddings
from raysearch.features.front_end import Features, FrontEnd

AUTO = "auto"
# Best first, with the GFLOP that a second of audio takes: 50 frames, two operations a weight.
LADDER = {
    "openai/whisper-large-v3-turbo": 64.0,
    "openai/whisper-small": 8.8,
    "openai/whisper-base": 2.0,
    "openai/whisper-tiny": 0.8,
}
_LARGEST_ON_CPU = "openai/whisper-small"
_BUDGET_SHARE = 0.3
_UNBUDGETED_S = 900.0


class EncoderSettings(Section):
    encoder: str = Field(default=AUTO, min_length=1)
    """A hub name, a folder, or `auto` for the best Whisper that the budget allows."""


class Layers(Section):
    """Depths run from 0, the encoder's input, to 1, its last layer, so that a space suits any encoder."""

    first: float = Field(default=0.0, ge=0, le=1)
    last: float = Field(default=1.0, ge=0, le=1)
    groups: int = Field(default=13, ge=1)
    """If there are more layers than this, neighbours are averaged."""
    pooling: Literal["mean", "deviation", "both"] = "both"

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.first > self.last:
            raise ValueError("first must not be deeper than last")
        return self


class Settings(VectorSettings):
    features: EncoderSettings = EncoderSettings()
    model: Layers = Layers()
    back_end: BackEndSettings = BackEndSettings(kind="ridge")


class PretrainedFamily(VectorFamily[Settings]):
    settings = Settings
    relative_cost = 0.5

    def front_ends(self, config: Settings) -> tuple[FrontEnd, ...]:
        # Only outside a sweep is `auto` still unsettled.
        return (Embeddings(_LARGEST_ON_CPU if config.features.encoder == AUTO else config.features.encoder),)

    def encode(self, config: Settings, learnt: Learnt, features: Features) -> Vectors:
        clips, settings = features[self.front_ends(config)[0]], config.model
        deepest, width = int(clips.lengths[0]) - 1, clips.dimensions // 2
        layers = np.arange(round(settings.first * deepest), round(settings.last * deepest) + 1)
        pooled = {"mean": slice(width), "deviation": slice(width, None), "both": slice(None)}[settings.pooling]
        groups = np.array_split(layers, min(settings.groups, len(layers)))
        return np.hstack([clips.values[clips.starts[:, None] + group, pooled].mean(axis=1) for group in groups])

    def suit(self, space: dict[str, Any], situation: Situation) -> dict[str, Any]:
        """Pins every encoder to its present version, which a resumed sweep and its bundles then keep."""
        weights.require_extra()
        pinned: dict[str, str] = {}

        def settle(encoder: Any) -> Any:
            if isinstance(encoder, list):
                return list(dict.fromkeys(settle(choice) for choice in encoder))
            if not isinstance(encoder, str):
                raise RaysearchError(f"features.encoder is a hub name, a folder or '{AUTO}', not {encoder!r}.")
            if encoder not in pinned:
                pinned[encoder] = _best_at_hand(affordable(situation)) if encoder == AUTO else weights.pin(encoder)
            return pinned[encoder]

        def settled(sections: dict[str, Any]) -> dict[str, Any]:
            features = sections.get("features", {})
            return sections | {"features": features | {"encoder": settle(features.get("encoder", AUTO))}}

        suited = settled(space)
        if "try_first" in space:
            suited["try_first"] = [
                settled(point) if "encoder" in point.get("features", {}) else point for point in space["try_first"]
            ]
        return suited

    def upgrade(self, written: dict[str, Any], suited: dict[str, Any], situation: Situation) -> Upgrade | None:
        if written.get("features", {}).get("encoder", AUTO) != AUTO:
            return None
        seconds, present = _extraction_s(situation), weights.split_version(suited["features"]["encoder"])[0]
        better = [name for name in seconds if LADDER[name] > LADDER[present]]
        if not better:
            return None
        return Upgrade(better[-1].removeprefix("openai/").capitalize(), seconds[better[-1]], _BUDGET_SHARE)


def affordable(situation: Situation) -> list[str]:
    """The encoders, best first, that get through the corpus in their share of the budget; or else the smallest."""
    seconds = _extraction_s(situation)
    allowed_s = _BUDGET_SHARE * situation.budget_s if situation.budget_s else _UNBUDGETED_S
    return [name for name in seconds if seconds[name] <= allowed_s] or list(seconds)[-1:]


def _extraction_s(situation: Situation) -> dict[str, float]:
    from raysearch.devices import encoder_gflops

    hardware, names = situation.hardware, list(LADDER)
    gflops = encoder_gflops(hardware.cpus, hardware.gpus, is_timed=situation.budget_s is not None)
    names = names if hardware.gpus else names[names.index(_LARGEST_ON_CPU) :]
    return {name: LADDER[name] * situation.audio_seconds / gflops for name in names}


def _best_at_hand(names: list[str]) -> str:
    try:
        return weights.pin(names[0])
    except RaysearchError:
        for smaller in names[1:]:
            with suppress(RaysearchError):
                return weights.pin(smaller, download=False)
        raise


FAMILY = PretrainedFamily()
