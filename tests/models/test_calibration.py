import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from raysearch.models.calibration import Calibration
from raysearch.tasks import Classes, Scale
from raysearch.tasks.classes import probabilities

CLASSES, SCALE = Classes(("a", "b", "c")), Scale()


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
