import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle

from raysearch.errors import RaysearchError
from raysearch.evaluation.metrics import (
    check_metric,
    measure,
    measure_all,
    measure_weighted,
    scorer,
)
from raysearch.tasks import Classes, Scale
from raysearch.tasks.classes import probabilities

FOUR = Classes(("a", "b", "c", "d"))
BINARY = Classes(("no", "yes"), positive="yes")
SCALE = Scale()


def predictions(task, seed, clips=80):
    """Coarse outputs, so that there are ties."""
    random = np.random.default_rng(seed)
    targets = random.integers(0, 5 if task.is_regression else task.outputs, clips).astype(float)
    signal = targets[:, None] if task.is_regression else np.eye(task.outputs)[targets.astype(int)]
    return targets, (signal + random.integers(-1, 2, signal.shape)).astype(np.float32)


@pytest.mark.parametrize("seed", range(4))
def test_class_metrics_match_scikit_learn(seed):
    targets, outputs = predictions(FOUR, seed)
    predicted = outputs.argmax(axis=1)
    assert measure_all(FOUR, targets, outputs) == pytest.approx(
        {
            "accuracy": oracle.accuracy_score(targets, predicted),
            "uar": oracle.balanced_accuracy_score(targets, predicted),
            "f1": oracle.f1_score(targets, predicted, average="macro"),
            "auc": oracle.roc_auc_score(targets, probabilities(outputs), multi_class="ovo"),
            "recall": oracle.recall_score(targets, predicted, average="macro"),
        }
    )


def test_binary_recall_is_that_of_the_positive_class():
    targets, outputs = predictions(BINARY, 0)
    scores = measure_all(BINARY, targets, outputs)
    assert scores["recall"] == pytest.approx(oracle.recall_score(targets, outputs.argmax(axis=1)))
    assert scores["auc"] == pytest.approx(oracle.roc_auc_score(targets, probabilities(outputs)[:, 1]))


@pytest.mark.parametrize("seed", range(4))
def test_value_metrics_match_scipy(seed):
    targets, outputs = predictions(SCALE, seed)
    values = outputs[:, 0].astype(float)
    covariance = np.cov(targets, values, bias=True)
    assert measure_all(SCALE, targets, outputs) == pytest.approx(
        {
            "spearman": stats.spearmanr(targets, values).statistic,
            "pearson": stats.pearsonr(targets, values).statistic,
            "ccc": 2 * covariance[0, 1] / (covariance.trace() + (targets.mean() - values.mean()) ** 2),
            "mae": oracle.mean_absolute_error(targets, values),
            "rmse": oracle.root_mean_squared_error(targets, values),
        }
    )


@pytest.mark.parametrize("task", [FOUR, BINARY, SCALE])
def test_a_weight_counts_as_that_many_copies_of_the_clip(task):
    targets, outputs = predictions(task, 1)
    weights = np.random.default_rng(0).integers(0, 4, (3, len(targets)))
    for metric in task.metrics:
        copies = [measure(metric, task, targets.repeat(row), outputs.repeat(row, axis=0)) for row in weights]
        assert measure_weighted(metric, task, targets, outputs, weights.astype(float)) == pytest.approx(copies)


def test_absent_classes_and_withheld_labels_do_not_count():
    targets = np.array([0, 0, 2, np.nan])
    assert set(measure_all(FOUR, targets, np.eye(4, dtype=np.float32)[[0, 0, 2, 1]]).values()) == {1.0}


@pytest.mark.parametrize("task", [FOUR, BINARY, SCALE])
@pytest.mark.parametrize("fill", [0.1, np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("targets", [[], [0], [0, 0, 0], [0, 1, 1]])
def test_scores_are_always_finite(task, fill, targets):
    outputs = np.full((len(targets), task.outputs), fill, dtype=np.float32)
    assert np.isfinite(list(measure_all(task, np.array(targets, dtype=float), outputs).values())).all()


def test_a_constant_correlates_with_nothing():
    scores = measure_all(SCALE, np.linspace(0, 1, 7), np.full((7, 1), 0.1, dtype=np.float32))
    assert scores["spearman"] == scores["pearson"] == scores["ccc"] == 0


def test_a_scorer_survives_pickling_and_prefers_small_errors():
    targets, outputs = predictions(SCALE, 0)
    score = pickle.loads(pickle.dumps(scorer("mae", SCALE)))
    assert score(targets, outputs) > score(targets, outputs + 9) > score(targets, outputs * np.nan)


@pytest.mark.parametrize(("name", "message"), [("acuracy", "Did you mean 'accuracy'"), ("mae", "classification task")])
def test_a_wrong_metric_is_refused_with_the_cause(name, message):
    with pytest.raises(RaysearchError, match=message):
        check_metric(name, FOUR)
