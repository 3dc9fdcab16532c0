"""Low-level descriptors of each 10 ms of sound: energy, pitch, voice quality, spectral shape, MFCCs, Mel bands."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.features import voice
from raysearch.features.front_end import FrontEnd, Signals
from raysearch.features.spectral import mel_db, power_spectrogram
from raysearch.features.voice import HOP_MS, Array

WINDOW_MS = 25
_BANDS = 26
_COEFFICIENTS = 16
_ROLL_OFFS = (25, 50, 75, 90)
_TINY = 1e-10

GROUPS = {
    "energy": ("loudness", "energy_db", "energy_below_peak_db", "onset_strength"),
    "pitch": voice.PITCH,
    "quality": voice.QUALITY,
    "spectral": (
        *("centroid_khz", "spread_khz", "flatness_db", "entropy", "flux", "zero_crossings"),
        *("alpha_ratio_db", "hammarberg_db", "slope_to_500_hz", "slope_to_1500_hz", "sharpness"),
        *(f"roll_off_{percent}_khz" for percent in _ROLL_OFFS),
    ),
    "mfcc": tuple(f"mfcc_{index}" for index in range(1, _COEFFICIENTS + 1)),
    "mel": tuple(f"mel_{index}" for index in range(_BANDS)),
}
NAMES = tuple(name for names in GROUPS.values() for name in names)
"""The first half of the columns. The second half holds their deltas, in the same order."""

_DCT = np.sqrt(2 / _BANDS) * np.cos(np.pi / _BANDS * np.outer(np.arange(_BANDS) + 0.5, np.arange(_COEFFICIENTS) + 1))


def columns(groups: Collection[str], deltas: bool) -> NDArray[np.int64]:
    plain = np.flatnonzero([group in groups for group, names in GROUPS.items() for _ in names])
    return np.concatenate([plain, plain + len(NAMES)]) if deltas else plain


@dataclass(frozen=True)
class Descriptors(FrontEnd):
    """[frames, 2 * len(NAMES)], of every `stride`th frame."""

    stride: int = 1

    def extract(self, signals: Signals) -> list[Array]:
        if Descriptors not in signals.shared:
            signals.shared[Descriptors] = [_describe(waveform) for waveform in signals.waveforms]
        return [frames[:: self.stride] for frames in signals.shared[Descriptors]]


def _describe(waveform: Waveform) -> Array:
    # A clip at a time: its spectra stay in the cache, and no rounding depends on the rest of the batch.
    alone = Signals([waveform])
    spectrogram = power_spectrogram(alone, WINDOW_MS, HOP_MS)
    power, mel = spectrogram.power.numpy(), mel_db(spectrogram.power, _BANDS).numpy()
    # Digital silence and the empty bands of narrow-band audio would otherwise dominate every statistic.
    mel = np.maximum(mel, mel.max() - 80)
    loudness = np.exp(mel * np.float32(0.03 * np.log(10)))  # Stevens's law: intensity to the power 0.3
    energy_db = 10 * np.log10(power.sum(axis=1) + _TINY)
    energy_db = np.maximum(energy_db, energy_db.max() - 80)
    onsets = np.diff(loudness, axis=0, prepend=loudness[:1]).clip(0).mean(axis=1)
    plain = np.column_stack(
        [
            loudness.mean(axis=1),
            energy_db,
            energy_db - energy_db.max(),
            onsets,
            voice.describe_voice(waveform, power_spectrogram(alone, voice.WINDOW_MS, HOP_MS).power.numpy()),
            *_spectral_shape(waveform, power, loudness),
            mel @ _DCT,
            loudness,
        ]
    ).astype(np.float32)
    edged = np.pad(plain, ((2, 2), (0, 0)), "edge")
    return np.hstack([plain, (edged[3:-1] - edged[1:-3] + 2 * (edged[4:] - edged[:-4])) / 10])


def _spectral_shape(waveform: Waveform, power: Array, loudness: Array) -> list[NDArray[np.floating]]:
    khz = np.linspace(0, SAMPLE_RATE / 2000, power.shape[1], dtype=np.float32)
    at_50, at_500, at_1000, at_1500, at_2000, at_5000 = np.searchsorted(khz, [0.05, 0.5, 1, 1.5, 2, 5])
    power = power + _TINY
    shares = power / power.sum(axis=1, keepdims=True)
    log_shares = np.log(shares)
    magnitudes = np.sqrt(shares)
    flux = np.diff(magnitudes, axis=0, prepend=magnitudes[:1])
    magnitudes /= magnitudes.sum(axis=1, keepdims=True)
    centroid = magnitudes @ khz
    cumulative = magnitudes.cumsum(axis=1)

    def slope(bins: slice) -> Array:
        centred = khz[bins] - khz[bins].mean()
        return log_shares[:, bins] @ (centred / (centred @ centred))

    return [
        centroid,
        np.sqrt((magnitudes @ khz**2 - centroid**2).clip(0)),
        10 / np.log(10) * (log_shares.mean(axis=1) + np.log(len(khz))),
        -np.einsum("ij,ij->i", shares, log_shares),
        np.sqrt(np.einsum("ij,ij->i", flux, flux)),
        _zero_crossings(waveform, len(power)),
        10 * np.log10(power[:, at_50:at_1000].sum(axis=1) / power[:, at_1000:at_5000].sum(axis=1)),
        10 * np.log10(power[:, :at_2000].max(axis=1) / power[:, at_2000:at_5000].max(axis=1)),
        slope(slice(at_500)),
        slope(slice(at_500, at_1500)),
        loudness @ np.arange(_BANDS, dtype=np.float32) / loudness.sum(axis=1),
        *(khz[(cumulative >= percent / 100).argmax(axis=1)] for percent in _ROLL_OFFS),
    ]


def _zero_crossings(waveform: Waveform, frames: int) -> Array:
    """Crossings a sample, over the two hops around each frame's centre."""
    hop = HOP_MS * SAMPLE_RATE // 1000
    counts = np.bincount(np.flatnonzero(np.diff(waveform < 0)) // hop, minlength=frames)
    return (np.convolve(counts, [1, 1])[:frames] / (2 * hop)).astype(np.float32)
