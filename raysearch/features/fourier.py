"""Frames and their spectra. While a model is exported, each takes the form that ONNX Runtime is quickest at."""

import math

import torch
from torch import Tensor
from torch.compiler import is_exporting
from torch.nn import functional


def framed(samples: Tensor, window: int, hop: int) -> Tensor:
    """[..., frames, window] of [..., samples]"""
    if not is_exporting():
        return samples.unfold(-1, window, hop)
    frames, hops = (samples.shape[-1] - window) // hop + 1, math.ceil(window / hop)
    edged = functional.pad(samples, (0, (frames + hops - 1) * hop - samples.shape[-1]))
    rows = edged.unflatten(-1, (frames + hops - 1, hop))
    return torch.cat([rows[..., at : at + frames, : window - at * hop] for at in range(hops)], -1)


def power_spectra(frames: Tensor, size: int) -> Tensor:
    """[..., size // 2 + 1] of frames [..., at most size], which are padded with zeros."""
    if is_exporting():
        rows = functional.pad(frames, (0, size - frames.shape[-1])).reshape(-1, size)
        return power_by_products(rows).reshape(*frames.shape[:-1], size // 2 + 1)
    spectra = torch.fft.rfft(frames, size)
    return spectra.real**2 + spectra.imag**2


def power_by_products(frames: Tensor) -> Tensor:
    """[frames, size // 2 + 1], by one step of Cooley and Tukey's. ONNX Runtime's own transform is far slower."""
    size = frames.shape[1]
    short = max(divisor for divisor in range(1, math.isqrt(size) + 1) if size % divisor == 0)
    long = size // short
    rests = torch.arange(long // 2 + 1)  # Of a bin, divided by `long`. The other bins mirror these.
    first = torch.stack(_turns(rests[:, None] * torch.arange(long), long), 1).flatten(0, 1)
    halfway = (first @ frames.unflatten(1, (long, short))).reshape(-1, len(rests), 2 * short).transpose(0, 1)
    steps = torch.arange(short)
    cos, sin = _turns((rests[:, None, None] + long * steps) * steps[:, None], size)
    real, imaginary = halfway @ torch.cat([cos, -sin], 1), halfway @ torch.cat([sin, cos], 1)
    power = (real * real + imaginary * imaginary).permute(0, 2, 1).flatten(0, 1)
    bins = torch.arange(size // 2 + 1)
    bins = torch.where(bins % long < len(rests), bins, size - bins)
    return power.index_select(0, bins % long * short + bins // long).mT


def _turns(steps: Tensor, size: int) -> tuple[Tensor, Tensor]:
    angles = steps % size * (2 * math.pi / size)
    return angles.cos(), angles.sin()
