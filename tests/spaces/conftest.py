import sys

import pytest

from raysearch.families.registry import find_family
from raysearch.spaces.space_files import read_space

TOY = """
from typing import Literal
from pydantic import Field, model_validator
from raysearch.families.base import Family, Section
from raysearch.features.spectral import LogMel

class Features(Section):
    bands: int = Field(64, ge=1, le=256)
    seconds: float = 3

class Masks(Section):
    count: int = Field(0, ge=0)

class Network(Section):
    heads: int = Field(4, ge=1)
    width: int = Field(36, ge=1)
    pooling: Literal["mean", "attention", "off"] = "mean"
    clip_db: float | None = None
    kernels: tuple[int, ...] = (3, 3)

    @model_validator(mode="after")
    def heads_divide_width(self):
        if self.width % self.heads:
            raise ValueError("heads must divide width")
        return self

class Training(Section):
    learning_rate: float = Field(1e-3, gt=0)
    warm_up: int = 0
    epochs: int = 10
    masks: Masks = Masks()

    @model_validator(mode="after")
    def warm_up_ends(self):
        if self.warm_up >= self.epochs:
            raise ValueError("warm_up must be below epochs")
        return self

class Settings(Section):
    features: Features = Features()
    model: Network = Network()
    training: Training = Training(epochs=20)

class Toy(Family):
    settings = Settings
    fit = restore = None

    def front_ends(self, config):
        return (LogMel(config.features.bands),)

    def suit(self, space, situation):
        space.setdefault("training", {})["epochs"] = situation.clips
        return space

FAMILY = Toy()
"""


@pytest.fixture
def space_of(tmp_path, monkeypatch):
    """Reads sections as a space of a toy family, whose module lies beside the file."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "toy_family.py").write_text(TOY)

    def read(sections):
        (tmp_path / "mine.yaml").write_text(f"family: toy_family:FAMILY\n{sections}\n")
        return read_space(tmp_path / "mine.yaml")

    yield read
    sys.modules.pop("toy_family", None)
    find_family.cache_clear()
