"""Pitch by autocorrelation (Boersma, 1993) and the measures of voice quality that rest on it."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from raysearch.audio.waveform import SAMPLE_RATE, Waveform

Array = NDArray[np.float32]

HOP_MS = 10
# Three of the longest periods. With the longest lag it fills the FFT exactly, so nothing wraps round.
WINDOW_MS = 48
LOWEST_HZ = 62.5
HIGHEST_HZ = 1150.0  # An infant's cry reaches 1 kHz.
VOICED_ABOVE = 0.5

PITCH = ("pitch_semitones", "pitch_about_median", "voicing")
QUALITY = ("jitter", "shimmer_db", "harmonics_to_noise_db", "cepstral_peak_db", "h1_h2_db")

_HOP = HOP_MS * SAMPLE_RATE // 1000
_LAGS = np.arange(int(SAMPLE_RATE / HIGHEST_HZ), int(SAMPLE_RATE / LOWEST_HZ) + 1)
_OCTAVES = np.log2(_LAGS / _LAGS[0]).astype(np.float32)
_REFERENCE_HZ = 27.5
_QUIET = 10 ** (-35 / 10)
_TINY = 1e-10


def describe_voice(waveform: Waveform, power: Array) -> Array:
    """[frames, PITCH + QUALITY] from the power spectra [frames, bins] of Hann windows of WINDOW_MS.

    Pitch, in semitones above 27.5 Hz, is interpolated through unvoiced frames, and is 0 if none is voiced.
    """
    period, voicing = _track(power)
    voiced = voicing > VOICED_ABOVE
    frames = np.arange(len(power))
    semitones = about_median = np.zeros(len(power))
    if voiced.any():
        period = np.interp(frames, frames[voiced], period[voiced])
        semitones = 12 * np.log2(SAMPLE_RATE / period / _REFERENCE_HZ)
        about_median = semitones - np.median(semitones[voiced])
    periodic = np.clip(voicing, 0.01, 0.999)
    decibels = 10 * np.log10(power + _TINY)
    first, second = (_harmonic_db(decibels, number / period) for number in (1, 2))
    columns: list[NDArray[np.floating]] = [semitones, about_median, voicing, *_perturbation(waveform, period, voiced)]
    columns += [10 * np.log10(periodic / (1 - periodic)), _cepstral_peak_db(decibels), (first - second) * voiced]
    return np.stack(columns, axis=1, dtype=np.float32)


def _inverse_fft(spectra: Array) -> Array:
    """[frames, lags up to just past the longest period]"""
    return torch.fft.irfft(torch.from_numpy(spectra))[:, : _LAGS[-1] + 2].numpy()


@cache
def _constants(bins: int) -> tuple[Array, Array]:
    """A pass band that leaves out hum and hiss, and the window's own autocorrelation."""
    hertz = np.linspace(0, SAMPLE_RATE / 2, bins)
    band = np.clip((hertz - 30) / 40, 0, 1) / (1 + (hertz / 2000) ** 4)
    window = np.hanning(WINDOW_MS * SAMPLE_RATE // 1000 + 1)[:-1]
    own = np.correlate(window, window, "full")[len(window) - 1 :][: _LAGS[-1] + 2]
    return band.astype(np.float32), (own / own[0]).astype(np.float32)


def _track(power: Array) -> tuple[NDArray[Any], Array]:
    """Each frame's period in samples, and how periodic the frame is, from 0 to 1."""
    band, of_window = _constants(power.shape[1])
    correlation = _inverse_fft(power * band)
    energy = correlation[:, :1]
    correlation = np.divide(correlation / (energy + _TINY), of_window)
    before, at, after = (correlation[:, _LAGS[0] + shift : _LAGS[-1] + shift + 1] for shift in (-1, 0, 1))
    offset, height = _vertex(before, at, after)
    # Multiples of the period correlate as well as it does, so the shortest is favoured.
    strength = np.where((at > before) & (at >= after), np.minimum(height, 1) - 0.03 * _OCTAVES, np.float32(-1))
    frames = np.arange(len(power))
    audible = energy[:, 0] > _QUIET * energy.max()
    best = strength.argmax(axis=1)
    sure = audible & (strength[frames, best] > VOICED_ABOVE)
    if sure.any():
        # A second pass draws octave jumps back to the median of the neighbouring voiced frames.
        neighbours = np.lib.stride_tricks.sliding_window_view(np.pad(_OCTAVES[best[sure]], 10, "reflect"), 21)
        expected = np.interp(frames, frames[sure], np.sort(neighbours)[:, 10]).astype(np.float32)
        best = (strength - 0.2 * np.abs(_OCTAVES - expected[:, None])).argmax(axis=1)
    is_peak = strength[frames, best] > -1
    return _LAGS[best] + offset[frames, best], np.clip(height[frames, best], 0, 1) * (audible & is_peak)


def _vertex(before: Array, at: Array, after: Array) -> tuple[Array, Array]:
    """The offset and height of the parabola's top through three neighbouring samples."""
    slope = (after - before) / np.float32(2)
    offset: Array = np.clip(slope / np.maximum(2 * at - before - after, 1e-12), -0.5, 0.5)
    return offset, np.add(at, slope * offset / 2)


def _harmonic_db(decibels: Array, cycles_per_sample: NDArray[np.float64]) -> Array:
    nearest = np.rint(cycles_per_sample * 2 * (decibels.shape[1] - 1)).astype(np.int64)
    return np.take_along_axis(decibels, nearest[:, None] + np.arange(-1, 2), axis=1).max(axis=1)


def _cepstral_peak_db(decibels: Array) -> Array:
    """How far the cepstrum's highest point in the pitch range stands above its mean size there."""
    cepstrum = _inverse_fft(decibels)[:, _LAGS[0] :]
    return 20 * np.log10((cepstrum.max(axis=1).clip(0) + 1e-3) / (np.abs(cepstrum).mean(axis=1) + 1e-3))


def _cycle_peaks(waveform: Waveform, period: NDArray[np.float64], voiced: NDArray[np.bool_]) -> tuple[Array, Array]:
    """The time in samples and the height of each voiced cycle's highest point."""
    taps = np.hanning(9).astype(np.float32)
    smooth = np.convolve(waveform, taps / taps.sum())[4:-4]
    smooth -= smooth.mean()
    if np.dot(smooth * smooth, smooth) < 0:  # A microphone's polarity is arbitrary.
        smooth = -smooth
    inner = smooth[1:-1]
    peaks = 1 + np.flatnonzero((inner > 0) & (inner > smooth[:-2]) & (inner >= smooth[2:]))
    peaks = peaks[voiced[peaks // _HOP]]
    reach, heights, highest = 0.7 * period[peaks // _HOP], smooth[peaks], np.ones(len(peaks), bool)
    for apart in range(1, len(peaks)):
        near = peaks[apart:] - peaks[:-apart] < reach[apart:]
        if not near.any():
            break
        rises = heights[apart:] > heights[:-apart]
        highest[:-apart] &= ~(near & rises)
        highest[apart:] &= ~(near & ~rises)
    peaks = peaks[highest]
    offsets, heights = _vertex(smooth[peaks - 1], smooth[peaks], smooth[peaks + 1])
    return peaks + offsets, heights


def _perturbation(waveform: Waveform, period: NDArray[np.float64], voiced: NDArray[np.bool_]) -> Array:
    """[2, frames]: the change from one cycle to the next in length (a share) and height (dB), over 50 ms."""
    if not voiced.any():
        return np.zeros((2, len(period)), np.float32)
    times, heights = _cycle_peaks(waveform, period, voiced)
    frames = (times[1:] // _HOP).astype(np.int64)
    lengths = np.diff(times) / period[frames]
    whole = (lengths > 0.75) & (lengths < 1.33)
    pairs = whole[1:] & whole[:-1]
    frames = frames[1:][pairs]
    jitter = np.abs(np.diff(times, 2))[pairs] / period[frames]
    shimmer = np.abs(np.diff(20 * np.log10(heights + _TINY)))[1:][pairs]
    counts, *sums = (
        np.convolve(np.bincount(frames, values, len(period)), np.ones(5))[2:-2] for values in (None, jitter, shimmer)
    )
    return (np.array(sums) / np.maximum(counts, 1)).astype(np.float32)
