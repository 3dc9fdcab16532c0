"""What each released format stored still opens. `make_example.py` wrote the archives."""

import csv
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import raysearch
from raysearch.search.journal import read_trials
from tests.formats.make_example import SWEEP


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*.tar.xz")), ids=lambda path: path.name)
def example(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hugging-face"))
    return tmp_path


def holds(found, stored):
    """Whether all that was stored is still there. Later releases may add keys."""
    if isinstance(stored, dict):
        return all(key in found and holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


def test_best_and_the_report_give_what_was_stored(example):
    best = raysearch.best("old", workdir="runs")
    assert set(best["spaces"]) == set(json.loads((example / "best.json").read_text())["spaces"])
    assert holds(best, json.loads((example / "best.json").read_text()))
    page = raysearch.report("old", workdir="runs").read_text()
    assert all(row["name"] in page for row in [*best["spaces"].values(), *best["fusion"]])


def test_every_bundle_predicts_what_it_did(example):
    best, folder = json.loads((example / "best.json").read_text()), example / "runs/sweeps/old"
    for row in [*best["spaces"].values(), *best["fusion"]]:
        saved = list(csv.DictReader((folder / row["predictions"]).open()))
        predictor = raysearch.load("old", model=row["name"], workdir="runs")
        made = predictor.predict([example / "corpus" / Path(clip["path"]).name for clip in saved])
        expected = [[float(clip[f"p({name})"]) for name in predictor.task.classes] for clip in saved]
        # An encoder runs in bfloat16 on some processors and in float32 on others.
        tolerance = 0.02 if "pretrained" in f"{row['name']} {row['members']}" or row["members"] else 1e-3
        found = [list(each.probabilities.values()) for each in made]
        np.testing.assert_allclose(found, expected, atol=tolerance, err_msg=row["name"])


def test_the_sweep_is_extended_and_keeps_its_trials(example, command):
    before = read_trials(example / "runs/sweeps/old")
    done = command(*SWEEP, "--trials", 2)
    assert done.returncode == 0, done.stderr
    after = read_trials(example / "runs/sweeps/old")
    assert all(trial in after for trial in before)
    assert sorted(trial.name for trial in after if trial not in before) == ["functionals#1", "transformer#1"]
    best = raysearch.best("old", workdir="runs")
    assert set(best["spaces"]) == set(json.loads((example / "best.json").read_text())["spaces"])
    assert {row["held_out"] for row in best["spaces"].values()} == {"folds"}
    assert len(raysearch.load("old", workdir="runs").predict(example / "corpus/manifest.csv")) == 48


def test_evaluate_leaves_out_what_an_old_sweep_learnt_from(example):
    settings = example / "runs/sweeps/old/sweep.json"
    stored = json.loads(settings.read_text())
    stored["request"]["data"] = str(example / "corpus/manifest.csv")
    settings.write_text(json.dumps(stored))
    scores, _ = raysearch.evaluate("old", "corpus/manifest.csv", model="functionals", workdir="runs")
    assert scores.values == pytest.approx(
        json.loads((example / "best.json").read_text())["spaces"]["functionals"]["test"]
    )
