import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from raysearch.corpus.task import Task
from raysearch.evaluation.metrics import measure, probabilities
from raysearch.models.calibration import Calibration
from raysearch.models.ensemble import combine, cross_fitted_weights, select

CLASSES, SCALE = Task("classification", ("a", "b", "c")), Task("regression")


def test_overconfident_logits_are_tempered_to_the_true_probabilities():
    random = np.random.default_rng(0)
    logits = random.normal(size=(4000, 3)).astype(np.float32) * 1.5
    targets = np.array([random.choice(3, p=shares / shares.sum()) for shares in probabilities(logits)], float)
    assert Calibration.fit(CLASSES, "accuracy", targets, 5 * logits).slope == pytest.approx(0.2, rel=0.1)


def test_a_perfect_small_dev_set_does_not_give_certainty():
    targets = np.arange(12.0) % 3
    logits = np.eye(3, dtype=np.float32)[targets.astype(int)]
    assert probabilities(Calibration.fit(CLASSES, "uar", targets, logits)(logits)).max() < 0.97


def test_values_are_calibrated_by_least_squares_and_keep_their_order():
    random = np.random.default_rng(0)
    targets = random.normal(5, 2, 300)
    values = (targets / 100 + random.normal(0, 0.01, 300)).astype(np.float32)[:, None]
    fitted, oracle = Calibration.fit(SCALE, "rmse", targets, values), LinearRegression().fit(values, targets)
    assert (fitted.slope, fitted.offset) == pytest.approx((oracle.coef_[0], oracle.intercept_), rel=1e-3, abs=1e-3)
    assert Calibration.fit(SCALE, "spearman", targets, -values).slope > 0


def test_greedy_selection_finds_the_inverse_variance_weights_and_drops_a_useless_member():
    random = np.random.default_rng(0)
    targets = random.normal(size=5000)
    outputs = np.stack([targets + random.normal(0, spread, 5000) for spread in (1, 2, 30)])[..., None]
    np.testing.assert_allclose(select(SCALE, "spearman", targets, outputs), [0.8, 0.2, 0], atol=0.051)


def test_a_fusion_of_noise_wins_when_fitted_to_its_clips_but_not_when_cross_fitted():
    fitted, crossed = [], []
    for seed in range(12):
        random = np.random.default_rng(seed)
        targets, groups = random.integers(3, size=60).astype(float), np.arange(60) // 6
        outputs = random.normal(size=(40, 60, 3)).astype(np.float32)
        for scores, weights in (
            (fitted, select(CLASSES, "uar", targets, outputs)),
            (crossed, cross_fitted_weights(CLASSES, "uar", targets, outputs, groups)),
        ):
            scores.append(measure("uar", CLASSES, targets, combine(CLASSES, outputs, weights)))
    assert np.mean(fitted) > 0.45
    assert np.mean(crossed) == pytest.approx(1 / 3, abs=0.06)
