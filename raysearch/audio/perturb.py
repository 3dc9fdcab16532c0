"""Damage to a waveform. It acts before any front end, so it means the same for every model."""

import io
import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import soundfile
import soxr

from raysearch.audio.rooms import ROOMS, in_a_room
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.errors import RaysearchError, suggest

Kind = Literal["drop_block", "drop_scattered", "shorten", "noise", "gain", "pause", "room", "telephone", "codec"]
KINDS: tuple[str, ...] = get_args(Kind)
WITHOUT_AMOUNT: tuple[Kind, ...] = ("telephone", "codec")

PIECE_SAMPLES = 32 * SAMPLE_RATE // 1000
TELEPHONE_BAND_HZ = (300, 3400)
MAX_DECIBELS = 100
MAX_PAUSE_S, REVERBERATION_S = 10, (0.05, 3)
_GSM_RATE = 8000


@dataclass(frozen=True)
class Perturbation:
    """`amount` is the fraction removed (`drop_*`) or kept (`shorten`), the SNR in dB (`noise`), dB (`gain`), or
    seconds: of silence at each end (`pause`) or of reverberation (`room`).

    `telephone` and `codec` take none. Dropped audio is cut out, not muted, so the clip gets shorter.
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
            case "pause":
                valid, meaning = 0 <= self.amount <= MAX_PAUSE_S, f"seconds, at most {MAX_PAUSE_S}"
            case "room":
                shortest, longest = REVERBERATION_S
                valid, meaning = shortest <= self.amount <= longest, f"seconds, from {shortest} to {longest}"
            case "telephone" | "codec":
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
            case "pause":
                return np.pad(waveform, round(self.amount * SAMPLE_RATE))
            case "room":
                return in_a_room(waveform, self.amount, int(random.integers(ROOMS)))
            case "codec":
                return _through_gsm(waveform)


def _through_gsm(waveform: Waveform) -> Waveform:
    """GSM 06.10, the codec of a second-generation mobile telephone."""
    narrow, file = soxr.resample(np.pad(waveform, (0, 4)), SAMPLE_RATE, _GSM_RATE), io.BytesIO()
    soundfile.write(file, np.clip(narrow, -1, 1 - 2**-15), _GSM_RATE, "GSM610", format="WAV")
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], _GSM_RATE, SAMPLE_RATE)[: len(waveform)]


def _telephone_band(waveform: Waveform) -> Waveform:
    """An eighth-order Butterworth magnitude at each edge, with no phase shift."""
    # The padding keeps the filter's tail from wrapping around; a power of two keeps the FFT quick.
    size = 1 << (len(waveform) + SAMPLE_RATE // 10).bit_length()
    hertz = np.maximum(np.fft.rfftfreq(size, 1 / SAMPLE_RATE), 1e-3)
    low, high = TELEPHONE_BAND_HZ
    response = ((1 + (low / hertz) ** 16) * (1 + (hertz / high) ** 16)) ** -0.5
    return np.fft.irfft(np.fft.rfft(waveform, size) * response, size)[: len(waveform)].astype(np.float32)
