"""What kind of sound a clip is, in a few numbers that its level, noise and line change little."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.features.front_end import FrontEnd, Signals

Array = NDArray[np.float32]

_WINDOW_MS, _HOP_MS = 48, 20
_SHORTEST_SAMPLES = SAMPLE_RATE // 4
_BANDS, _RANGE_DB = 32, 40
_DCT = (np.cos(np.pi / _BANDS * np.outer(np.arange(_BANDS) + 0.5, np.arange(13))) / 4).astype(np.float32)
_OCTAVE_BINS = (0, 6, 14, 26, 50, 100, 200)
_HARMONIC_BINS = slice(4, 260)
_RHYTHMS_HZ = (0, 2, 4, 8, 16)
_PAIRS = np.triu_indices(5, 1)
_TINY = 1e-20


@dataclass(frozen=True)
class Texture(FrontEnd):
    """[1, statistics]. Bundles hold statistics of these, so a change needs a new bundle format."""

    def extract(self, signals: Signals) -> list[Array]:
        from raysearch.features.spectral import mel_db, power_spectrogram

        rows = []
        for waveform in signals.waveforms:
            clip = np.zeros(max(len(waveform), _SHORTEST_SAMPLES), np.float32)
            clip[: len(waveform)] = waveform / (np.abs(waveform).max() or 1)
            power = power_spectrogram(Signals([clip]), _WINDOW_MS, _HOP_MS).power
            rows.append(_summary(power.numpy(), mel_db(power, _BANDS).numpy())[None])
        return rows


def _summary(power: Array, decibels: Array) -> Array:
    """Of [frames, bins] and [frames, bands]. Loud frames count for more, so that the background counts for little."""
    decibels = np.maximum(decibels - decibels.max(), -_RANGE_DB)
    magnitudes = np.exp(decibels * np.float32(np.log(10) / 20))
    energies = np.square(magnitudes).sum(axis=1)
    octaves = np.add.reduceat(energies / (power.sum(axis=1) + _TINY * energies) @ power, _OCTAVE_BINS)
    parts = [
        *_timbre(decibels @ _DCT, np.sqrt(energies)),
        _steadiness(np.sqrt(power[:, _HARMONIC_BINS]), energies),
        np.log(octaves / energies.sum() + 0.01),
        _rhythm(magnitudes.reshape(len(magnitudes), 4, -1).sum(axis=2)),
    ]
    return np.concatenate(parts, dtype=np.float32)


def _mean(values: Array, weights: Array) -> Array:
    return weights @ values / weights.sum()


def _timbre(cepstra: Array, weights: Array) -> list[Array]:
    """The spectrum's shape, how far and how fast that moves, and what moves together."""
    mean = _mean(cepstra, weights)
    centred = cepstra - mean
    covariance = centred.T * weights @ centred / weights.sum()
    spread = np.sqrt(covariance.diagonal()) + 0.5
    changes = (
        _mean(np.square(cepstra[lag:] - cepstra[:-lag]), np.minimum(weights[lag:], weights[:-lag])) for lag in (1, 4)
    )
    correlations = (covariance / spread / spread[:, None])[_PAIRS]
    return [mean[1:], np.log(spread), *(np.log(np.sqrt(change) + 0.2) for change in changes), correlations]


def _steadiness(spectra: Array, weights: Array) -> Array:
    """How long the fine structure lasts: not at all in a hiss, a moment in a voice, and for good in a tone."""
    spectra = spectra / (np.linalg.norm(spectra, axis=1, keepdims=True) + _TINY)
    alike = [
        _mean(np.vecdot(spectra[lag:], spectra[:-lag]), np.sqrt(weights[lag:] * weights[:-lag])) for lag in (1, 2, 4, 8)
    ]
    return np.log(1.01 - np.array(alike))


def _rhythm(envelopes: Array) -> Array:
    """The share of each envelope's movement at each pace."""
    size = max(len(envelopes), 64)
    power = np.square(np.abs(np.fft.rfft(envelopes - envelopes.mean(axis=0), size, axis=0)))
    paces = np.add.reduceat(power, np.searchsorted(np.fft.rfftfreq(size, _HOP_MS / 1000), _RHYTHMS_HZ))
    return np.log(paces / power.sum(axis=0).clip(1e-9) + 0.01).ravel()
