import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import load, save
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC, LinearSVR

from raysearch.back_ends import back_end
from raysearch.back_ends.back_end import BackEnd, BackEndSettings, back_end_path, choose_back_end, fit_back_end
from raysearch.corpus.task import Task

KINDS = ["linear_svm", "rbf_svm", "ridge", "rbf_ridge"]
THREE = Task("classification", ("a", "b", "c"))
VALUE = Task("regression")


def blobs(clips, dimensions, apart=1.5):
    random = np.random.default_rng(0)
    targets = np.arange(clips) % 3
    vectors = random.normal(size=(clips, dimensions)) + apart * np.eye(3, dimensions)[targets]
    return vectors.astype(np.float32), targets.astype(np.float64)


def accuracy(targets, outputs):
    return float(np.mean(outputs.argmax(axis=1) == targets))


@pytest.mark.parametrize("shape", [(90, 10), (60, 200)])
def test_the_linear_machines_agree_with_scikit_learn(shape):
    vectors, targets = blobs(*shape)
    scaled, values = scale(vectors.astype(float)), scale(targets)
    exact = {"C": 0.05, "intercept_scaling": 100, "dual": False, "tol": 1e-8}

    ours = fit_back_end(BackEndSettings(kind="ridge"), VALUE, vectors, values, 0.05).predict(vectors)
    np.testing.assert_allclose(ours[:, 0], Ridge(alpha=10).fit(scaled, values).predict(scaled), atol=1e-3)

    ours = fit_back_end(BackEndSettings(), VALUE, vectors, values, 0.05).predict(vectors)
    theirs = LinearSVR(epsilon=0.1, loss="squared_epsilon_insensitive", **exact).fit(scaled, values).predict(scaled)
    np.testing.assert_allclose(ours[:, 0], theirs, atol=0.03)

    ours = fit_back_end(BackEndSettings(), THREE, vectors, targets, 0.05).predict(vectors)
    theirs = LinearSVC(**exact).fit(scaled, targets).decision_function(scaled)
    assert np.corrcoef(ours.ravel(), (theirs - theirs.mean(axis=1, keepdims=True)).ravel())[0, 1] > 0.9995


def test_kernel_ridge_agrees_with_scikit_learn():
    vectors, targets = blobs(90, 10)
    ours = fit_back_end(BackEndSettings(kind="rbf_ridge", gamma=1), VALUE, vectors, targets, 1).predict(vectors)
    scaled = scale(vectors.astype(float))
    # A large constant in the kernel stands for the free intercept.
    kernel = np.exp(-np.square(scaled[:, None] - scaled).mean(axis=2)) + 1e4
    theirs = KernelRidge(alpha=0.5, kernel="precomputed").fit(kernel, targets).predict(kernel)
    np.testing.assert_allclose(ours[:, 0], theirs, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_back_end_predicts_the_same_for_a_clip_alone(kind):
    vectors, targets = blobs(60, 80)
    fitted, score = choose_back_end(
        BackEndSettings(kind=kind), THREE, vectors[:45], targets[:45], vectors[45:], targets[45:], accuracy
    )
    stored = BackEnd.from_arrays(load(save(fitted.arrays())))
    assert (stored.cost, accuracy(targets[45:], stored.predict(vectors[45:]))) == (fitted.cost, score)
    np.testing.assert_allclose(stored.predict(vectors[7:8]), fitted.predict(vectors)[7:8], atol=1e-4)


def test_the_linear_svm_tries_the_papers_costs():
    costs = [cost for cost, _ in back_end_path(BackEndSettings(), THREE, *blobs(30, 5))]
    assert costs == [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1]


@pytest.mark.parametrize("kind", KINDS)
def test_a_class_absent_from_training_is_never_predicted(kind):
    vectors, targets = blobs(60, 8)
    outputs = fit_back_end(BackEndSettings(kind=kind), THREE, vectors[targets != 1], targets[targets != 1], 1)
    assert set(outputs.predict(vectors).argmax(axis=1)) == {0, 2}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("task", [THREE, VALUE])
def test_constant_and_repeated_clips_give_finite_outputs(kind, task):
    vectors, targets = blobs(6, 3000)
    for rows, labels in [(vectors * 0, targets), (vectors, targets * 0), (np.tile(vectors, (9, 1)), targets.repeat(9))]:
        for _, fitted in back_end_path(BackEndSettings(kind=kind), task, rows, labels):
            assert np.isfinite(fitted.predict(vectors)).all()


def test_balanced_weights_find_a_rare_class():
    vectors, targets = blobs(900, 4)
    kept = (targets == 0) | (np.arange(900) < 45)

    def recall(weight):
        fitted = fit_back_end(BackEndSettings(class_weight=weight), THREE, vectors[kept], targets[kept], 1e-3)
        return accuracy(targets, fitted.predict(vectors))

    assert recall("balanced") > recall("none") + 0.2


def test_a_large_corpus_needs_no_square_kernel(monkeypatch):
    monkeypatch.setattr(back_end, "LANDMARKS", 100)
    vectors, _ = blobs(20_000, 3, apart=0)
    inside = (np.linalg.norm(vectors, axis=1) < 1.5).astype(float)
    tracemalloc.start()
    fitted = fit_back_end(BackEndSettings(kind="rbf_svm"), THREE, vectors, inside, 1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100e6
    assert accuracy(inside, fitted.predict(vectors)) > 0.97
