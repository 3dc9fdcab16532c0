"""Runs a frozen encoder on a clip and pools each of its layers."""

import math
import shutil
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError

from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.devices import has_fast_bf16
from raysearch.errors import RaysearchError
from raysearch.features import whisper
from raysearch.features.weights import AST, SETTINGS_FILES, check_whole, read_settings, require_extra

WINDOW_S = 20
_SHORTEST_SAMPLES = SAMPLE_RATE // 10


def long_enough(waveform: Waveform) -> Waveform:
    return np.pad(waveform, (0, max(0, _SHORTEST_SAMPLES - len(waveform))))


def load_network(folder: Path) -> Any:
    """The encoder alone, in float32."""
    if read_settings(folder).get("model_type") == "whisper":
        return whisper.load_whisper(folder).requires_grad_(False)
    require_extra()
    import transformers

    transformers.logging.set_verbosity_error()  # It would list every weight of the head as unused.
    transformers.logging.disable_progress_bar()
    try:
        network, loading = transformers.AutoModel.from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            output_loading_info=True,
        )
    except (OSError, RuntimeError, ValueError, SafetensorError) as error:
        raise RaysearchError(f"The encoder in {folder} cannot be loaded: {error}") from error
    # That one serves masking in pretraining alone, and fine-tuned models lack it.
    check_whole(folder, set(loading["missing_keys"]) - {"masked_spec_embed"})
    return network.eval().requires_grad_(False)


def export(source: Path, target: Path) -> None:
    """Writes the encoder without any decoder or head, in half precision wherever that loses nothing."""
    from safetensors.torch import save_file

    weights = {
        name: tensor.half() if torch.equal(tensor.half().float(), tensor) else tensor.contiguous()
        for name, tensor in load_network(source).state_dict().items()
    }
    save_file(weights, target / "model.safetensors", metadata={"format": "pt"})
    for name in SETTINGS_FILES:
        if (source / name).is_file():
            shutil.copyfile(source / name, target / name)


class FrozenEncoder(ABC):
    window = WINDOW_S * SAMPLE_RATE

    def __init__(self, folder: Path, device: str) -> None:
        self.network, self.device = load_network(folder).to(device), torch.device(device)
        self.in_bfloat16 = has_fast_bf16(device)

    @torch.no_grad()
    def pool(self, waveform: Waveform, neurons: float = 0.0) -> NDArray[np.float32]:
        """[layers + 1, 2 * width]: the mean, then the deviation, over time of the input and of each layer.

        That share of a Whisper's feed-forward `neurons` adds to its width.
        Clips go one at a time: in a batch, rounding would depend on a clip's neighbours.
        """
        waveform = long_enough(waveform)
        frames, moments = [], []
        for window in np.array_split(waveform, math.ceil(len(waveform) / self.window)):
            layers = self.layers(torch.from_numpy(window).to(self.device), neurons)
            mean = layers.mean(dim=1, keepdim=True)
            moments.append(torch.stack([mean[:, 0], layers.sub_(mean).square_().mean(dim=1)]).cpu().numpy())
            frames.append(layers.shape[1])
        means, variances = np.stack(moments, axis=1)
        overall = np.average(means, axis=0, weights=frames)
        variance = np.average(variances + (means - overall) ** 2, axis=0, weights=frames)
        return np.hstack([overall, np.sqrt(variance)], dtype=np.float32)

    def layers(self, samples: torch.Tensor, neurons: float = 0.0) -> torch.Tensor:
        """[layers + 1, frames, width] of one window [samples]."""
        inputs = self._inputs(samples)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.in_bfloat16):
            return torch.cat([state.float() for state in self._states(inputs[None], neurons)])

    @abstractmethod
    def _inputs(self, samples: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def _states(self, inputs: torch.Tensor, neurons: float) -> Iterable[torch.Tensor]:
        """Each is [1, frames, width]."""


class _Whisper(FrozenEncoder):
    def __init__(self, folder: Path, device: str) -> None:
        super().__init__(folder, device)
        self.window = min(self.window, 2 * whisper.HOP * self.network.shape.max_source_positions)
        # Cast once, not at each call. The residual stream and the norms stay in float32.
        for module in self.network.modules() if self.in_bfloat16 else ():
            if isinstance(module, torch.nn.Linear):
                module.bfloat16()

    def _inputs(self, samples: torch.Tensor) -> torch.Tensor:
        return whisper.log_mel(samples, self.network.shape.num_mel_bins)

    def _states(self, inputs: torch.Tensor, neurons: float) -> Iterable[torch.Tensor]:
        return self.network.states(inputs, neurons=round(neurons * self.network.shape.encoder_ffn_dim))


class _Wav2Vec2(FrozenEncoder):
    """And the others that read the waveform itself."""

    def __init__(self, folder: Path, device: str) -> None:
        super().__init__(folder, device)
        has_settings = (folder / "preprocessor_config.json").is_file()
        self.preprocessing = read_settings(folder, "preprocessor_config.json") if has_settings else {}
        if self.in_bfloat16 and device == "cpu":
            self.network.set_attn_implementation("eager")  # Twice as fast there as the fused kernel, on short clips.

    def _inputs(self, samples: torch.Tensor) -> torch.Tensor:
        if not self.preprocessing.get("do_normalize", True):
            return samples
        return (samples - samples.mean()) / (samples.var(correction=0) + 1e-7).sqrt()

    def _states(self, inputs: torch.Tensor, neurons: float) -> Iterable[torch.Tensor]:
        return self.network(inputs, output_hidden_states=True).hidden_states


class _SpectrogramTransformer(_Wav2Vec2):
    """It reads a window of one length, so a clip is padded to that, and only the clip's own patches are pooled."""

    def __init__(self, folder: Path, device: str) -> None:
        super().__init__(folder, device)
        self.window = self.network.config.max_length * whisper.HOP

    def _inputs(self, samples: torch.Tensor) -> torch.Tensor:
        from torchaudio.compliance.kaldi import fbank

        with warnings.catch_warnings(action="ignore"):
            return fbank(samples[None], window_type="hanning", num_mel_bins=self.network.config.num_mel_bins)

    def _states(self, inputs: torch.Tensor, neurons: float) -> Iterable[torch.Tensor]:
        config, frames = self.network.config, inputs.shape[1]
        padded = torch.nn.functional.pad(inputs, (0, 0, 0, config.max_length - frames))
        if self.preprocessing.get("do_normalize", True):  # Without settings, by AudioSet's mean and deviation.
            padded = (padded - self.preprocessing.get("mean", -4.2677393)) / (
                2 * self.preprocessing.get("std", 4.5689974)
            )
        columns = (config.max_length - config.patch_size) // config.time_stride + 1
        for state in super()._states(padded, neurons):  # Two summary tokens, then the patches, band after band.
            yield state[:, 2:].unflatten(1, (-1, columns))[:, :, : math.ceil(frames / config.time_stride)].flatten(1, 2)


def frozen_encoder(folder: Path, device: str) -> FrozenEncoder:
    kinds = {"whisper": _Whisper, AST: _SpectrogramTransformer}
    return kinds.get(read_settings(folder).get("model_type", ""), _Wav2Vec2)(folder, device)


@lru_cache(maxsize=2)
def cached_encoder(folder: Path, version: str, device: str) -> FrozenEncoder:
    """`version` tells apart what one folder held at different times."""
    return frozen_encoder(folder, device)
