"""A frozen pretrained encoder's pooled layers into a linear or RBF machine."""

from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from raysearch.back_ends.back_end import BackEndSettings, Vectors
from raysearch.errors import RaysearchError
from raysearch.families.base import Section, Situation, Upgrade
from raysearch.families.encoder_choice import AUTO, LADDER, EncoderSettings, pass_seconds, with_pinned_encoders
from raysearch.families.vectors import Learnt, VectorFamily, VectorSettings
from raysearch.features import weights
from raysearch.features.embeddings import Embeddings
from raysearch.features.front_end import Features, FrontEnd

_BUDGET_SHARE = 0.3
_UNBUDGETED_S = 900.0
_SOON_S = 120.0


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
        return (Embeddings(config.features.settled),)

    def encode(self, config: Settings, learnt: Learnt, features: Features) -> Vectors:
        clips, settings = features[self.front_ends(config)[0]], config.model
        deepest, width = int(clips.lengths[0]) - 1, clips.dimensions // 2
        layers = np.arange(round(settings.first * deepest), round(settings.last * deepest) + 1)
        pooled = {"mean": slice(width), "deviation": slice(width, None), "both": slice(None)}[settings.pooling]
        groups = np.array_split(layers, min(settings.groups, len(layers)))
        return np.hstack([clips.values[clips.starts[:, None] + group, pooled].mean(axis=1) for group in groups])

    def suit(self, space: dict[str, Any], situation: Situation) -> dict[str, Any]:
        suited = with_pinned_encoders(space, lambda: affordable(situation))
        if space.get("features", {}).get("encoder", AUTO) != AUTO or "ladder" in space or not situation.budget_s:
            return suited
        return suited | {"ladder": _lower_rungs(suited["features"]["encoder"], situation)}

    def upgrade(self, written: dict[str, Any], suited: dict[str, Any], situation: Situation) -> Upgrade | None:
        if written.get("features", {}).get("encoder", AUTO) != AUTO:
            return None
        seconds, present = pass_seconds(situation), weights.split_version(suited["features"]["encoder"])[0]
        better = [name for name in seconds if LADDER[name] > LADDER[present]]
        if not better:
            return None
        return Upgrade(better[-1].removeprefix("openai/").capitalize(), seconds[better[-1]], _BUDGET_SHARE)


def affordable(situation: Situation) -> list[str]:
    """The encoders, best first, that get through the corpus in their share of the budget; or else the smallest."""
    seconds = pass_seconds(situation)
    allowed_s = _BUDGET_SHARE * situation.budget_s if situation.budget_s else _UNBUDGETED_S
    return [name for name in seconds if seconds[name] <= allowed_s] or list(seconds)[-1:]


def _lower_rungs(top: str, situation: Situation) -> list[dict[str, Any]]:
    """Smaller encoders, the smallest first, down to one that gives an answer soon."""
    seconds, rungs = pass_seconds(situation), list[dict[str, Any]]()
    for larger, smaller in pairwise(seconds):
        if LADDER[larger] <= LADDER[weights.split_version(top)[0]] and seconds[larger] > _SOON_S:
            with suppress(RaysearchError):  # It is not worth the sweep.
                rungs.insert(0, {"features": {"encoder": weights.pin(smaller)}})
    return rungs


FAMILY = PretrainedFamily()
