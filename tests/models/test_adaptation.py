"""Simulated speakers, each of whom shifts a model's outputs in their own way."""

import numpy as np
import pytest

from raysearch.models.adaptation import Adaptation
from raysearch.selection.candidates import Row
from raysearch.selection.folds import Folds
from raysearch.selection.speakers import adapted, clear_gain
from raysearch.tasks import Classes, Scale

TASK, SCALE = Classes(tuple("abcd")), Scale()
SPEAKERS = 200


def speak(clips, favourite=0.0, bias=0.9, seed=0):
    """`favourite` is the chance that a clip has its speaker's own class, before the rest are drawn evenly."""
    random, speakers = np.random.default_rng(seed), np.repeat(np.arange(SPEAKERS), clips)
    targets = np.where(random.random(len(speakers)) < favourite, speakers % 4, random.integers(4, size=len(speakers)))
    shifts = random.normal(0, bias, (SPEAKERS, 4))[speakers] + random.normal(0, 1, (len(speakers), 4))
    return targets.astype(float), (2.5 * np.eye(4)[targets] + shifts).astype(np.float32), speakers


def accuracy(targets, outputs):
    return np.mean(outputs.argmax(axis=1) == targets)


@pytest.fixture(scope="module")
def adaptation():
    return Adaptation.fit(TASK, *speak(20, seed=1))


def test_the_fit_finds_the_planted_variances():
    fits = [Adaptation.fit(TASK, *speak(5, seed=seed)) for seed in range(12)]
    assert np.mean([(fit.noise, fit.bias) for fit in fits], axis=0) == pytest.approx([1, 0.81], rel=0.06)


def test_one_clip_or_no_speaker_changes_nothing_and_more_clips_gain_more(adaptation):
    _, outputs, speakers = speak(1)
    np.testing.assert_array_equal(adaptation(outputs, speakers), outputs)
    np.testing.assert_array_equal(adaptation(outputs, [None] * SPEAKERS), outputs)
    gains = []
    for clips in (2, 8, 40):
        targets, outputs, speakers = speak(clips)
        gains.append(accuracy(targets, adaptation(outputs, speakers)) - accuracy(targets, outputs))
    assert -0.01 < gains[0] < gains[1] < gains[2]
    assert accuracy(targets, outputs) + gains[2] == pytest.approx(accuracy(*speak(40, bias=0)[:2]), abs=0.02)


@pytest.mark.parametrize(("clips", "favourite"), [(5, 0.7), (30, 0.7), (5, 1.0), (30, 1.0)])
def test_speakers_who_keep_to_one_class_lose_little_where_plain_centring_would_erase_it(adaptation, clips, favourite):
    targets, outputs, speakers = speak(clips, favourite)
    centred = outputs - outputs.reshape(SPEAKERS, clips, 4).mean(axis=1)[speakers]
    before = accuracy(targets, outputs)
    assert accuracy(targets, adaptation(outputs, speakers)) > before - 0.04 > accuracy(targets, centred) + 0.1


@pytest.mark.parametrize(("bias", "labels", "most_error"), [(1, 0, 0.6), (0.3, 2, 1.01)])
def test_values_lose_a_speakers_bias_but_not_what_sets_their_labels_apart(bias, labels, most_error):
    random, speakers = np.random.default_rng(0), np.repeat(np.arange(SPEAKERS), 20)
    targets = random.normal(0, labels, SPEAKERS)[speakers] + random.normal(size=len(speakers))
    errors = random.normal(0, bias, SPEAKERS)[speakers] + random.normal(0, 0.5, len(speakers))
    outputs = (targets + errors)[:, None].astype(np.float32)
    after = Adaptation.fit(SCALE, targets, outputs, speakers)(outputs, speakers)[:, 0] - targets
    assert after.std() < most_error * errors.std()


@pytest.mark.parametrize("bias", [0, 0.9])
def test_a_gain_is_promised_only_where_speakers_have_a_bias(bias):
    for seed in range(5):
        targets, outputs, speakers = (part[:600] for part in speak(20, bias=bias, seed=seed))
        folds = Folds.of(TASK, "uar", targets, speakers, np.split(np.arange(600), 3))
        row = Row("model", "space", {}, outputs, folds.score(outputs))
        assert clear_gain(folds, row) == (pytest.approx(adapted(folds, row).score - row.score) if bias else None)
