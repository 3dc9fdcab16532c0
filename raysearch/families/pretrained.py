"""A frozen pretrained encoder's pooled layers into a linear or RBF machine."""

from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from raysearch.arrays import library_of
from raysearch.back_ends.back_end import BackEndSettings, Vectors
from raysearch.errors import RaysearchError
from raysearch.families.base import Section, Situation, Upgrade
from raysearch.families.encoder_choice import (
    AUTO,
    LADDER,
    USUAL_NEURONS,
    EncoderSettings,
    pass_seconds,
    require_whispers,
    with_pinned_encoders,
)
from raysearch.families.vectors import Learnt, VectorFamily, VectorSettings
from raysearch.features import weights
from raysearch.features.embeddings import Embeddings
from raysearch.features.front_end import Features, FrontEnd

_BUDGET_SHARE = 0.4
_UNBUDGETED_S = 900.0
_SOON_S, _SOON_SHARE = 120.0, 0.15
_MOST_CLIPS_WITH_NEURONS = 4_000
"""They double the shards, and the time of a fit."""
_SPEED_CHANGE, _BUDGET_SHARE_FOR_SPEEDS = 0.1, 0.2
"""It gains less than the perturbed copies do, and triples their cost."""
_PASSES_WITH_SPEEDS = 7
"""The clips at one speed first; then they and their first copies at three."""


class FrozenFeatures(EncoderSettings):
    neurons: float = Field(default=0.0, ge=0, le=1)
    """The share of a Whisper's feed-forward neurons that are pooled beside each layer's output."""
    speed_change: float = Field(default=0.0, ge=0, le=0.5)
    """Each clip is also heard so much slower and faster, and the three vectors are averaged."""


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
    features: FrozenFeatures = FrozenFeatures()
    model: Layers = Layers()
    back_end: BackEndSettings = BackEndSettings(kind="ridge")


class PretrainedFamily(VectorFamily[Settings]):
    settings = Settings
    exports = True
    relative_cost = 0.5

    def front_ends(self, config: Settings) -> tuple[FrontEnd, ...]:
        return (Embeddings(config.features.settled, config.features.neurons, config.features.speed_change),)

    def encode(self, config: Settings, learnt: Learnt, features: Features) -> Vectors:
        clips, settings = features[self.front_ends(config)[0]], config.model
        deepest, width = int(clips.lengths[0]) - 1, clips.dimensions // 2
        layers = np.arange(round(settings.first * deepest), round(settings.last * deepest) + 1)
        pooled = {"mean": slice(width), "deviation": slice(width, None), "both": slice(None)}[settings.pooling]
        groups = np.array_split(layers, min(settings.groups, len(layers)))
        means = [clips.values[clips.starts[:, None] + group][..., pooled].mean(axis=1) for group in groups]
        return library_of(clips.values).concatenate(means, axis=1)

    def suit(self, space: dict[str, Any], situation: Situation) -> dict[str, Any]:
        suited, written = with_pinned_encoders(space, lambda: affordable(situation)), space.get("features", {})
        if written.get("encoder", AUTO) != AUTO:
            if written.get("neurons"):
                require_whispers(suited, "has features.neurons")
            return suited
        features = suited["features"]
        features.setdefault("neurons", USUAL_NEURONS if situation.clips <= _MOST_CLIPS_WITH_NEURONS else 0.0)
        if "ladder" in space or not situation.budget_s:
            return suited
        ladder = _smaller_encoders(features["encoder"], situation)
        speeds = _speeds(written, features["encoder"], situation)
        if speeds and speeds.extraction_s <= speeds.budget_share * situation.budget_s:
            features["speed_change"] = _SPEED_CHANGE
            ladder = [rung | {"speed_change": 0.0} for rung in [*ladder, {}]]
        return suited | {"ladder": [{"features": rung} for rung in ladder]}

    def upgrade(self, written: dict[str, Any], suited: dict[str, Any], situation: Situation) -> Upgrade | None:
        features, present = written.get("features", {}), suited["features"]["encoder"]
        if features.get("encoder", AUTO) != AUTO:
            return None
        seconds = pass_seconds(situation)
        if better := [name for name in seconds if LADDER[name] > LADDER[weights.split_version(present)[0]]]:
            return Upgrade(better[-1].removeprefix("openai/").capitalize(), seconds[better[-1]], _BUDGET_SHARE)
        is_open = "ladder" not in written and not suited["features"].get("speed_change")
        return _speeds(features, present, situation) if is_open else None


def affordable(situation: Situation) -> list[str]:
    """The encoders, best first, that get through the corpus in their share of the budget; or else the smallest."""
    seconds = pass_seconds(situation)
    allowed_s = _BUDGET_SHARE * situation.budget_s if situation.budget_s else _UNBUDGETED_S
    return [name for name in seconds if seconds[name] <= allowed_s] or list(seconds)[-1:]


def _speeds(written: dict[str, Any], encoder: str, situation: Situation) -> Upgrade | None:
    """A larger encoder gains more for its time, so only the largest hears other speeds."""
    largest, pass_s = next(iter(pass_seconds(situation).items()))
    if situation.gauge.limits.is_timed or "speed_change" in written or weights.split_version(encoder)[0] != largest:
        return None
    return Upgrade("hearing each clip at three speeds", _PASSES_WITH_SPEEDS * pass_s, _BUDGET_SHARE_FOR_SPEEDS)


def _smaller_encoders(top: str, situation: Situation) -> list[dict[str, Any]]:
    """The smallest first, down to one that gives an answer soon."""
    seconds, rungs = pass_seconds(situation), list[dict[str, Any]]()
    soon_s = min(_SOON_S, _SOON_SHARE * (situation.budget_s or 0))
    for larger, smaller in pairwise(seconds):
        if LADDER[larger] <= LADDER[weights.split_version(top)[0]] and seconds[larger] > soon_s:
            with suppress(RaysearchError):  # It is not worth the sweep.
                rungs.insert(0, {"encoder": weights.pin(smaller)})
    return rungs


FAMILY = PretrainedFamily()
