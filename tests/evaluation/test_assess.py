import numpy as np
import pytest
from sklearn import metrics as oracle

from raysearch.errors import RaysearchError
from raysearch.evaluation.assess import assess
from raysearch.tasks import Classes, Scale

BINARY = Classes(("no", "yes"), positive="yes")


def answers(labels):
    return np.eye(2, dtype=np.float32)[np.asarray(labels, dtype=int)]


def test_classes_baselines_and_breakdowns_describe_the_labelled_clips():
    targets, predicted = np.array([0, 0, 0, 1, np.nan]), [0, 0, 1, 1, 1]
    scores = assess(BINARY, targets, answers(predicted), list("aabbc"), {"sex": list("ffmmx")}, seed=0)
    assert scores.clips == 4
    assert scores.confusion == oracle.confusion_matrix(targets[:4], predicted[:4]).tolist()
    assert scores.per_class["yes"] == pytest.approx({"clips": 1, "recall": 1, "precision": 0.5, "f1": 2 / 3})
    assert scores.baseline == dict.fromkeys(BINARY.metrics, 0.5) | {"accuracy": 0.75}
    assert {sex: row["accuracy"] for sex, row in scores.breakdowns["sex"].items()} == {"f": 1, "m": 0.5}


def test_error_baselines_are_the_best_constants():
    targets = np.array([0.0, 0, 0, 8])
    scores = assess(Scale(), targets, np.ones((4, 1), dtype=np.float32), list("abcd"), {}, seed=0)
    assert scores.baseline == pytest.approx({"spearman": 0, "pearson": 0, "ccc": 0, "mae": 2, "rmse": targets.std()})


def test_intervals_widen_when_errors_cluster_by_speaker():
    speakers = np.arange(400) // 20
    targets = np.arange(400.0) % 2
    outputs = answers(np.where(speakers < 14, targets, 1 - targets))
    by_speaker = assess(BINARY, targets, outputs, speakers, {}, 0).intervals["accuracy"]
    by_clip = assess(BINARY, targets, outputs, [None] * 400, {}, 0).intervals["accuracy"]
    assert np.ptp(by_clip) == pytest.approx(2 * 1.96 * np.sqrt(0.7 * 0.3 / 400), rel=0.15)
    assert np.ptp(by_speaker) > 3 * np.ptp(by_clip)


@pytest.mark.parametrize("speakers", [1, 3, 12])
def test_intervals_cover_the_truth_even_with_few_speakers(speakers):
    random = np.random.default_rng(0)
    targets, groups = np.arange(36.0) % 2, np.arange(36) * speakers // 36
    covered = 0
    for seed in range(200):
        outputs = answers(np.where(random.random(36) < 0.7, targets, 1 - targets))
        low, high = assess(BINARY, targets, outputs, groups, {}, seed).intervals["accuracy"]
        covered += low <= 0.7 <= high
    assert covered >= 184


def test_clips_without_any_label_are_refused():
    with pytest.raises(RaysearchError, match="label"):
        assess(BINARY, np.array([np.nan]), answers([0]), ["a"], {}, 0)
