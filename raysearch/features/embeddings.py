"""The front ends of a pretrained encoder: its pooled layers while it is frozen, and its input while it learns."""

from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from raysearch.features import weights
from raysearch.features.encoder_front_end import EncoderFrontEnd
from raysearch.features.front_end import Signals, Traceable

if TYPE_CHECKING:
    from torch import Tensor

    from raysearch.features.encoders import FrozenEncoder


@dataclass(frozen=True)
class Embeddings(EncoderFrontEnd):
    """[layers + 1, 2 * width]: the mean and deviation over time of the encoder's input and of each layer."""

    neurons: float = 0.0
    speed_change: float = 0.0
    wants_gpu: ClassVar[bool] = True

    @property
    def key(self) -> str:
        more = f"-neurons{self.neurons}-speeds{self.speed_change}" if self.neurons or self.speed_change else ""
        return f"embeddings-{self.revision}-{self.version}{more}"

    @property
    def other_speeds(self) -> tuple[float, ...]:
        return (1 - self.speed_change, 1 + self.speed_change) if self.speed_change else ()

    @property
    def gflop_a_second(self) -> float:
        return self._gflop_a_second_heard() * sum(1 / speed for speed in (1, *self.other_speeds))

    @property
    def values_a_clip(self) -> int:
        settings = weights.read_settings(self.folder())
        if settings["model_type"] == "whisper":
            width = settings["d_model"] + round(self.neurons * settings["encoder_ffn_dim"])
            return 2 * width * (settings["encoder_layers"] + 1)
        return 2 * settings["hidden_size"] * (settings["num_hidden_layers"] + 1)

    def _gflop_a_second_heard(self) -> float:
        """Fifty frames, with two operations for each of a layer's 12 × width² weights; and the convolutions."""
        settings = weights.read_settings(self.folder())
        if settings["model_type"] == "whisper":
            return 1.2e-6 * (settings["encoder_layers"] + 0.3) * settings["d_model"] ** 2
        layers = 1.2e-6 * settings["num_hidden_layers"] * settings["hidden_size"] ** 2
        # An AST reads 1,200 patches however short the clip is. Four seconds are assumed.
        return 7.5 * layers if settings["model_type"] == weights.AST else layers + 5

    @property
    def needs(self) -> tuple[str, ...]:
        return () if self._model_type == "whisper" else ("transformers",)

    @property
    def _model_type(self) -> str:
        return weights.read_settings(self.folder())["model_type"]

    def extract(self, signals: Signals) -> list[NDArray[np.float32]]:
        import torch

        from raysearch.features.encoders import cached_encoder

        encoder = cached_encoder(self.folder(), self.weights_key, signals.device)
        return [self._pooled(encoder, torch.tensor(clip)).cpu().numpy() for clip in signals.waveforms]

    def traceable(self) -> Traceable | None:
        from raysearch.features.encoders import frozen_encoder

        if self._model_type == weights.AST:  # The library's filterbank takes the clip's length as a fixed number.
            return None
        load = cache(partial(frozen_encoder, self.folder(), "cpu", in_bfloat16=False))
        return lambda samples: self._pooled(load(), samples)

    def _pooled(self, encoder: "FrozenEncoder", samples: "Tensor") -> "Tensor":
        from raysearch.features.speed import at_speed

        others = [encoder.pool(at_speed(samples, speed), self.neurons) for speed in self.other_speeds]
        return sum(others, encoder.pool(samples, self.neurons)) / (1 + len(others))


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

        of_clip = self.traceable()
        return [of_clip(torch.tensor(clip)).numpy() for clip in signals.waveforms]

    def traceable(self) -> Traceable:
        from raysearch.features.encoders import long_enough
        from raysearch.features.whisper import log_mel, whisper_shape

        bands = whisper_shape(self.folder()).num_mel_bins
        return lambda samples: (log_mel(long_enough(samples)[None], bands)[0] / self.step).round() * self.step
