import librosa
import numpy as np
import pytest
import scipy.fft
import scipy.stats
import soundfile

from raysearch.features import functionals
from raysearch.features.descriptors import GROUPS, NAMES, Descriptors, columns
from raysearch.features.front_end import extract
from raysearch.features.functionals import KINDS, STATISTICS, TIMING, Functionals

RATE = 16_000


def describe(waveform):
    frames = extract([Descriptors()], [np.float32(waveform)])[Descriptors()][0]
    return dict(zip([*NAMES, *(f"delta_{name}" for name in NAMES)], frames.T, strict=True))


def vowel(hertz, seconds=0.6):
    phase = 2 * np.pi * np.cumsum(np.broadcast_to(hertz, round(seconds * RATE))) / RATE
    return sum(0.2 / number * np.cos(number * phase) for number in range(1, 7))


def pulses(jitter=0.0, shimmer_db=0.0):
    """Cycles that are by turns long and short, or strong and weak."""
    turns = (-1) ** np.arange(90)
    centres, heights = np.cumsum(107 * (1 + jitter / 2 * turns)), 0.3 * 10 ** (shimmer_db / 40 * turns)
    return heights @ np.exp(-np.square((np.arange(9_600) - centres[:, None]) / 12))


def hertz_of(described):
    return 27.5 * 2 ** (described["pitch_semitones"] / 12)


def noise(samples, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, samples).astype(np.float32)


@pytest.mark.parametrize("hertz", [70, 110, 220, 450, 700, 1000])
def test_pitch_is_found_from_a_deep_voice_to_an_infants_cry(hertz):
    described = describe(vowel(hertz) + 0.1 * noise(9_600))
    np.testing.assert_allclose(hertz_of(described)[5:-5], hertz, rtol=0.015)
    assert described["voicing"][5:-5].min() > 0.9


def test_pitch_follows_a_glide_over_two_octaves():
    hertz = np.geomspace(120, 480, RATE)
    np.testing.assert_allclose(hertz_of(describe(vowel(hertz, 1)))[5:95], hertz[::160][5:95], rtol=0.02)


def test_noise_is_unvoiced_and_lowers_the_measures_of_harmonicity():
    assert np.mean(describe(noise(RATE))["voicing"] > 0.5) < 0.05
    clean, breathy = (describe(pulses() + level * noise(9_600)) for level in (0.02, 1))
    for name in ("harmonics_to_noise_db", "cepstral_peak_db"):
        assert np.median(clean[name]) > np.median(breathy[name]) + 1


@pytest.mark.parametrize("polarity", [1, -1])
@pytest.mark.parametrize(("jitter", "shimmer_db"), [(0, 0), (0.02, 0), (0, 1)])
def test_jitter_and_shimmer_are_those_put_into_the_sound(jitter, shimmer_db, polarity):
    described = describe(polarity * pulses(jitter, shimmer_db))
    assert np.median(described["jitter"]) == pytest.approx(jitter, abs=0.002)
    assert np.median(described["shimmer_db"]) == pytest.approx(shimmer_db, abs=0.3)


def test_spectral_descriptors_agree_with_librosa():
    waveform = np.float32(vowel(np.linspace(100, 300, 9_600)) + 0.3 * noise(9_600))
    described = describe(waveform)
    spectrum = np.abs(librosa.stft(waveform, n_fft=1024, win_length=400, hop_length=160))
    mel = librosa.power_to_db(librosa.feature.melspectrogram(S=spectrum**2, sr=RATE, n_mels=26))
    expected = {
        "centroid_khz": librosa.feature.spectral_centroid(S=spectrum, sr=RATE)[0] / 1000,
        "spread_khz": librosa.feature.spectral_bandwidth(S=spectrum, sr=RATE)[0] / 1000,
        "roll_off_75_khz": librosa.feature.spectral_rolloff(S=spectrum, sr=RATE, roll_percent=0.75)[0] / 1000,
        "flatness_db": 10 * np.log10(librosa.feature.spectral_flatness(S=spectrum)[0]),
        "mfcc_3": scipy.fft.dct(mel, axis=0, norm="ortho")[3],
        "delta_mfcc_3": librosa.feature.delta(described["mfcc_3"], width=5, mode="nearest"),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(described[name], values, atol=0.02, err_msg=name)


def test_pitch_agrees_with_librosas_yin_on_real_speech(shared):
    agreed = []
    for path in sorted((shared / "data/crema-d-hi/audio").iterdir())[::40]:
        waveform, _ = soundfile.read(path, dtype="float32")
        described = describe(waveform)
        theirs = librosa.yin(waveform, fmin=63, fmax=800, sr=RATE, frame_length=1024, hop_length=160)
        agreed.extend(np.abs(np.log2(hertz_of(described) / theirs))[described["voicing"] > 0.8] < 1 / 12)
    assert len(agreed) > 300
    assert np.mean(agreed) > 0.85


def test_awkward_clips_give_finite_features_whatever_shares_their_batch():
    click = np.zeros(3_000)
    click[1_500] = 1
    clips = [np.zeros(RATE), np.ones(500), noise(220), noise(1), vowel(300, 0.01), click, np.sign(vowel(200))]
    clips = [np.float32(clip) for clip in [*clips, 1e-9 * vowel(200), 3e4 * vowel(200)]]
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        together = extract([Descriptors(2), Functionals()], clips)
    for front_end, frames in together.items():
        assert np.isfinite(frames.values).all()
        for clip, in_batch in zip(clips, frames, strict=True):
            np.testing.assert_array_equal(extract([front_end], [clip])[front_end][0], in_batch)


def test_each_statistic_is_in_the_column_that_its_name_gives():
    waveform = np.float32(np.concatenate([vowel(np.linspace(100, 200, 9_600)), 0.2 * noise(3_200)]))
    described, row = describe(waveform), extract([Functionals()], [waveform])[Functionals()][0][0]
    names = [name for kind in STATISTICS.values() for name in kind]
    assert len(row) == len(functionals.columns(GROUPS, True, KINDS))

    picked = row[functionals.columns(["pitch"], False, STATISTICS)].reshape(len(names), -1)
    statistics, track = dict(zip(names, picked[:, 0], strict=True)), described["pitch_semitones"]
    assert statistics["percentile_50"] == np.median(track)
    assert statistics["skewness"] == pytest.approx(np.arcsinh(scipy.stats.skew(track)), abs=1e-3)
    assert statistics["voiced_mean"] == pytest.approx(track[described["voicing"] > 0.5].mean())
    assert statistics["first_third"] < statistics["last_third"]
    assert row[-len(TIMING)] == pytest.approx(np.log(0.81))
    assert list(columns(["pitch"], True)) == [4, 5, 6, *(len(NAMES) + np.array([4, 5, 6]))]
