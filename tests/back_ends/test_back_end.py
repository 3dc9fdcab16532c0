import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import load, save
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import LinearSVC, LinearSVR

from raysearch.back_ends import fitting, margins
from raysearch.back_ends.back_end import BackEnd, BackEndSettings
from raysearch.back_ends.fitting import cross_validate, fit_back_end
from raysearch.errors import RaysearchWarning
from raysearch.tasks import Classes, Scale

KINDS = ["linear_svm", "rbf_svm", "ridge", "rbf_ridge"]
THREE = Classes(("a", "b", "c"))
VALUE = Scale()
EXACT = {"intercept_scaling": 100, "dual": False, "tol": 1e-10, "max_iter": 10_000}


def blobs(clips, dimensions, apart=1.5):
    random = np.random.default_rng(0)
    targets = np.arange(clips) % 3
    vectors = random.normal(size=(clips, dimensions)) + apart * np.eye(3, dimensions)[targets]
    return vectors.astype(np.float32), targets.astype(np.float64)


def accuracy(targets, outputs):
    return float(np.mean(outputs.argmax(axis=1) == targets))


def assert_same_margins(ours, theirs):
    """Ours are centred over the classes and brought to one size."""
    theirs = theirs - theirs.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=0.02)


@pytest.mark.parametrize("cost", [1e-4, 0.05, 1])
@pytest.mark.parametrize("shape", [(90, 10), (60, 200), (150, 100)])
def test_the_linear_machines_agree_with_scikit_learn(shape, cost):
    vectors, targets = blobs(*shape)
    scaled, values = scale(vectors.astype(float)), scale(targets)

    ours = fit_back_end(BackEndSettings(kind="ridge"), VALUE, vectors, values, cost).predict(vectors)
    np.testing.assert_allclose(ours[:, 0], Ridge(alpha=0.5 / cost).fit(scaled, values).predict(scaled), atol=3e-3)

    ours = fit_back_end(BackEndSettings(), VALUE, vectors, values, cost).predict(vectors)
    theirs = LinearSVR(epsilon=0.1, loss="squared_epsilon_insensitive", C=cost, **EXACT).fit(scaled, values)
    np.testing.assert_allclose(ours[:, 0], theirs.predict(scaled), atol=0.01)

    ours = fit_back_end(BackEndSettings(), THREE, vectors, targets, cost).predict(vectors)
    assert_same_margins(ours, LinearSVC(C=cost, **EXACT).fit(scaled, targets).decision_function(scaled))


@pytest.mark.parametrize("cost", [0.3, 10, 100])
def test_the_rbf_svm_agrees_with_scikit_learn_on_the_kernels_own_features(cost):
    vectors, targets = blobs(120, 4)
    points = scale(vectors.astype(float))
    spectrum, basis = np.linalg.eigh(np.exp(-0.5 * np.square(points[:, None] - points).mean(axis=2)))
    features = basis * np.sqrt(spectrum.clip(min=0))
    ours = fit_back_end(BackEndSettings(kind="rbf_svm"), THREE, vectors, targets, cost).predict(vectors)
    assert_same_margins(ours, LinearSVC(C=cost, **EXACT).fit(features, targets).decision_function(features))


def test_a_solver_that_has_not_converged_says_so(monkeypatch):
    monkeypatch.setattr(margins, "_MOST_STEPS", 1)
    with pytest.warns(RaysearchWarning, match="not converged"):
        fit_back_end(BackEndSettings(), THREE, *blobs(60, 200), 1)


