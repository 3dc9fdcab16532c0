import numpy as np
import pytest

from raysearch.audio.decode import load
from raysearch.corpus.read import read_corpus
from raysearch.features.front_end import extract
from raysearch.models.familiar import FAMILIAR_BYTES, TEXTURE, Familiar
from raysearch.models.state_file import state_bytes

TIMES = np.arange(32_000) / 16_000


@pytest.fixture(scope="module")
def voices(synthetic):
    corpus = read_corpus(synthetic)
    familiar = Familiar.of_corpus(corpus, np.flatnonzero(corpus.groups > 2))
    return familiar, [load(clip.uri) for clip, group in zip(corpus.clips, corpus.groups, strict=True) if group <= 2]


def rejected(familiar, waveforms):
    return familiar.rejects(extract([TEXTURE], [each.astype(np.float32) for each in waveforms])[TEXTURE].values)


def test_new_voices_are_familiar_at_any_level_and_between_pauses(voices):
    familiar, new = voices
    assert rejected(familiar, new).mean() <= 0.1
    np.testing.assert_array_equal(
        rejected(familiar, [np.pad(0.01 * each, 9000) for each in new]), rejected(familiar, new)
    )
    assert familiar.usual_s == pytest.approx(1, abs=0.1)
    assert len(state_bytes(familiar.state())) < FAMILIAR_BYTES


def test_silence_noise_tones_and_thumps_are_not(voices):
    ring = np.sin(2 * np.pi * 1200 * TIMES) * (TIMES % 0.6 < 0.4)
    thumps = np.sin(2 * np.pi * 50 * TIMES) * np.exp(-30 * (TIMES % 0.4))
    hiss = np.random.default_rng(0).normal(0, 0.1, len(TIMES))
    assert rejected(voices[0], [0 * TIMES, hiss, np.sin(2 * np.pi * 440 * TIMES), ring, thumps, np.ones(1)]).all()


def test_the_threshold_holds_for_speakers_that_it_has_not_heard():
    random, speakers = np.random.default_rng(0), np.arange(4_200) // 5
    rows = random.normal(size=(840, 60))[speakers] + random.normal(size=(4_200, 60))
    familiar = Familiar.fit(np.stack([rows[:200]] * 2, axis=1), speakers[:200], 1.0)
    assert 0.001 < familiar.rejects(rows[200:]).mean() < 0.05
