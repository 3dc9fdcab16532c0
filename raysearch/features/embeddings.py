"""The front ends of a pretrained encoder: its pooled layers while it is frozen, and its input while it learns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.speed import at_speed
from raysearch.features import weights
from raysearch.features.encoder_front_end import EncoderFrontEnd
from raysearch.features.front_end import Signals


@dataclass(frozen=True)
class Embeddings(EncoderFrontEnd):
    """[layers + 1, 2 * width]: the mean and deviation over time of the encoder's input and of each layer."""

    neurons: float = 0.0
    speed_change: float = 0.0
    wants_gpu: ClassVar[bool] = True

    @property
    def key(self) -> str:
        more = f"-{self.neurons}-{self.speed_change}" if self.neurons or self.speed_change else ""
        return f"embeddings-{self.revision}-{self.version}{more}"

    @property
    def other_speeds(self) -> tuple[float, ...]:
        return (1 - self.speed_change, 1 + self.speed_change) if self.speed_change else ()

    @property
    def gflop_a_second(self) -> float:
        return self._gflop_a_second_heard() * sum(1 / speed for speed in (1, *self.other_speeds))

    def _gflop_a_second_heard(self) -> float:
        """Fifty frames, with two operations for each of a layer's 12 × width² weights; and the convolutions."""
        settings = weights.read_settings(self.folder())
        if settings["model_type"] == "whisper":
            return 1.2e-6 * (settings["encoder_layers"] + 0.3) * settings["d_model"] ** 2
        layers = 1.2e-6 * settings["num_hidden_layers"] * settings["hidden_size"] ** 2
        # An AST reads 1,200 patches however short the clip is. Four seconds are assumed.
        return 7.5 * layers if settings["model_type"] == weights.AST else layers + 5

    def extract(self, signals: Signals) -> list[NDArray[np.float32]]:
        from raysearch.features.encoders import cached_encoder

        encoder = cached_encoder(self.folder(), self.weights_key, signals.device)
        heard = ([clip, *(at_speed(clip, speed) for speed in self.other_speeds)] for clip in signals.waveforms)
        return [np.mean([encoder.pool(version, self.neurons) for version in versions], axis=0) for versions in heard]


@dataclass(frozen=True)
class WhisperInput(EncoderFrontEnd):
    """[frames, bands]"""

    @property
    def key(self) -> str:
        return f"whisperinput-{self.revision}-{self.version}"

    @property
    def step(self) -> float:
        return 2**-12

    def extract(self, signals: Signals) -> list[NDArray[np.float32]]:
        import torch

        from raysearch.features.encoders import long_enough
        from raysearch.features.whisper import log_mel, whisper_shape

        bands = whisper_shape(self.folder()).num_mel_bins
        padded = map(long_enough, signals.waveforms)
        return [(log_mel(torch.from_numpy(clip), bands) / self.step).round().mul(self.step).numpy() for clip in padded]
