"""Who is measured first when time is short. The models are stand-ins with known costs, and no audio is touched."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from raysearch.audio.perturb import KINDS
from raysearch.corpus.corpus import Clip
from raysearch.corpus.splits import Partition
from raysearch.evaluation.scores import Scores
from raysearch.families.base import Hardware
from raysearch.models.calibration import Calibration
from raysearch.records import ModelResult
from raysearch.reporting.summary import on_robustness
from raysearch.robust import measure
from raysearch.robust.grid import DEFAULT_GRID
from raysearch.tasks import Classes

CLIPS = 300
CLIP_SECONDS = {"costly winner": 0.1, "cheap": 0.001}


@pytest.fixture
def stage(monkeypatch):
    targets, tested = np.arange(CLIPS) % 2.0, Scores(clips=CLIPS, values={})
    rows = [ModelResult(name=name, kind="space", held_out="dev", dev=tested, test=tested) for name in CLIP_SECONDS]
    now = [time.time()]

    def stress(pool, hardware, task, subjects, conditions, deadline, clip_seconds):
        (subject,), outputs = subjects, {}
        right = np.eye(2, dtype=np.float32)[targets[subject.indices].astype(int)]
        for condition in conditions:
            seconds = clip_seconds * len(right) * condition.repeats / pool.slots
            if now[0] + seconds <= deadline:
                now[0] += seconds
                answers = -right if condition.name == "codec" else right
                outputs[condition] = dict.fromkeys(subject.models, np.stack([answers] * condition.repeats))
        return outputs

    monkeypatch.setattr(time, "time", lambda: now[0])
    monkeypatch.setattr(measure, "stress", stress)
    monkeypatch.setattr(measure.Robustness, "_profile", lambda self: setattr(self, "_seconds", {}))
    monkeypatch.setattr(measure, "_profiled_seconds", lambda seconds, models: sum(model.seconds for model in models))
    corpus = SimpleNamespace(targets=targets, task=Classes(("a", "b")), clips=[Clip("", "", "")] * CLIPS, score_by=None)
    results = SimpleNamespace(models=rows, winner=rows[0], sweep=SimpleNamespace(name="s", metric="uar", notes=[]))
    models = {name: SimpleNamespace(seconds=each, calibration=Calibration()) for name, each in CLIP_SECONDS.items()}
    partitions = {"main": Partition(*[np.arange(CLIPS)] * 3)}
    return measure.Robustness(SimpleNamespace(slots=2), Hardware(2), corpus, partitions, {"main": models}, results)


def test_a_costly_winner_gets_every_kind_first_and_a_later_run_completes_the_grid(stage):
    stage.run(DEFAULT_GRID, {}, time.time() + 100)
    winner, cheap = stage.results.models
    assert {row.kind for row in winner.robustness if row.clips >= 100} == set(KINDS)
    assert len(cheap.robustness) == len(DEFAULT_GRID.conditions())
    assert "over 9 conditions is 0.111, and its worst is 1.000, under codec" in on_robustness(stage.results)[0]
    assert "completes it" in stage.results.sweep.notes[0]

    stage.run(DEFAULT_GRID, {})
    wanted = [(condition.name, condition.repeats, CLIPS) for condition in DEFAULT_GRID.conditions()]
    assert [(row.condition, row.repeats, row.clips) for row in winner.robustness] == wanted
    assert stage.results.sweep.notes == []


def test_a_single_condition_is_named_without_a_mean(stage):
    stage.run(DEFAULT_GRID, {}, time.time() + 100)
    winner = stage.results.winner
    winner.robustness = [max((row for row in winner.robustness if row.kind == "codec"), key=lambda row: row.clips)]
    (sentence,) = on_robustness(stage.results)
    assert f"under {winner.robustness[0].condition}, the winner's loss of uar is 1.000." in sentence
