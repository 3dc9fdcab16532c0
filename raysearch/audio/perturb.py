"""Damage to a waveform. It acts before any front end, so it means the same for every model."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.errors import RaysearchError, suggest

Kind = Literal["drop_block", "drop_scattered", "shorten", "noise", "gain", "telephone"]
KINDS: tuple[str, ...] = get_args(Kind)

PIECE_SAMPLES = 32 * SAMPLE_RATE // 1000
TELEPHONE_BAND_HZ = (300, 3400)
MAX_DECIBELS = 100


@dataclass(frozen=True)
class Perturbation:
    """`amount` is the fraction removed (`drop_*`) or kept (`shorten`), the SNR in dB (`noise`) or dB (`gain`).

    `telephone` takes none. Dropped audio is cut out, not muted, so the clip gets shorter.
    """

    kind: Kind
    amount: float = 0.0

    def __post_init__(self) -> None:
        match self.kind:
            case "drop_block" | "drop_scattered":
                valid, meaning = 0 <= self.amount < 1, "the fraction to remove, from 0 to below 1"
            case "shorten":
                valid, meaning = 0 < self.amount <= 1, "the fraction to keep, above 0 and at most 1"
            case "noise" | "gain":
                valid, meaning = abs(self.amount) <= MAX_DECIBELS, f"decibels, within ±{MAX_DECIBELS}"
            case "telephone":
                valid, meaning = not self.amount, "no amount"
            case _:
                raise RaysearchError(f"Unknown perturbation '{self.kind}'. {suggest(self.kind, KINDS)}")
        if not valid:
            raise RaysearchError(f"The perturbation '{self.kind}' takes {meaning}; got {self.amount}.")

    def apply(self, waveform: Waveform, seed: int) -> Waveform:
        """A new waveform of at least one sample."""
        random = np.random.default_rng(seed)
        length = len(waveform)
        match self.kind:
            case "drop_block":
                removed = min(round(self.amount * length), length - 1)
                first = int(random.integers(length - removed + 1))
                return np.concatenate([waveform[:first], waveform[first + removed :]])
            case "drop_scattered":
                pieces = math.ceil(length / PIECE_SAMPLES)
                kept = random.permutation(pieces) >= min(round(self.amount * pieces), pieces - 1)
                return waveform[np.repeat(kept, PIECE_SAMPLES)[:length]]
            case "shorten":
                return waveform[: max(round(self.amount * length), 1)].copy()
            case "noise":
                noise = random.standard_normal(length)
                scale = np.linalg.norm(waveform.astype(np.float64)) / np.linalg.norm(noise) / 10 ** (self.amount / 20)
                return (waveform + scale * noise).astype(np.float32)
            case "gain":
                return np.clip(waveform * 10 ** (self.amount / 20), -1, 1).astype(np.float32)
            case "telephone":
                return _telephone_band(waveform)


def _telephone_band(waveform: Waveform) -> Waveform:
    """An eighth-order Butterworth magnitude at each edge, with no phase shift."""
    # The padding keeps the filter's tail from wrapping around; a power of two keeps the FFT quick.
    size = 1 << (len(waveform) + SAMPLE_RATE // 10).bit_length()
    hertz = np.maximum(np.fft.rfftfreq(size, 1 / SAMPLE_RATE), 1e-3)
    low, high = TELEPHONE_BAND_HZ
    response = ((1 + (low / hertz) ** 16) * (1 + (hertz / high) ** 16)) ** -0.5
    return np.fft.irfft(np.fft.rfft(waveform, size) * response, size)[: len(waveform)].astype(np.float32)
