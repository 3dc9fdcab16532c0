"""The settings that the supervised networks share. docs/networks.md explains each."""

from typing import Literal

from pydantic import Field

from raysearch.families.base import Section
from raysearch.features import descriptors
from raysearch.features.contours import Contours
from raysearch.features.front_end import FrontEnd
from raysearch.features.padded import Padded
from raysearch.features.spectral import MAX_BANDS, MAX_WINDOW_MS, LogMel, Mfcc
from raysearch.features.voice import HOP_MS
from raysearch.networks.encoder import Scaling
from raysearch.training.augment import Augmentation
from raysearch.training.trainer import Regimen, Schedule


class FeatureSettings(Section):
    kind: Literal["mfcc", "mel", "descriptors"] = "mfcc"
    coefficients: int = Field(default=36, ge=1, le=128)
    bands: int = Field(default=64, ge=1, le=MAX_BANDS)
    window_ms: int = Field(default=128, ge=1, le=MAX_WINDOW_MS)
    hop_ms: int = Field(default=32, ge=5, le=MAX_WINDOW_MS)
    seconds: float = Field(default=3.0, ge=0.1, le=30)
    scaling: Scaling = "corpus"
    pad_audio: bool = False

    @property
    def front_end(self) -> FrontEnd:
        if self.kind == "descriptors":
            front_end: FrontEnd = Contours(self._step_ms // HOP_MS)
        else:
            front_end = (Mfcc if self.kind == "mfcc" else LogMel)(self.dimensions, self.window_ms, self.hop_ms)
        return Padded(front_end, self.seconds) if self.pad_audio else front_end

    @property
    def dimensions(self) -> int:
        return {"mfcc": self.coefficients, "mel": self.bands, "descriptors": 2 * len(descriptors.NAMES)}[self.kind]

    @property
    def window_frames(self) -> int:
        return 1 + round(self.seconds * 1000) // self._step_ms

    @property
    def least_std(self) -> float:
        """Spectra are in dB, but many descriptors move by only hundredths."""
        return 1e-3 if self.kind == "descriptors" else 1.0

    @property
    def _step_ms(self) -> int:
        return max(round(self.hop_ms / HOP_MS), 1) * HOP_MS if self.kind == "descriptors" else self.hop_ms


class TrainingSettings(Section):
    learning_rate: float = Field(default=2e-3, gt=0)
    schedule: Schedule = "cosine"
    weight_decay: float = Field(default=0.01, ge=0)
    beta2: float = Field(default=0.98, gt=0, lt=1)
    batch_size: int = Field(default=32, ge=2, le=4096)
    class_weighting: Literal["none", "balanced"] = "balanced"
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    weight_averaging: float = Field(default=0.0, ge=0, lt=1)
    cut: float = Field(default=0.3, ge=0, le=0.9)
    time_mask: float = Field(default=0.0, ge=0, le=0.9)
    feature_mask: float = Field(default=0.0, ge=0, le=0.9)
    offset_noise: float = Field(default=0.0, ge=0)
    max_epochs: int = Field(default=40, ge=1)
    patience: int = Field(default=15, ge=1)
    stop_on: Literal["score", "loss"] = "score"
    precision: Literal["auto", "float32"] = "auto"

    @property
    def regimen(self) -> Regimen:
        return Regimen(
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            beta2=self.beta2,
            batch_size=self.batch_size,
            max_epochs=self.max_epochs,
            schedule=self.schedule,
            balance_classes=self.class_weighting == "balanced",
            label_smoothing=self.label_smoothing,
            weight_averaging=self.weight_averaging,
            augmentation=Augmentation(self.cut, self.time_mask, self.feature_mask, self.offset_noise),
            allow_bf16=self.precision == "auto",
        )


class NetworkSettings(Section):
    head_dropout: float = Field(default=0.0, ge=0, le=0.9)


class SupervisedSettings(Section):
    features: FeatureSettings = FeatureSettings()
    model: NetworkSettings
    training: TrainingSettings = TrainingSettings()
