"""The settings that both autoencoder families have."""

import math
from abc import abstractmethod
from typing import Annotated, Literal

from pydantic import Field

from raysearch.back_ends.back_end import BackEndSettings
from raysearch.families.base import Section
from raysearch.features.spectral import MAX_BANDS, MAX_WINDOW_MS, LogMel
from raysearch.networks.autoencoders import Pooling, SequenceAutoencoder, Shape
from raysearch.networks.recurrent_cells import Cell

FUSED_THRESHOLDS_DB = (-40.0, -50.0, -60.0, -70.0)

Direction = Literal["unidirectional", "bidirectional"]


class SpectrumSettings(Section):
    window_ms: int = Field(default=80, ge=10, le=MAX_WINDOW_MS)
    """Of the Hamming window. Frames overlap by half."""
    bands: int = Field(default=128, ge=1, le=MAX_BANDS)
    seconds: float = Field(default=4, gt=0, le=30)
    """The most that a network reads at once. A longer clip is cut into equal windows, and all of them count."""
    clip_below_db: Annotated[int, Field(lt=0)] | Literal["none", "fused"] = "none"
    """Relative to the peak. `fused` trains a network for each of four thresholds and joins their vectors."""
    level: Literal["clip", "corpus"] = "clip"
    """Whose peak and floor: each clip's own, as in the paper, or the training clips', which keeps loudness."""

    @property
    def front_end(self) -> LogMel:
        return LogMel(bands=self.bands, window_ms=self.window_ms, hop_ms=self.window_ms // 2, taper="hamming")

    @property
    def window_frames(self) -> int:
        return 1 + round(1000 * self.seconds) // self.front_end.hop_ms

    @property
    def thresholds_db(self) -> tuple[float, ...]:
        if self.clip_below_db == "fused":
            return FUSED_THRESHOLDS_DB
        return (-math.inf if self.clip_below_db == "none" else self.clip_below_db,)


class ShapeSettings(Section):
    cell: Cell = "gru"
    layers: int = Field(default=2, ge=1, le=8)
    units: int = Field(default=256, ge=1, le=4096)
    dimensions: int = Field(default=512, ge=1, le=16_384)
    """Of `fc_enc`, the fully connected layer after the encoder."""
    encoder: Direction = "bidirectional"
    pooling: Pooling = "last"

    def shape(self, bands: int) -> Shape:
        is_bidirectional = self.encoder == "bidirectional"
        return Shape(bands, self.cell, self.layers, self.units, self.dimensions, is_bidirectional, self.pooling)

    @abstractmethod
    def build(self, bands: int) -> SequenceAutoencoder: ...

    @property
    def representations(self) -> tuple[str, ...]:
        """Those that compete on dev."""
        return ("fc_enc",)

    @property
    def directions(self) -> str:
        """The encoder's and the decoder's, as the paper abbreviates them."""
        return f"{self.encoder.removesuffix('directional')}-uni"


class ScheduleSettings(Section):
    epochs: int = Field(default=40, ge=1)
    first_checkpoint: int = Field(default=20, ge=1)
    checkpoint_every: int = Field(default=5, ge=1)
    """A back end is fitted and scored at each checkpoint, and always after the last epoch."""
    batch_size: int = Field(default=64, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)

    def is_checkpoint(self, epoch: int) -> bool:
        return epoch >= self.first_checkpoint and (epoch - self.first_checkpoint) % self.checkpoint_every == 0


class AutoencoderSettings(Section):
    features: SpectrumSettings = SpectrumSettings()
    model: ShapeSettings
    training: ScheduleSettings = ScheduleSettings()
    back_end: BackEndSettings = BackEndSettings()
