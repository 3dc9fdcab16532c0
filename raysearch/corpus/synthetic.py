"""A small corpus of synthetic voices, for the demo and for tests."""

import csv
from pathlib import Path

import numpy as np
import soundfile

from raysearch.audio.waveform import SAMPLE_RATE, Waveform

VOICES = 12
CLIPS_PER_VOICE = 10

# Mood: (pitch shift in octaves, pitch glide in octaves, spectral roll-off, syllables a second, breathiness).
MOODS = {
    "calm": (0.0, -0.05, 1.2, 3.0, 0.04),
    "excited": (0.35, 0.3, 0.75, 5.0, 0.04),
    "tired": (-0.2, -0.3, 1.55, 2.0, 0.14),
}
_MOOD_SPREAD = (0.1, 0.12, 0.14, 0.5, 0.025)  # Wide enough that the moods overlap.
_VOWEL_FORMANTS_HZ = np.array([(730, 1090, 2440), (530, 1840, 2480), (570, 840, 2410)])
_FORMANT_WIDTHS_HZ = np.array([110, 140, 200])


def write_synthetic_corpus(folder: Path | str, seed: int = 0) -> Path:
    """Writes 120 clips of about a second (three moods, twelve voices) and returns their manifest."""
    folder = Path(folder)
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    rows = []
    for voice in range(VOICES):
        is_high = voice % 2 == 1
        pitch_hz = (175 if is_high else 125) * 2 ** random.normal(0, 0.08)
        tract_scale = (1.08 if is_high else 0.97) + random.normal(0, 0.03)
        for take in range(CLIPS_PER_VOICE):
            mood = list(MOODS)[(voice + take) % len(MOODS)]
            path = f"audio/voice{voice:02d}_{take}_{mood}.wav"
            soundfile.write(folder / path, _utterance(mood, pitch_hz, tract_scale, random), SAMPLE_RATE, "PCM_16")
            rows.append((path, mood, f"voice{voice:02d}", "high" if is_high else "low"))
    manifest = folder / "manifest.csv"
    with manifest.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "label", "speaker", "register"), *rows])
    return manifest


def _utterance(mood: str, pitch_hz: float, tract_scale: float, random: np.random.Generator) -> Waveform:
    """Harmonics and breath (the source) through a vowel's formants (the filter), cut into syllables."""
    shift, glide, roll_off, syllable_hz, breath = random.normal(MOODS[mood], _MOOD_SPREAD)
    length = 256 * int(random.integers(54, 72))
    progress = np.linspace(0, 1, length)
    pitch = pitch_hz * 2 ** (shift + glide * (progress - 0.5))
    phase = (2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE % (2 * np.pi)).astype(np.float32)
    harmonics = np.arange(1, int(0.45 * SAMPLE_RATE / pitch.max()), dtype=np.float32)
    source = harmonics**-roll_off @ np.sin(np.outer(harmonics, phase)) + abs(breath) * random.standard_normal(length)

    formants = tract_scale * random.choice(_VOWEL_FORMANTS_HZ)
    hertz = np.fft.rfftfreq(length, 1 / SAMPLE_RATE)[:, None]
    response = 0.15 + (1 / (1 + ((hertz - formants) / _FORMANT_WIDTHS_HZ) ** 2)).sum(axis=1)
    vowel = np.fft.irfft(np.fft.rfft(source) * response, length)

    syllables = np.sin(np.pi * syllable_hz * progress * length / SAMPLE_RATE + random.uniform(0, np.pi)) ** 2
    speech = vowel * (0.1 + syllables) * np.minimum(1, 20 * np.minimum(progress, 1 - progress))
    speech *= random.uniform(0.2, 0.6) / np.abs(speech).max()
    return (speech + random.normal(0, 0.001, length)).astype(np.float32)
