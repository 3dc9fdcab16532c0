import numpy as np
import pytest
from scipy import signal

from raysearch.audio import augment
from raysearch.audio.trim import trimmed
from raysearch.audio.waveform import SAMPLE_RATE

HISS = np.random.default_rng(0).normal(0, 0.05, SAMPLE_RATE).astype(np.float32)
TONE = (0.2 * np.sin(2 * np.pi * 1000 * np.arange(SAMPLE_RATE) / SAMPLE_RATE)).astype(np.float32)


def draws(step, waveform, count=40):
    return [step(waveform, np.random.default_rng(seed)) for seed in range(count)]


def decibels(waveform):
    return 10 * np.log10(np.mean(np.square(waveform)))


def test_a_seed_fixes_the_copy_and_the_clip_is_left_as_it_was():
    before = TONE.copy()
    copies = [augment.augmented(TONE, seed).tobytes() for seed in range(30)]
    assert copies == [augment.augmented(TONE, seed).tobytes() for seed in range(30)]
    assert len(set(copies)) > 25
    np.testing.assert_array_equal(TONE, before)


@pytest.mark.parametrize("waveform", [HISS[:1], HISS[:100], np.zeros(4000, np.float32), np.sign(HISS)])
def test_any_clip_gives_a_finite_copy(waveform):
    for seed in range(60):
        copy = augment.augmented(waveform, seed)
        assert (copy.dtype, len(copy) > 0, np.isfinite(copy).all()) == (np.float32, True, True)


def test_noise_lies_3_to_27_decibels_down():
    ratios = [decibels(TONE) - decibels(noisy - TONE) for noisy in draws(augment.noise, TONE)]
    assert 3 <= min(ratios) < 8 < 22 < max(ratios) <= 27


def test_speed_moves_pitch_and_length_together():
    for changed in draws(augment.speed, TONE, 10):
        hertz, power = signal.periodogram(changed, SAMPLE_RATE)
        assert hertz[power.argmax()] * len(changed) / len(TONE) == pytest.approx(1000, abs=2)


def test_band_limits_keep_the_middle_and_take_the_top():
    hertz, before = signal.welch(HISS, SAMPLE_RATE)
    kept = np.array([signal.welch(limited, SAMPLE_RATE)[1] / before for limited in draws(augment.band_limits, HISS)])
    assert kept[:, (hertz > 1000) & (hertz < 1500)].min() > 0.85
    assert np.median(kept[:, hertz > 7000]) < 0.01


def test_a_room_rings_on_after_the_sound_and_keeps_its_energy():
    burst = np.r_[HISS[:1600], np.zeros(SAMPLE_RATE, np.float32)]
    for heard in draws(augment.room, burst, 10):
        assert decibels(heard) == pytest.approx(decibels(burst), abs=0.01)
        assert decibels(heard[1600:2400]) > decibels(heard[4800:5600]) + 8 > -140


def test_every_codec_keeps_the_sound_and_its_length_but_not_its_samples():
    for coded in draws(augment.codec, TONE):
        hertz, power = signal.periodogram(coded, SAMPLE_RATE)
        assert (len(coded), hertz[power.argmax()], np.array_equal(coded, TONE)) == (len(TONE), 1000, False)
        assert decibels(coded) == pytest.approx(decibels(TONE), abs=3)


@pytest.mark.parametrize("waveform", [HISS, HISS[:5], np.r_[HISS / 1000, TONE, HISS / 1000], np.zeros(9, np.float32)])
def test_zeros_at_either_end_change_nothing_once_trimmed(waveform):
    np.testing.assert_array_equal(trimmed(np.pad(waveform, (12345, 77))), trimmed(waveform))


def test_trimming_cuts_faint_noise_at_the_ends_and_keeps_a_soft_start_and_inner_pauses():
    faint, sound = HISS / 100, np.r_[TONE / 30, np.zeros(8000, np.float32), TONE]
    assert len(sound) <= len(trimmed(np.r_[faint, sound, faint])) <= len(sound) + SAMPLE_RATE // 5
