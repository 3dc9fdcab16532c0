import numpy as np
import pytest

from raysearch.audio.perturb import PIECE_SAMPLES, Perturbation
from raysearch.audio.rooms import impulse_response
from raysearch.errors import RaysearchError

RAMP = np.linspace(0, 1, 100 * PIECE_SAMPLES, dtype=np.float32)
EVERY_KIND = [
    Perturbation("drop_block", 0.2),
    Perturbation("drop_scattered", 0.2),
    Perturbation("shorten", 0.5),
    Perturbation("noise", 10),
    Perturbation("gain", -6),
    Perturbation("telephone"),
    Perturbation("room", 0.3),
]


def test_a_dropped_block_is_one_stretch():
    kept = Perturbation("drop_block", 0.2).apply(RAMP, 0)
    removed = np.flatnonzero(~np.isin(RAMP, kept))
    assert len(removed) == np.ptp(removed) + 1 == 0.2 * len(RAMP)


def test_scattered_drops_are_whole_pieces_and_keep_the_order():
    kept = Perturbation("drop_scattered", 0.15).apply(RAMP, 0)
    pieces = np.isin(RAMP, kept).reshape(100, -1).mean(axis=1)
    assert sorted(pieces) == [0] * 15 + [1] * 85
    assert np.ptp(np.flatnonzero(pieces == 0)) > 15
    assert (np.diff(kept) > 0).all()


def test_shortening_keeps_the_start():
    np.testing.assert_array_equal(Perturbation("shorten", 0.5).apply(RAMP, 0), RAMP[: len(RAMP) // 2])


def test_noise_has_the_asked_snr():
    noise = Perturbation("noise", 10).apply(RAMP, 0) - RAMP
    assert 10 * np.log10(np.sum(RAMP**2) / np.sum(noise**2)) == pytest.approx(10, abs=0.01)


def test_gain_clips_at_full_scale():
    np.testing.assert_allclose(Perturbation("gain", 20).apply(np.float32([0.01, -0.5]), 0), [0.1, -1], rtol=1e-6)


@pytest.mark.parametrize(("hertz", "gain"), [(100, 0), (1_000, 1), (3_400, 0.707), (6_000, 0)])
def test_the_telephone_passes_only_its_band(hertz, gain):
    tone = np.sin(2 * np.pi * hertz * np.arange(16_000) / 16_000).astype(np.float32)
    assert Perturbation("telephone").apply(tone, 0).std() / tone.std() == pytest.approx(gain, abs=0.02)


@pytest.mark.parametrize("perturbation", EVERY_KIND, ids=lambda each: each.kind)
def test_only_the_seed_of_a_random_kind_changes_the_result(perturbation):
    first = perturbation.apply(RAMP, 1)
    assert np.array_equal(first, perturbation.apply(RAMP, 1))
    assert np.array_equal(first, perturbation.apply(RAMP, 2)) != (
        perturbation.kind.startswith(("drop", "noise", "room"))
    )


@pytest.mark.parametrize("perturbation", EVERY_KIND, ids=lambda each: each.kind)
def test_one_silent_sample_survives(perturbation):
    result = perturbation.apply(np.zeros(1, np.float32), 0)
    assert (result.dtype, result.tolist()) == (np.float32, [0])


@pytest.mark.parametrize(
    ("kind", "amount"),
    [
        ("drop_block", 20),
        ("shorten", 0),
        ("noise", float("nan")),
        ("telephone", 3),
        ("nois", 1),
        ("room", 0),
        ("pause", -1),
    ],
)
def test_a_wrong_kind_or_amount_is_refused(kind, amount):
    with pytest.raises(RaysearchError, match=kind):
        Perturbation(kind, amount)


def test_a_pause_is_silence_at_both_ends():
    np.testing.assert_array_equal(
        Perturbation("pause", 0.5).apply(RAMP, 0), np.r_[np.zeros(8000), RAMP, np.zeros(8000)]
    )


@pytest.mark.parametrize("seconds", [0.3, 0.5, 1.5])
def test_a_rooms_echoes_fall_by_60_decibels_in_its_reverberation_time(seconds):
    left = np.cumsum(np.square(impulse_response(seconds, 0)[::-1]))[::-1]  # Schroeder's backward integral
    decibels = 10 * np.log10(left / left[0] + 1e-30)
    assert 3 * (np.argmax(decibels < -35) - np.argmax(decibels < -15)) / 16_000 == pytest.approx(seconds, rel=0.15)


@pytest.mark.parametrize("samples", [1, 16_001])
def test_the_codec_keeps_the_length_and_roughly_a_low_tone_but_no_high_one(samples):
    low, high = (0.3 * np.sin(2 * np.pi * hertz * np.arange(samples) / 16_000) for hertz in (400, 6000))
    coded = Perturbation("codec").apply((low + high).astype(np.float32), 0)
    assert (len(coded), coded.dtype) == (samples, np.float32)
    assert samples == 1 or 0.005 < np.std(coded - low) / np.std(low) < 0.3
