"""One decision a patient, and a threshold for a sensitivity, in simulated studies."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as oracle

from raysearch.evaluation.assess import assess
from raysearch.evaluation.metrics import measure
from raysearch.selection.contest import Contest
from raysearch.selection.folds import Folds
from raysearch.selection.rules import held_out_decisions, rule_for
from raysearch.tasks import Classes

TASK = Classes(("ill", "well"), "ill")


def study(random, patients, clips_each=1, **options):
    """A third are ill. The noise is the patient's own and each clip's."""
    owners = np.repeat(np.arange(patients), clips_each)
    targets = (owners % 3 > 0).astype(float)
    odds = 1.5 * (1 - 2 * targets) + random.normal(size=patients)[owners] + 2 * random.normal(size=len(owners))
    folds = Folds.of(TASK, "auc", targets, owners, np.split(np.arange(len(owners)), 4))
    by_patient = {"score_by": "patient", "unit_names": [f"p{owner}" for owner in owners]} if clips_each > 1 else {}
    return replace(folds, **by_patient, **options), np.stack([odds, 0 * odds], axis=1).astype(np.float32)


@pytest.mark.parametrize(("patients", "clips_each"), [(40, 1), (200, 1), (80, 4)])
def test_the_threshold_for_a_sensitivity_holds_on_new_patients_on_average(patients, clips_each):
    random, found = np.random.default_rng(0), []
    new, outputs = study(random, 4000, clips_each)
    for _ in range(100):
        rule = rule_for(*study(random, patients, clips_each, min_sensitivity=0.9))
        made = rule(TASK, outputs, new.clips, new.units(len(outputs)))
        found.append(measure("sensitivity", TASK, new.targets[made.clips], made.ruled))
    assert 0.88 <= np.mean(found) <= 0.95


def test_dev_is_decided_at_thresholds_that_its_own_block_did_not_choose():
    folds, outputs = study(np.random.default_rng(1), 48, min_sensitivity=0.95)
    rule = rule_for(folds, outputs)
    assert measure("sensitivity", TASK, folds.targets, rule(TASK, outputs, folds.clips, None).ruled) == 1
    assert measure("sensitivity", TASK, folds.targets, held_out_decisions(folds, outputs).ruled) < 1


def test_a_contest_ranks_by_patient_where_clips_would_rank_otherwise():
    random = np.random.default_rng(2)
    folds, _ = study(random, 120, 16)
    signal = np.eye(2)[folds.targets.astype(int)]
    steady = signal + 0.7 * random.normal(size=(120, 2)).repeat(16, axis=0)
    noisy = signal + 1.2 * random.normal(size=signal.shape)

    def winner(folds):
        contest = Contest(folds)
        for name, outputs in {"steady": steady, "noisy": noisy}.items():
            contest.enter(name, f"{name}#0", outputs.astype(np.float32))
        return contest.space_rows()[0].name

    assert (winner(folds), winner(replace(folds, score_by=None, unit_names=()))) == ("noisy", "steady")


def test_screening_figures_and_curves_are_scikit_learns():
    folds, outputs = study(np.random.default_rng(3), 60)
    scores, is_ill = assess(TASK, folds.targets, outputs, folds.groups, {}, 0), folds.targets == 0
    assert scores.values["sensitivity"] == pytest.approx(oracle.recall_score(is_ill, outputs[:, 0] > 0))
    assert scores.values["specificity"] == pytest.approx(oracle.recall_score(~is_ill, outputs[:, 0] < 0))
    assert all(low < scores.values[name] < high for name, (low, high) in scores.intervals.items())
    roc = oracle.roc_curve(is_ill, outputs[:, 0], drop_intermediate=False)[:2]
    np.testing.assert_allclose(scores.curves["roc"], np.transpose(roc), atol=1e-4)
    precision, recall, _ = oracle.precision_recall_curve(is_ill, outputs[:, 0])
    np.testing.assert_allclose(scores.curves["precision_recall"], np.c_[recall, precision][-2::-1], atol=1e-4)
    assert np.mean([share for _, share in scores.curves["reliability"]]) == pytest.approx(1 / 3, abs=1e-3)
