"""Tags, and several targets with some missing, against scikit-learn and against their parts taken alone."""

import json

import numpy as np
import pytest
import torch
from pydantic import TypeAdapter
from scipy.stats import spearmanr
from sklearn import metrics as oracle
from sklearn.linear_model import LogisticRegression

from raysearch.back_ends.back_end import BackEndSettings
from raysearch.back_ends.fitting import fit_back_end
from raysearch.corpus.splits import deal
from raysearch.evaluation.assess import assess
from raysearch.evaluation.metrics import measure
from raysearch.evaluation.verdicts import verdicts
from raysearch.models.calibration import Calibration
from raysearch.tasks import Classes, Scale, Several, Tags, Target, Task
from raysearch.training.objective import Objective

TAGS = Tags(("dog", "rain", "saw"))
AGE_AND_SEX = Several((Target("age", Scale()), Target("sex", Classes(("f", "m"), "m"))))
random = np.random.default_rng(0)
PRESENT = (random.random((300, 3)) < [0.5, 0.2, 0.05]).astype(float)
MARGINS = 3 * PRESENT + random.normal(size=PRESENT.shape) * 2 + 5
TAG_OUTPUTS = np.stack([0 * MARGINS, MARGINS], axis=2).reshape(300, 6).astype(np.float32)
VECTORS = random.normal(size=(120, 5)).astype(np.float32)
PEOPLE = np.stack([40 + 10 * VECTORS[:, 0], VECTORS[:, 1] > 0.5], axis=1).astype(float)
PEOPLE[:30, 0] = PEOPLE[30:50, 1] = np.nan


def test_the_auc_of_tags_is_the_mean_over_those_that_vary():
    assert measure("auc", TAGS, PRESENT, TAG_OUTPUTS) == pytest.approx(oracle.roc_auc_score(PRESENT, MARGINS))
    without_saw = PRESENT * [1, 1, 0]
    expected = oracle.roc_auc_score(PRESENT[:, :2], MARGINS[:, :2])
    assert measure("auc", TAGS, without_saw, TAG_OUTPUTS) == pytest.approx(expected)


def test_tags_are_calibrated_as_a_logistic_regression_would():
    calibrated = Calibration.fit(TAGS, "auc", PRESENT, TAG_OUTPUTS)(TAG_OUTPUTS)
    answers = TAGS.answers(calibrated, calibrated)
    for at, tag in enumerate(TAGS.tags[:2]):
        expected = LogisticRegression(alpha=0).fit(MARGINS[:, [at]], PRESENT[:, at]).predict_proba(MARGINS[:, [at]])
        np.testing.assert_allclose([each.probabilities[tag] for each in answers], expected[:, 1], atol=0.03)
    assert all(each.prediction == [t for t in TAGS.tags if each.probabilities[t] > 0.5] for each in answers)


@pytest.mark.parametrize("kind", ["ridge", "rbf_svm"])
def test_a_back_end_learns_each_target_from_the_clips_that_have_it(kind):
    settings = BackEndSettings(kind=kind, scaling="global")
    outputs = fit_back_end(settings, AGE_AND_SEX, VECTORS, PEOPLE, 1.0).predict(VECTORS)
    scores = assess(AGE_AND_SEX, PEOPLE, outputs, np.arange(120), {}, 0)
    age = spearmanr(PEOPLE[30:, 0], outputs[30:, 0]).statistic
    known = ~np.isnan(PEOPLE[:, 1])
    sex = oracle.balanced_accuracy_score(PEOPLE[known, 1], outputs[known, 1:].argmax(axis=1))
    assert min(age, sex) > 0.9
    assert scores.values == {"score": pytest.approx((age + sex) / 2)}
    assert {name: own.clips for name, own in scores.targets.items()} == {"age": 90, "sex": 100}
    assert np.abs(outputs[:30, 0] - (40 + 10 * VECTORS[:30, 0])).mean() < 2
    assert (
        "is better than chance" in verdicts("score", AGE_AND_SEX, PEOPLE, np.arange(120), [("m", outputs)], "t", 0)[0]
    )


def test_a_target_that_no_training_clip_has_gets_neutral_outputs():
    outputs = fit_back_end(BackEndSettings(), AGE_AND_SEX, VECTORS[:30], PEOPLE[:30], 1.0).predict(VECTORS)
    assert not outputs[:, 0].any()
    assert outputs[:, 1:].any()


def test_an_unknown_target_gives_a_network_no_gradient():
    objective, outputs = Objective(AGE_AND_SEX, PEOPLE, True, 0.1), torch.ones(120, 3, requires_grad=True)
    objective(outputs, objective.encode(PEOPLE)).backward()
    np.testing.assert_array_equal(outputs.grad[:, :2] == 0, np.isnan(PEOPLE))


def test_every_split_gets_its_share_of_a_rare_tag():
    parts = deal(np.arange(300), TAGS.strata(PRESENT), [1, 1, 1], 0)
    assert np.ptp([PRESENT[parts == part, 2].sum() for part in range(3)]) <= 1


@pytest.mark.parametrize("task", [TAGS, AGE_AND_SEX, Scale(), Classes(("a", "b"), "b")])
def test_a_task_comes_back_from_json_and_answers_in_its_own_columns(task):
    assert TypeAdapter(Task).validate_python(json.loads(TypeAdapter(Task).dump_json(task))) == task
    outputs = np.zeros((2, task.outputs), np.float32)
    assert [type(cell) for cell in task.cells(task.answers(outputs, outputs)[0])] == list(task.columns.values())
