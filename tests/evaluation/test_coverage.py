"""A 95% interval holds the truth, in simulations where speakers differ."""

import numpy as np
import pytest

from raysearch.evaluation import bootstrap
from raysearch.evaluation.assess import assess
from raysearch.evaluation.metrics import measure_all
from raysearch.tasks import Classes, Scale

BINARY, SCALE = Classes(("no", "yes"), "yes"), Scale()
RUNS = 200


def draw(task, random, speakers, clips, skill):
    groups = np.repeat(np.arange(speakers), clips)
    ease = np.exp(random.normal(0, 0.2, speakers))[groups]
    if task.is_regression:
        targets = random.normal(size=len(groups))
        return targets, (targets + random.normal(size=len(groups)) / (skill * ease))[:, None], groups
    targets = np.arange(len(groups)) % 2.0
    margins = (2 * targets - 1) * skill * ease + random.normal(size=len(groups))
    return targets, np.c_[-margins, margins], groups


@pytest.mark.parametrize("task", [BINARY, SCALE], ids=["classes", "scale"])
@pytest.mark.parametrize(("speakers", "clips", "skill"), [(2, 10, 2.0), (3, 40, 2.0), (12, 2, 1.5), (40, 2, 2.2)])
def test_intervals_cover_high_scores_on_few_speakers_and_clips(monkeypatch, task, speakers, clips, skill):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 200)
    random = np.random.default_rng(0)
    truth = measure_all(task, *draw(task, random, 50_000, 2, skill)[:2])
    runs = [assess(task, *draw(task, random, speakers, clips, skill), {}, 0).intervals for _ in range(RUNS)]
    covered = {
        metric: np.mean([run[metric][0] <= true <= run[metric][1] for run in runs]) for metric, true in truth.items()
    }
    assert min(covered.values()) >= 0.92, covered


def test_many_speakers_get_about_the_binomial_interval():
    scores = assess(BINARY, *draw(BINARY, np.random.default_rng(0), 1000, 2, 1.0), {}, 0)
    value, (low, high) = scores.values["accuracy"], scores.intervals["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(value * (1 - value) / 2000), rel=0.15)


def test_a_group_with_one_class_has_no_auc_or_recall_but_has_its_counts():
    targets, outputs, groups = draw(BINARY, np.random.default_rng(0), 4, 4, 1.0)
    by_site = assess(BINARY, targets, outputs, groups, {"site": ["a", "b"] * 8}, 0).breakdowns["site"]
    assert [by_site["a"][key] for key in ("auc", "recall", "clips(no)", "clips(yes)")] == [None, None, 8, 0]
    alone = assess(BINARY, targets[::2], outputs[::2], groups[::2], {}, 0)
    assert (alone.shown["auc"], alone.shown["recall"], "auc" in alone.intervals) == (None, None, False)
