import librosa
import numpy as np
import pytest

from raysearch.errors import RaysearchError
from raysearch.features.front_end import Signals, extract
from raysearch.features.spectral import LogMel, Mfcc, fft_size


def sound(samples, seed=0):
    random = np.random.default_rng(seed)
    time = np.arange(samples) / 16_000
    tone = 0.3 * np.sin(2 * np.pi * (200 + 300 * time) * time) + random.normal(0, 0.01, samples)
    tone[samples // 2 : samples * 3 // 4] = 0  # Silence reaches the floors.
    return tone.astype(np.float32)


def one(front_end, waveform):
    return extract([front_end], [waveform])[front_end][0]


@pytest.mark.filterwarnings("ignore:n_fft")
@pytest.mark.parametrize("samples", [220, 16_000, 70_001])
def test_mfccs_match_librosa(samples):
    expected = librosa.feature.mfcc(y=sound(samples), sr=16_000, n_mfcc=36).T
    np.testing.assert_allclose(one(Mfcc(), sound(samples)), expected, atol=0.01)


@pytest.mark.parametrize(
    "mel", [LogMel(), LogMel(256, 40, 20, "hamming"), LogMel(160, 80, 40), LogMel(1, 25, 10), LogMel(23, 5, 30)]
)
def test_mel_spectra_match_librosa(mel):
    power = librosa.feature.melspectrogram(
        y=sound(30_000),
        sr=16_000,
        n_fft=fft_size(mel.window_ms),
        win_length=16 * mel.window_ms,
        hop_length=16 * mel.hop_ms,
        window=mel.taper,
        n_mels=mel.bands,
    )
    np.testing.assert_allclose(one(mel, sound(30_000)), librosa.power_to_db(power, top_db=None).T, atol=0.01)


@pytest.mark.parametrize(("seconds", "frames"), [(1, 32), (3, 94), (5, 157)])
def test_durations_give_the_papers_frame_counts(seconds, frames):
    assert one(Mfcc(), sound(16_000 * seconds)).shape == (frames, 36)


def test_no_band_is_empty_even_for_a_short_window():
    noise = np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32)
    assert one(LogMel(256, 10, 10), noise).mean(axis=0).min() > -60


@pytest.mark.parametrize("front_end", [Mfcc(), LogMel()])
def test_a_clips_features_do_not_depend_on_its_batch(front_end):
    clips = [sound(9000, 1) * 0.001, sound(1, 2), sound(50_000, 3), np.zeros(700, np.float32)]
    for clip, batched in zip(clips, extract([front_end], clips)[front_end], strict=True):
        np.testing.assert_allclose(batched, one(front_end, clip), atol=front_end.step or 1e-3)


def test_band_counts_share_one_transform():
    signals = Signals([sound(4000)])
    for bands in (128, 160, 256):
        LogMel(bands, 40, 20).extract(signals)
    assert len(signals.shared) == 1


@pytest.mark.parametrize("make", [lambda: LogMel(bands=257), lambda: Mfcc(129), lambda: Mfcc(hop_ms=0)])
def test_impossible_settings_are_refused(make):
    with pytest.raises(RaysearchError):
        make()
