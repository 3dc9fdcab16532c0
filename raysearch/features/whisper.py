"""Whisper's weights and its input."""

import warnings
from functools import cache
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch.nn import functional

from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.errors import RaysearchError
from raysearch.features.fourier import framed, power_spectra
from raysearch.features.weights import check_whole, read_settings, weight_files
from raysearch.networks.whisper import Whisper, WhisperShape

FFT, HOP = 400, 160


def whisper_shape(folder: Path) -> WhisperShape:
    settings = read_settings(folder)
    if lacking := [name for name in WhisperShape._fields if not isinstance(settings.get(name), int)]:
        raise RaysearchError(f"{folder / 'config.json'} is not a Whisper's: it lacks {lacking[0]}.")
    return WhisperShape(*(settings[name] for name in WhisperShape._fields))


def load_whisper(folder: Path) -> Whisper:
    """The encoder alone, in float32. The decoder's weights are not read."""
    with torch.device("meta"):
        network = Whisper(whisper_shape(folder))
    wanted, found = network.state_dict().keys(), dict[str, torch.Tensor]()
    try:
        for path in weight_files(folder):
            with safe_open(path, "pt") as file:
                own = {key.removeprefix("model.").removeprefix("encoder."): key for key in file.keys()}  # noqa: SIM118
                found |= {name: file.get_tensor(own[name]).to(torch.float32, copy=True) for name in own.keys() & wanted}
        check_whole(folder, wanted - found.keys())
        network.load_state_dict(found, assign=True)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise RaysearchError(f"The encoder in {folder} cannot be loaded: {error}") from error
    return network


def log_mel(samples: torch.Tensor, bands: int) -> torch.Tensor:
    """[clips, frames, bands] of [clips, over FFT / 2 samples]."""
    frames = framed(functional.pad(samples, (FFT // 2, FFT // 2), "reflect"), FFT, HOP)[:, :-1]
    power = power_spectra(frames * _taper(samples.device), FFT)
    bels = (power @ _filters(bands, samples.device)).clamp(min=1e-10).log10()
    return (torch.maximum(bels, bels.amax((1, 2), keepdim=True) - 8) + 4) / 4


@cache
def _taper(device: torch.device) -> torch.Tensor:
    return torch.hann_window(FFT, device=device)


@cache
def _filters(bands: int, device: torch.device) -> torch.Tensor:
    from torchaudio.functional import melscale_fbanks

    with warnings.catch_warnings(action="ignore"):  # Whisper itself has an empty filter among 128.
        return melscale_fbanks(FFT // 2 + 1, 0, SAMPLE_RATE / 2, bands, SAMPLE_RATE, "slaney", "slaney").to(device)