@pytest.mark.parametrize("dimensions", [10, 200])
def test_each_fold_from_the_shared_gram_matrix_is_a_fit_without_that_fold(dimensions):
    vectors, targets = blobs(90, dimensions)
    folds, points = np.split(np.arange(90), [20, 50]), StandardScaler().fit(vectors[20:]).transform(vectors)
    settings = BackEndSettings(kind="ridge", cost=0.01)
    [ours] = cross_validate(settings, VALUE, vectors, targets, folds, lambda *_: 0.0).choices
    splits = [(np.setdiff1d(np.arange(90), fold), fold) for fold in folds]
    np.testing.assert_allclose(ours[:, 0], cross_val_predict(Ridge(alpha=50), points, targets, cv=splits), atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_folds_own_labels_change_none_of_its_outputs(kind):
    vectors, targets = blobs(60, 20)
    folds = np.split(np.arange(60), 3)
    changed = np.where(np.arange(60) < 20, 0.0, targets)
    first, second = (
        np.stack(cross_validate(BackEndSettings(kind=kind), THREE, vectors, labels, folds, accuracy).choices)
        for labels in (targets, changed)
    )
    np.testing.assert_array_equal(first[:, :20], second[:, :20])
    assert not np.allclose(first[:, 20:], second[:, 20:])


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
    found = cross_validate(BackEndSettings(kind=kind), THREE, vectors, targets, [np.arange(45, 60)], accuracy)
    fitted, score = found.back_end, found.score
    stored = BackEnd.from_arrays(load(save(fitted.arrays())))
    assert (stored.cost, accuracy(targets[45:], stored.predict(vectors[45:]))) == (fitted.cost, score)
    np.testing.assert_allclose(stored.predict(vectors[7:8]), fitted.predict(vectors)[7:8], atol=1e-4)


def test_a_wide_rbf_machine_keeps_a_byte_a_value_and_still_agrees_with_scikit_learn():
    vectors, targets = blobs(300, 500, apart=8)
    values = targets[:200] + vectors[:200, 0] / 8
    model = fit_back_end(BackEndSettings(kind="rbf_ridge"), VALUE, vectors[:200], values, 10)
    assert len(save(model.arrays())) < 0.35 * vectors[:200].nbytes
    points = StandardScaler().fit(vectors[:200]).transform(vectors).clip(-5, 5)
    theirs = KernelRidge(alpha=0.05, kernel="rbf", gamma=0.5 / 500).fit(points[:200], values - values.mean())
    assert np.corrcoef(model.predict(vectors[200:])[:, 0], theirs.predict(points[200:]))[0, 1] > 0.999


def test_rare_large_values_get_two_bytes():
    vectors, targets = blobs(3000, 300)
    vectors[np.arange(300), np.arange(300)] = 1000
    settings = BackEndSettings(kind="rbf_ridge", scaling="global")
    assert fit_back_end(settings, THREE, vectors, targets, 1).support.dtype == np.int16


def test_support_vectors_as_format_1_kept_them_predict_the_same():
    vectors, targets = blobs(60, 5)
    model = fit_back_end(BackEndSettings(kind="rbf_svm"), THREE, vectors, targets, 10)
    arrays = model.arrays()
    arrays["back_end.support"] = model.support * arrays.pop("back_end.steps")
    np.testing.assert_array_equal(BackEnd.from_arrays(arrays).predict(vectors), model.predict(vectors))


def test_the_linear_svm_tries_the_papers_costs_until_it_is_late():
    given = BackEndSettings(), THREE, *blobs(30, 5), [np.arange(9)], accuracy
    assert BackEndSettings().costs == (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1)
    assert [len(cross_validate(*given, is_late).choices) for is_late in (lambda: False, lambda: True)] == [6, 1]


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
        found = cross_validate(BackEndSettings(kind=kind), task, rows, labels, [np.arange(2)], accuracy)
        assert np.isfinite(found.choices).all() and np.isfinite(found.back_end.predict(vectors)).all()


def test_balanced_weights_find_a_rare_class():
    vectors, targets = blobs(900, 4)
    kept = (targets == 0) | (np.arange(900) < 45)

    def recall(weight):
        fitted = fit_back_end(BackEndSettings(class_weight=weight), THREE, vectors[kept], targets[kept], 1e-3)
        return accuracy(targets, fitted.predict(vectors))

    assert recall("balanced") > recall("none") + 0.2


def test_a_large_corpus_needs_no_square_kernel(monkeypatch):
    monkeypatch.setattr(fitting, "LANDMARKS", 100)
    vectors, _ = blobs(20_000, 3, apart=0)
    inside = (np.linalg.norm(vectors, axis=1) < 1.5).astype(float)
    tracemalloc.start()
    fitted = fit_back_end(BackEndSettings(kind="rbf_svm"), THREE, vectors, inside, 1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100e6
    assert accuracy(inside, fitted.predict(vectors)) > 0.97


def test_copies_are_weighted_as_scikit_learn_weighs_rows():
    vectors, targets = blobs(120, 10)
    values, shares = np.tile(scale(targets[:40]), 3), (0.5, 0.25, 0.25)
    ours = fit_back_end(BackEndSettings(kind="ridge"), VALUE, vectors, values, 0.05, shares).predict(vectors)
    scaled = scale(vectors.astype(float))
    theirs = Ridge(alpha=10).fit(scaled, values, sample_weight=np.repeat(shares, 40))
    np.testing.assert_allclose(ours[:, 0], theirs.predict(scaled), atol=3e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_clips_copies_are_held_out_with_it(kind):
    """The labels are random, so only a copy left in training could give one away."""
    vectors, targets = blobs(150, 400, apart=0)
    rows, folds = (np.tile(vectors, (2, 1)), np.tile(targets, 2)), np.split(np.arange(150), 3)
    found = cross_validate(BackEndSettings(kind=kind), THREE, *rows, folds, accuracy, shares=(0.5, 0.5))
    assert found.score == accuracy(targets, found.perturbed) < 0.45
