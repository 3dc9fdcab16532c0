"""Runs a frozen encoder on a clip and pools each of its layers."""

import math
import shutil
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from raysearch.arrays import padded
from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.devices import has_fast_bf16
from raysearch.errors import RaysearchError
from raysearch.features import whisper
from raysearch.features.weights import AST, SETTINGS_FILES, check_whole, read_settings, require_extra

WINDOW_S = 20
_SHORTEST_SAMPLES = SAMPLE_RATE // 10


def long_enough(samples: torch.Tensor) -> torch.Tensor:
    return padded(samples, 0, max(0, _SHORTEST_SAMPLES - samples.shape[0]))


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

    def __init__(self, folder: Path, device: str, in_bfloat16: bool) -> None:
        self.network, self.device, self.in_bfloat16 = load_network(folder).to(device), torch.device(device), in_bfloat16

    def pool(self, samples: torch.Tensor, neurons: float = 0.0) -> torch.Tensor:
        """[layers + 1, 2 * width]: the mean, then the deviation, over time of the input and of each layer.

        That share of a Whisper's feed-forward `neurons` adds to its width.
        Clips go one at a time: in a batch, rounding would depend on a clip's neighbours.
        """
        samples = long_enough(samples.to(self.device))
        count = (samples.shape[0] + self.window - 1) // self.window
        places, firsts = (torch.arange(size, device=self.device) for size in (samples.shape[0] // count, count))
        windows = samples[firsts[:, None] * places.shape[0] + places]
        batches = [windows] if torch.compiler.is_exporting() else windows.split(1)  # An export cannot keep a loop.
        means, variances = torch.cat([self._moments(batch, neurons) for batch in batches], 2)
        overall = means.mean(1, keepdim=True)
        return torch.cat([overall[:, 0], (variances + (means - overall).square()).mean(1).sqrt()], 1)

    def _moments(self, windows: torch.Tensor, neurons: float) -> torch.Tensor:
        """[2, layers + 1, windows, width]: the means and variances over time, of [windows, samples]."""
        inputs, moments = self._inputs(windows), []
        with torch.autocast(self.device.type, torch.bfloat16) if self.in_bfloat16 else nullcontext():
            for state in self._states(inputs, neurons):
                mean = state.float().mean(1, keepdim=True)
                centred = state - mean
                moments.append(torch.stack([mean[:, 0], (centred * centred).mean(1)]))
        return torch.stack(moments, 1)

    @abstractmethod
    def _inputs(self, samples: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def _states(self, inputs: torch.Tensor, neurons: float) -> Iterable[torch.Tensor]:
        """Each is [windows, frames, width]."""


class _Whisper(FrozenEncoder):
    def __init__(self, folder: Path, device: str, in_bfloat16: bool) -> None:
        super().__init__(folder, device, in_bfloat16)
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

    def __init__(self, folder: Path, device: str, in_bfloat16: bool) -> None:
        super().__init__(folder, device, in_bfloat16)
        has_settings = (folder / "preprocessor_config.json").is_file()
        self.preprocessing = read_settings(folder, "preprocessor_config.json") if has_settings else {}
        if self.in_bfloat16 and device == "cpu":
            self.network.set_attn_implementation("eager")  # Twice as fast there as the fused kernel, on short clips.

    def _inputs(self, samples: torch.Tensor) -> torch.Tensor:
        if not self.preprocessing.get("do_normalize", True):
            return samples
        return (samples - samples.mean(1, keepdim=True)) / (samples.var(1, correction=0, keepdim=True) + 1e-7).sqrt()

    def _states(self, inputs: torch.Tensor, neurons: float) -> Iterable[torch.Tensor]:
        return self.network(inputs, output_hidden_states=True).hidden_states


class _SpectrogramTransformer(_Wav2Vec2):
    """It reads a window of one length, so a clip is padded to that, and only the clip's own patches are pooled."""

    def __init__(self, folder: Path, device: str, in_bfloat16: bool) -> None:
        super().__init__(folder, device, in_bfloat16)
        self.window = self.network.config.max_length * whisper.HOP

    def _inputs(self, samples: torch.Tensor) -> torch.Tensor:
        from torchaudio.compliance.kaldi import fbank

        with warnings.catch_warnings(action="ignore"):
            return fbank(samples, window_type="hanning", num_mel_bins=self.network.config.num_mel_bins)[None]

    def _states(self, inputs: torch.Tensor, neurons: float) -> Iterable[torch.Tensor]:
        config, frames = self.network.config, inputs.shape[1]
        filled = torch.nn.functional.pad(inputs, (0, 0, 0, config.max_length - frames))
        if self.preprocessing.get("do_normalize", True):  # Without settings, by AudioSet's mean and deviation.
            filled = (filled - self.preprocessing.get("mean", -4.2677393)) / (
                2 * self.preprocessing.get("std", 4.5689974)
            )
        columns = (config.max_length - config.patch_size) // config.time_stride + 1
        for state in super()._states(filled, neurons):  # Two summary tokens, then the patches, band after band.
            yield state[:, 2:].unflatten(1, (-1, columns))[:, :, : math.ceil(frames / config.time_stride)].flatten(1, 2)


def frozen_encoder(folder: Path, device: str, in_bfloat16: bool) -> FrozenEncoder:
    kinds = {"whisper": _Whisper, AST: _SpectrogramTransformer}
    return kinds.get(read_settings(folder).get("model_type", ""), _Wav2Vec2)(folder, device, in_bfloat16)


@lru_cache(maxsize=2)
def cached_encoder(folder: Path, version: str, device: str) -> FrozenEncoder:
    """`version` tells apart what one folder held at different times."""
    return frozen_encoder(folder, device, has_fast_bf16(device))
