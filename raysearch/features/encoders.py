"""Runs a frozen Whisper or wav2vec 2.0 encoder on a clip's true length and pools each of its layers."""

import math
import shutil
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.devices import has_fast_bf16
from raysearch.errors import RaysearchError
from raysearch.features.weights import SETTINGS_FILES, read_settings, require_extra

WINDOW_S = 20
_SHORTEST_SAMPLES = SAMPLE_RATE // 10
_WHISPER_FFT, _WHISPER_HOP = 400, 160


def load_network(folder: Path) -> Any:
    """The encoder alone, in float32."""
    require_extra()
    import transformers
    from safetensors import SafetensorError
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    transformers.logging.set_verbosity_error()  # It would list every weight of the decoder as unused.
    transformers.logging.disable_progress_bar()
    is_whisper = read_settings(folder).get("model_type") == "whisper"
    try:
        network, loading = (WhisperEncoder if is_whisper else transformers.AutoModel).from_pretrained(
            folder,
            key_mapping={r"^(model\.)?encoder\.": ""} if is_whisper else None,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            local_files_only=True,
            output_loading_info=True,
        )
    except (OSError, RuntimeError, ValueError, SafetensorError) as error:
        raise RaysearchError(f"The encoder in {folder} cannot be loaded: {error}") from error
    # That one serves masking in pretraining alone, and fine-tuned models lack it.
    if missing := sorted(set(loading["missing_keys"]) - {"masked_spec_embed"}):
        raise RaysearchError(f"The encoder in {folder} lacks {len(missing)} weights, such as {missing[0]}.")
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


class PretrainedEncoder:
    def __init__(self, folder: Path, device: str) -> None:
        self.network = load_network(folder).to(device)
        self.device = torch.device(device)
        self.is_whisper = self.network.config.model_type == "whisper"
        self.window = WINDOW_S * SAMPLE_RATE
        self.in_bfloat16 = has_fast_bf16(device)
        if self.is_whisper:
            from transformers.audio_utils import mel_filter_bank

            bands = self.network.config.num_mel_bins
            bank = mel_filter_bank(_WHISPER_FFT // 2 + 1, bands, 0, SAMPLE_RATE / 2, SAMPLE_RATE, "slaney", "slaney")
            self.filters = torch.tensor(bank.T, dtype=torch.float32, device=device)
            self.window = min(self.window, 2 * _WHISPER_HOP * self.network.config.max_source_positions)
        else:
            has_settings = (folder / "preprocessor_config.json").is_file()
            preprocessing = read_settings(folder, "preprocessor_config.json") if has_settings else {}
            self.normalises = preprocessing.get("do_normalize", True)
        if self.in_bfloat16 and device == "cpu":
            self.network.set_attn_implementation("eager")  # Twice as fast there as the fused kernel, on short clips.
        if self.in_bfloat16:
            # Cast once, not at each call. The residual stream and the norms stay in float32.
            for module in self.network.modules():
                if isinstance(module, torch.nn.Linear) and self.is_whisper:
                    module.bfloat16()

    @torch.no_grad()
    def pool(self, waveform: Waveform) -> NDArray[np.float32]:
        """[layers + 1, 2 * width]: the mean, then the deviation, over time of the input and of each layer.

        Clips go one at a time: in a batch, rounding would depend on a clip's neighbours.
        """
        waveform = np.pad(waveform, (0, max(0, _SHORTEST_SAMPLES - len(waveform))))
        frames, moments = [], []
        for window in np.array_split(waveform, math.ceil(len(waveform) / self.window)):
            layers = self.layers(torch.from_numpy(window).to(self.device))
            mean = layers.mean(dim=1, keepdim=True)
            moments.append(torch.stack([mean[:, 0], layers.sub_(mean).square_().mean(dim=1)]).cpu().numpy())
            frames.append(layers.shape[1])
        means, variances = np.stack(moments, axis=1)
        overall = np.average(means, axis=0, weights=frames)
        variance = np.average(variances + (means - overall) ** 2, axis=0, weights=frames)
        return np.hstack([overall, np.sqrt(variance)], dtype=np.float32)

    def layers(self, samples: torch.Tensor) -> torch.Tensor:
        """[layers + 1, frames, width] of one window [samples]."""
        inputs = self._log_mel(samples) if self.is_whisper else samples
        if not self.is_whisper and self.normalises:
            inputs = (samples - samples.mean()) / (samples.var(correction=0) + 1e-7).sqrt()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.in_bfloat16):
            if self.is_whisper:
                states = list(self._whisper_states(inputs[None]))
            else:
                states = self.network(inputs[None], output_hidden_states=True).hidden_states
        return torch.cat([state.float() for state in states])

    def _log_mel(self, samples: torch.Tensor) -> torch.Tensor:
        taper = torch.hann_window(_WHISPER_FFT, device=self.device)
        spectrum = torch.stft(samples, _WHISPER_FFT, _WHISPER_HOP, window=taper, return_complex=True)[:, :-1]
        bels = (self.filters @ (spectrum.real**2 + spectrum.imag**2)).clamp(min=1e-10).log10()
        return (torch.maximum(bels, bels.max() - 8) + 4) / 4

    def _whisper_states(self, log_mel: torch.Tensor) -> Iterator[torch.Tensor]:
        """The library's own forward pass insists on 30 s, which is ten times the work for a short clip."""
        network, gelu = self.network, torch.nn.functional.gelu
        state = gelu(network.conv2(gelu(network.conv1(log_mel)))).transpose(1, 2).contiguous()
        state = state + network.embed_positions.weight[: state.shape[1]]
        for layer in network.layers:
            yield state
            state = layer(state, None)
        yield network.layer_norm(state)


@lru_cache(maxsize=2)
def cached_encoder(folder: Path, version: str, device: str) -> PretrainedEncoder:
    """`version` tells apart what one folder held at different times."""
    return PretrainedEncoder(folder, device)
