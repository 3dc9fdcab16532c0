"""MFCCs and log-Mel spectra, as librosa computes them, from one STFT a window for a whole batch."""

import math
import warnings
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from raysearch.arrays import padded
from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.errors import RaysearchError
from raysearch.features.fourier import framed, power_spectra
from raysearch.features.front_end import FrontEnd, Signals, Traceable

Taper = Literal["hann", "hamming"]

MAX_BANDS = 256
MAX_WINDOW_MS = 1000
FLOOR_DB = -100.0
# The narrowest of 256 Slaney filters is 23 Hz wide, so it holds a bin only if they lie closer than that.
_MIN_FFT_SIZE = 1024
_MFCC_BANDS = 128
_MFCC_RANGE_DB = 80.0
# Frames are transformed this many samples at a time, which stays within a core's cache.
_BLOCK_SAMPLES = 1 << 18


@dataclass(frozen=True, eq=False)
class Spectrogram:
    """The power spectra of a batch's clips, end to end. Front ends share it, so none may write to it."""

    power: torch.Tensor  # [frames, fft_size // 2 + 1], on the CPU
    lengths: NDArray[np.int64]  # [clips]

    def split(self, values: torch.Tensor | NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """Cuts anything of shape [frames, ...] into its clips."""
        return np.split(np.asarray(values), np.cumsum(self.lengths)[:-1])


def fft_size(window_ms: float) -> int:
    """The zero-padded size that every band count shares."""
    return max(_MIN_FFT_SIZE, 1 << (_samples(window_ms) - 1).bit_length())


def power_spectrogram(signals: Signals, window_ms: float, hop_ms: float, taper: Taper = "hann") -> Spectrogram:
    """Centred, zero-padded frames, 1 + samples // hop a clip. It is computed once for a batch."""
    key = (Spectrogram, window_ms, hop_ms, taper)
    if key not in signals.shared:
        signals.shared[key] = _transform(signals, _samples(window_ms), _samples(hop_ms), fft_size(window_ms), taper)
    return signals.shared[key]


def mel_db(power: torch.Tensor, bands: int, unit_db: float = 1.0) -> torch.Tensor:
    """[frames, bands]: the power [frames, bins] in Slaney's Mel bands, in dB, no lower than FLOOR_DB."""
    blocks = _filter_blocks(2 * (power.shape[1] - 1), bands)
    mel = torch.cat([power[:, bins] @ weights for bins, weights in blocks], 1).clamp_(min=10 ** (FLOOR_DB / 10))
    # NumPy's logarithm is three times as fast as torch's.
    logs = mel.log() if torch.compiler.is_exporting() else torch.from_numpy(np.log(mel.numpy()))
    return logs.mul_(10 / math.log(10) / unit_db)


@dataclass(frozen=True)
class LogMel(FrontEnd):
    """[frames, bands] in absolute dB, so that a threshold below the clip's peak can be applied at load."""

    revision: ClassVar[int] = 2

    bands: int = 64
    window_ms: int = 32
    hop_ms: int = 10
    taper: Taper = "hann"

    def __post_init__(self) -> None:
        _check_framing(self.window_ms, self.hop_ms)
        if not 1 <= self.bands <= MAX_BANDS:
            raise RaysearchError(f"A Mel spectrum has 1 to {MAX_BANDS} bands, not {self.bands}.")

    def extract(self, signals: Signals) -> list[NDArray[np.float32]]:
        spectrogram = power_spectrogram(signals, self.window_ms, self.hop_ms, self.taper)
        return spectrogram.split(self._of(spectrogram.power))

    def traceable(self) -> Traceable:
        return lambda samples: self._of(_power_of_clip(samples, self.window_ms, self.hop_ms, self.taper))

    def _of(self, power: torch.Tensor) -> torch.Tensor:
        return mel_db(power, self.bands, unit_db=self.step).round_().clamp_(max=2**15 - 1).mul_(self.step)

    @property
    def step(self) -> float:
        return 1 / 128


@dataclass(frozen=True)
class Mfcc(FrontEnd):
    """[frames, coefficients]: librosa's defaults, of 128 bands floored 80 dB below the clip's peak."""

    coefficients: int = 36
    window_ms: int = 128
    hop_ms: int = 32

    def __post_init__(self) -> None:
        _check_framing(self.window_ms, self.hop_ms)
        if not 1 <= self.coefficients <= _MFCC_BANDS:
            raise RaysearchError(f"There are 1 to {_MFCC_BANDS} MFCCs, not {self.coefficients}.")

    def extract(self, signals: Signals) -> list[NDArray[np.float32]]:
        spectrogram = power_spectrogram(signals, self.window_ms, self.hop_ms)
        clips = mel_db(spectrogram.power, _MFCC_BANDS).split(spectrogram.lengths.tolist())
        return [self._of(decibels).numpy() for decibels in clips]

    def traceable(self) -> Traceable:
        return lambda samples: self._of(mel_db(_power_of_clip(samples, self.window_ms, self.hop_ms), _MFCC_BANDS))

    def _of(self, decibels: torch.Tensor) -> torch.Tensor:
        return decibels.maximum(decibels.max() - _MFCC_RANGE_DB) @ _dct(self.coefficients)


def _samples(milliseconds: float) -> int:
    return round(milliseconds * SAMPLE_RATE / 1000)


def _check_framing(window_ms: float, hop_ms: float) -> None:
    if not (1 <= window_ms <= MAX_WINDOW_MS and 1 <= hop_ms <= MAX_WINDOW_MS):
        raise RaysearchError(f"A window and a hop last 1 to {MAX_WINDOW_MS} ms, not {window_ms} and {hop_ms} ms.")


def _centred_frames(samples: torch.Tensor, window: int, hop: int) -> torch.Tensor:
    return framed(padded(samples, (window + 1) // 2, window // 2), window, hop)


def _power_of_clip(samples: torch.Tensor, window_ms: float, hop_ms: float, taper: Taper = "hann") -> torch.Tensor:
    frames = _centred_frames(samples, _samples(window_ms), _samples(hop_ms))
    return power_spectra(frames * _window(taper, _samples(window_ms)), fft_size(window_ms))


def _transform(signals: Signals, window: int, hop: int, size: int, taper: Taper) -> Spectrogram:
    """`_power_of_clip` for a batch, in memory that is allocated once."""
    lengths = np.array([1 + len(waveform) // hop for waveform in signals.waveforms], dtype=np.int64)
    weights = _window(taper, window)
    power = np.empty((lengths.sum(), size // 2 + 1), dtype=np.float32)
    # Where the window lies among the zeros changes only the phase, so it goes first and they are written once.
    block = torch.zeros(min(_BLOCK_SAMPLES // size, int(lengths.max(initial=1))), size)
    done = 0
    for waveform, length in zip(signals.waveforms, lengths.tolist(), strict=True):
        frames = _centred_frames(torch.tensor(waveform), window, hop)
        for start in range(0, length, len(block)):
            count = min(len(block), length - start)
            torch.mul(frames[start : start + count], weights, out=block[:count, :window])
            rows = power[done : done + count]
            np.abs(torch.fft.rfft(block[:count]).numpy(), out=rows)
            np.square(rows, out=rows)
            done += count
    return Spectrogram(torch.from_numpy(power), lengths)


@cache
def _window(taper: Taper, samples: int) -> torch.Tensor:
    return (torch.hann_window if taper == "hann" else torch.hamming_window)(samples)


@cache
def _filter_blocks(size: int, bands: int) -> list[tuple[slice, torch.Tensor]]:
    """The filterbank is nearly all zeros: these are its (bins, [bins, 16 bands] weights) that are not."""
    from torchaudio.functional import melscale_fbanks

    with warnings.catch_warnings(action="error"):  # It warns of an empty filter.
        bank = melscale_fbanks(size // 2 + 1, 0.0, SAMPLE_RATE / 2, bands, SAMPLE_RATE, "slaney", "slaney")
    blocks = []
    for index in range(math.ceil(bands / 16)):
        rows = slice(16 * index, 16 * index + 16)
        used = bank[:, rows].any(dim=1).nonzero()
        bins = slice(int(used[0]), int(used[-1]) + 1)
        blocks.append((bins, bank[bins, rows].contiguous()))
    return blocks


@cache
def _dct(coefficients: int) -> torch.Tensor:
    from torchaudio.functional import create_dct

    return create_dct(coefficients, _MFCC_BANDS, "ortho").contiguous()
