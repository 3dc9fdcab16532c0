import numpy as np
import pytest

from raysearch.evaluation.verdicts import verdicts
from raysearch.tasks import Classes, Scale

BINARY = Classes(("no", "yes"), positive="yes")
SCALE = Scale()
SPEAKERS = np.arange(200) // 10
TARGETS = (np.random.default_rng(0).permutation(200) < 26).astype(float)
EVERY_METRIC = [(task, metric) for task in (BINARY, SCALE) for metric in task.metrics]


def answers(task, labels):
    return (labels[:, None] if task.is_regression else np.eye(2)[labels.astype(int)]).astype(np.float32)


def judge(task, metric, *models, targets=TARGETS, groups=SPEAKERS):
    ranked = [(f"model-{place}", answers(task, labels)) for place, labels in enumerate(models)]
    return verdicts(metric, task, targets, groups, ranked, "test", seed=0)


@pytest.mark.parametrize(("task", "metric"), EVERY_METRIC)
def test_constant_and_shuffled_predictions_are_not_skill(task, metric):
    for labels in (np.zeros(200), np.ones(200), np.random.default_rng(1).permutation(TARGETS)):
        assert "no better than chance" in judge(task, metric, labels)[0]


@pytest.mark.parametrize(("task", "metric"), EVERY_METRIC)
def test_nearly_right_predictions_are_skill(task, metric):
    assert "is better than chance" in judge(task, metric, np.where(np.arange(200) % 50, TARGETS, 1 - TARGETS))[0]


def test_four_speakers_with_one_label_each_prove_nothing():
    speakers = np.arange(200) // 50
    sentences = judge(BINARY, "uar", speakers % 2, targets=speakers % 2.0, groups=speakers)
    assert "no better than chance" in sentences[0]
    assert "only 4 speakers" in sentences[1]


def test_the_runner_up_is_told_apart_only_by_a_clear_gap():
    close = np.where(np.arange(200) == 0, 1 - TARGETS, TARGETS)
    assert "not distinguishable" in judge(BINARY, "accuracy", TARGETS, close)[1]
    assert "clearly ahead" in judge(BINARY, "accuracy", TARGETS, np.zeros(200))[1]
    assert "clearly behind" in judge(BINARY, "accuracy", np.zeros(200), TARGETS)[1]
