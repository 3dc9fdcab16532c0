import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load, save
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors

from raysearch.families.base import Context, Labelled, ModelState
from raysearch.families.codebooks import DESCRIPTORS
from raysearch.families.registry import find_family
from raysearch.features.front_end import extract
from raysearch.features.functionals import Functionals
from raysearch.spaces.space_files import read_space
from raysearch.tasks import Classes, Scale

NAMES = ["functionals", "audio_words", "fisher_vectors"]
SMALL = {
    "functionals": {},
    "audio_words": {"features": {"sample_frames": 600}, "model": {"words": 40, "assignments": 3}},
    "fisher_vectors": {"features": {"sample_frames": 600}, "model": {"components": 4}},
}
CLASSES = Context(Classes(("low", "middle", "high")), lambda y, out: np.mean(out.argmax(axis=1) == y))
VALUES = Context(Scale(), lambda y, out: np.corrcoef(y, out[:, 0])[0, 1])


def hums(clips, seed):
    random, targets = np.random.default_rng(seed), np.arange(clips) % 3.0
    waveforms = []
    for target in targets:
        phase = 2 * np.pi * 120 * 1.8**target * random.uniform(0.97, 1.03) * np.arange(random.integers(3e3, 6e3)) / 16e3
        waveforms.append(
            np.float32(0.1 * np.sin(phase) + 0.05 * np.sin(2 * phase) + random.normal(0, 0.01, len(phase)))
        )
    features = extract([Functionals(), DESCRIPTORS], waveforms)
    for frames in features.values():
        frames.values.flags.writeable = False
    return Labelled(features, targets)


@pytest.fixture(scope="module")
def train():
    return hums(30, 0)


@pytest.fixture(scope="module")
def dev():
    return hums(12, 1)


def fit(name, train, dev, context=CLASSES):
    family = find_family(name)
    config = family.settings(**SMALL[name])
    *_, step = family.fit(config, train, dev, context)
    return family, config, step


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("context", [CLASSES, VALUES], ids=["classes", "values"])
def test_a_family_learns_and_its_stored_model_predicts_the_same_for_a_clip_alone(name, context, train, dev):
    family, config, step = fit(name, train, dev, context)
    outputs = step.snapshot().predict(dev.features)
    assert step.score == pytest.approx(context.score(dev.targets, outputs))
    assert step.score > 0.9

    restored = family.restore(config, context.task, ModelState({}, load(save(step.snapshot().state().arrays))))
    alone = {front_end: frames.take(np.array([5])) for front_end, frames in dev.features.items()}
    np.testing.assert_allclose(restored.predict(alone), outputs[5:6], atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_dev_clips_choose_the_cost_and_nothing_else(name, train, dev):
    *_, searched = fit(name, train, dev)
    *_, refitted = fit(name, train, None, replace(CLASSES, chosen=searched.chosen))
    assert (refitted.score, refitted.chosen) == (None, searched.chosen)
    np.testing.assert_allclose(*(step.snapshot().predict(dev.features) for step in (refitted, searched)), atol=1e-4)


@pytest.mark.parametrize("name", NAMES[1:])
def test_unlabelled_audio_shapes_the_codebook(name, train, dev):
    hiss = extract([DESCRIPTORS], list(np.random.default_rng(0).normal(0, 0.1, (30, 2_000)).astype(np.float32)))
    *_, plain = fit(name, train, dev)
    *_, helped = fit(name, train, dev, replace(CLASSES, unlabelled=hiss))
    both = (plain.snapshot().state().arrays["frame_mean"] + hiss[DESCRIPTORS].values.mean(axis=0)) / 2
    np.testing.assert_allclose(helped.snapshot().state().arrays["frame_mean"][:7], both[:7], rtol=0.1, atol=0.6)


@pytest.mark.parametrize("name", NAMES)
def test_a_silent_corpus_gives_finite_outputs(name, dev):
    silence = Labelled(extract([Functionals(), DESCRIPTORS], [np.zeros(220, np.float32)] * 3), np.arange(3.0))
    assert np.isfinite(fit(name, silence, dev)[2].snapshot().predict(dev.features)).all()


def test_audio_words_count_each_frames_nearest_words():
    family, points = find_family("audio_words"), np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32)
    config = family.settings(**SMALL["audio_words"])
    learnt = family.fit_codebook(config, points, 0)
    nearest = NearestNeighbors(n_neighbors=3).fit(learnt["words"]).kneighbors(points, return_distance=False)
    np.testing.assert_array_equal(family.accumulate(config, learnt, points), np.bincount(nearest.ravel(), minlength=40))


def test_a_fisher_vector_follows_the_published_equations():
    random = np.random.default_rng(0)
    mixture = GaussianMixture(3, covariance_type="diag", random_state=0).fit(random.normal(size=(300, 4)))
    points = random.normal(0.5, 1, (50, 4))
    posteriors = mixture.predict_proba(points)[:, :, None]
    standard = (points[:, None] - mixture.means_) / np.sqrt(mixture.covariances_)
    priors = mixture.weights_[:, None]
    gradients = np.concatenate([posteriors - priors, posteriors * standard, posteriors * (standard**2 - 1) / 2**0.5], 2)
    expected = (gradients.mean(axis=0) / np.sqrt(priors)).ravel()

    family = find_family("fisher_vectors")
    config = family.settings(model={"power": 1, "variances": True})
    learnt = {"priors": mixture.weights_, "means": mixture.means_, "variances": mixture.covariances_}
    ours = family.normalise(config, learnt, family.accumulate(config, learnt, points) / len(points))
    np.testing.assert_allclose(ours, expected / np.linalg.norm(expected), atol=1e-4)


def test_a_model_needs_some_descriptors():
    groups = dict.fromkeys(["energy", "pitch", "quality", "spectral", "mfcc", "mel"], False)
    with pytest.raises(ValueError, match="at least one group"):
        find_family("functionals").settings(features=groups)


@pytest.mark.parametrize("name", [*NAMES, "pretrained"])
def test_a_built_in_space_needs_one_front_end_and_has_starting_points(name):
    space = read_space(name)
    assert len(space.front_ends()) == 1
    assert len({space.config(values) for values in space.try_first}) >= 2


def test_the_families_import_no_heavy_library():
    code = (
        "import sys; from raysearch.families import audio_words, fisher_vectors, functionals, pretrained;"
        "print(*{'sklearn', 'librosa', 'transformers', 'scipy.linalg'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
