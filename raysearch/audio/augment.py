"""A clip as some other room, microphone and line might have recorded it, drawn at random for training.

Robustness is measured with `perturb`, so nothing here may use its rooms, its white noise, its filter or its codec.
"""

import io
from collections.abc import Callable

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft

from raysearch.audio.waveform import SAMPLE_RATE, Waveform

Spectrum = Callable[[NDArray[np.float32]], NDArray[np.floating]]
"""From frequencies in hertz to gains."""

# The rate that each runs at, its container and its codec.
_CODECS = (
    (8000, "WAV", "ULAW"),
    (8000, "WAV", "IMA_ADPCM"),
    (8000, "WAV", "NMS_ADPCM_16"),
    (8000, "MP3", "MPEG_LAYER_III"),
    (16000, "MP3", "MPEG_LAYER_III"),
    (8000, "OGG", "VORBIS"),
)


def augmented(waveform: Waveform, seed: int) -> Waveform:
    """Each step of the way from the source to the file happens with its own chance."""
    random = np.random.default_rng(seed)
    for step, chance in STEPS.items():
        if random.random() < chance:
            waveform = step(waveform, random).astype(np.float32, copy=False)
    return waveform


def speed(waveform: Waveform, random: Generator) -> Waveform:
    """Pitch and formants move with it, as in another voice."""
    return soxr.resample(np.pad(waveform, (0, 2)), SAMPLE_RATE + 100 * random.integers(-12, 13), SAMPLE_RATE, "MQ")


def pauses(waveform: Waveform, random: Generator) -> Waveform:
    """Trimming removes these again, unless noise fills them."""
    before, after = random.integers(SAMPLE_RATE * 3 // 4, size=2)
    return np.pad(waveform, (before, after))


def room(waveform: Waveform, random: Generator) -> Waveform:
    """The direct sound, then echoes that are noise dying away (Polack, 1993)."""
    reverberation_s, direct_db = random.uniform(0.15, 0.9), random.uniform(-9, 9)
    times_s = np.arange(round(reverberation_s * SAMPLE_RATE), dtype=np.float32) / SAMPLE_RATE
    response = _filtered(_hiss(len(times_s), random), _colour(random, 3)) * 1e-3 ** (times_s / reverberation_s)
    response[times_s < random.uniform(0.002, 0.015)] = 0
    response[0] = np.linalg.norm(response) * 10 ** (direct_db / 20)
    size = fft.next_fast_len(len(waveform) + len(response), real=True)
    return _as_loud_as(waveform, fft.irfft(fft.rfft(waveform, size) * fft.rfft(response, size), size)[: len(waveform)])


def noise(waveform: Waveform, random: Generator) -> Waveform:
    kinds = (_coloured, _gusts, _hum, _babble, _clicks)
    added = kinds[random.choice(len(kinds), p=(0.6, 0.15, 0.08, 0.1, 0.07))](waveform, random)
    return waveform + _as_loud_as(waveform, added) * 10 ** (-random.uniform(3, 27) / 20)


def microphone(waveform: Waveform, random: Generator) -> Waveform:
    return _as_loud_as(waveform, _filtered(waveform, _colour(random, 4)))


def band_limits(waveform: Waveform, random: Generator) -> Waveform:
    low, high = random.uniform(50, 500), 2600 * 2 ** random.triangular(0, 0, 1.5)
    low_order, high_order = random.uniform(2, 10), random.uniform(3, 14)
    return _filtered(
        waveform, lambda hz: ((1 + (low / hz) ** (2 * low_order)) * (1 + (hz / high) ** (2 * high_order))) ** -0.5
    )


def codec(waveform: Waveform, random: Generator) -> Waveform:
    rate, container, subtype = _CODECS[random.integers(len(_CODECS))]
    samples = np.clip(soxr.resample(np.pad(waveform, (0, 2048)), SAMPLE_RATE, rate), -1, 1 - 2**-15)
    file, squeeze = io.BytesIO(), None if container == "WAV" else random.uniform(0.7, 0.95)
    with soundfile.SoundFile(file, "w", rate, 1, subtype, format=container, compression_level=squeeze) as encoder:
        for start in range(0, len(samples), SAMPLE_RATE):  # Vorbis overflows the stack on a long block.
            encoder.write(samples[start : start + SAMPLE_RATE])
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], rate, SAMPLE_RATE)[: len(waveform)]


def gain(waveform: Waveform, random: Generator) -> Waveform:
    return np.clip(waveform * 10 ** (random.uniform(-24, 9) / 20), -1, 1)


STEPS: dict[Callable[[Waveform, Generator], Waveform], float] = {
    speed: 0.3,
    pauses: 0.2,
    room: 0.4,
    noise: 0.5,
    microphone: 0.3,
    band_limits: 0.45,
    codec: 0.25,
    gain: 0.6,
}
"""With the chance of each."""


def _coloured(waveform: Waveform, random: Generator) -> Waveform:
    """From a rumble to a hiss, and never flat."""
    slope, bumps = random.triangular(-1, 0, 0.4), _colour(random, 3)
    return _filtered(_hiss(len(waveform), random), lambda hz: (hz + 50) ** slope * bumps(hz))


def _gusts(waveform: Waveform, random: Generator) -> Waveform:
    """Like traffic or wind, which come and go."""
    levels = random.lognormal(0, 0.8, 2 + 3 * len(waveform) // SAMPLE_RATE)
    course = np.interp(np.linspace(0, len(levels) - 1, len(waveform)), np.arange(len(levels)), levels)
    return _coloured(waveform, random) * course.astype(np.float32)


def _hum(waveform: Waveform, random: Generator) -> Waveform:
    """Of the mains or a motor."""
    period = random.integers(SAMPLE_RATE // 200, SAMPLE_RATE // 50 + 1)
    harmonics = np.arange(period // 2 + 1)
    cycle = fft.irfft(_hiss(len(harmonics), random) * harmonics / (1 + harmonics**2), period)
    return np.resize(cycle, len(waveform))


def _babble(waveform: Waveform, random: Generator) -> Waveform:
    """The clip itself, backwards and several times over. Another clip would carry its speaker across folds."""
    voices = [np.resize(speed(waveform[::-1], random), len(waveform)) for _ in range(4)]
    return np.sum([np.roll(voice, random.integers(len(voice))) for voice in voices], axis=0)


def _clicks(waveform: Waveform, random: Generator) -> Waveform:
    is_click = random.random(len(waveform)) < random.uniform(3, 40) / SAMPLE_RATE
    return _filtered(_hiss(len(waveform), random) * is_click, _colour(random, 8))


def _hiss(samples: int, random: Generator) -> Waveform:
    return random.standard_normal(samples, np.float32)


def _colour(random: Generator, deviation_db: float) -> Spectrum:
    """A gain of its own for each octave."""
    octaves = np.arange(6, 14)
    decibels = random.normal(0, deviation_db, len(octaves))
    return lambda hz: 10 ** (np.interp(np.log2(hz), octaves, decibels) / 20)


def _filtered(waveform: Waveform, gains: Spectrum) -> Waveform:
    size = fft.next_fast_len(len(waveform) + SAMPLE_RATE // 10, real=True)
    hertz = np.maximum(fft.rfftfreq(size, 1 / SAMPLE_RATE), 20).astype(np.float32)
    return fft.irfft(fft.rfft(waveform, size) * gains(hertz).astype(np.float32), size)[: len(waveform)]


def _as_loud_as(model: Waveform, waveform: Waveform) -> Waveform:
    return waveform * (np.linalg.norm(model) / (np.linalg.norm(waveform) or 1))
