"""Whole sweeps as a notebook runs them: by patient at a threshold, and for several labels and targets."""

import csv
import inspect
import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle
from typer.testing import CliRunner

import raysearch
from raysearch.cli.main import app
from raysearch.corpus.options import CorpusOptions
from raysearch.keywords import CorpusKeywords
from raysearch.sweeps.request import SweepRequest
from tests.sweeps.corpora import SPACES

pytestmark = pytest.mark.usefixtures("without_mlflow")

TOY = {"family": "tests.toy_family:FAMILY", "name": "toy", "model": {"quality": [0.4, 0.6]}}
FUNCTIONALS = {"family": "functionals", **SPACES["functionals"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("decisions")


@pytest.fixture(scope="module")
def sweep(running_ray, folder):
    (folder / "grid.yaml").write_text("gain: [0]")
    usual = {"workdir": folder, "augment": False, "trials": 1, "robustness_grid": folder / "grid.yaml"}
    return lambda data, **options: raysearch.sweep(data, **usual | options)


@pytest.fixture(scope="module")
def clips(synthetic):
    table = pd.read_csv(synthetic)[["path", "label", "speaker"]]
    return table.assign(path=[str(synthetic.parent / path) for path in table["path"]])


@pytest.fixture(scope="module")
def patients(clips):
    """Each voice's clips of one class are a patient. A few patients have the wrong label."""
    names, is_calm = clips["speaker"] + clips["label"], clips["label"] == "calm"
    is_wrong = names.isin(sorted(set(names))[::13])
    return clips.assign(speaker=names, label=np.where(is_calm != is_wrong, "ill", "well"), note=is_wrong.index % 2)


@pytest.fixture(scope="module")
def screened(sweep, patients):
    return sweep(patients, spaces=FUNCTIONALS, name="study", score_by="speaker", min_sensitivity=0.9)


def printed(folder, *arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--workdir", str(folder)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_the_apis_keywords_are_the_requests_options():
    corpus = {name for name, field in CorpusOptions.model_fields.items() if field.description}
    own = {field.alias or name for name, field in SweepRequest.model_fields.items()} - {"corpus"}
    own |= {"workdir", "cluster", "address", "progress"}
    assert set(inspect.signature(raysearch.sweep).parameters) == own | corpus
    assert set(CorpusKeywords.__annotations__) == corpus


def test_by_patient_the_scores_are_those_of_one_prediction_each_at_the_bundles_threshold(screened, patients, folder):
    made, test = screened.predictions, screened.winner.test
    assert (screened.sweep.metric, len(made), made["id"].is_unique) == ("auc", test.units, True)
    assert test.clips == patients["speaker"].isin(made["id"]).sum() > test.units
    assert list(made["prediction"] == "ill") == list(made["p(ill)"] >= screened.winner.threshold)
    assert test.values["auc"] == pytest.approx(oracle.roc_auc_score(made["label"] == "ill", made["p(ill)"]))
    assert test.values["specificity"] == pytest.approx(made["right"][made["label"] == "well"].mean())
    assert screened.winner.robustness[0].mean == pytest.approx(test.values)
    assert raysearch.evaluate("study", patients, workdir=folder)[0].values == pytest.approx(test.values)
    assert raysearch.evaluate("study", patients, workdir=folder, score_by="none")[0].units is None

    patients[patients["speaker"].isin(made["id"])].to_csv(folder / "new.csv", index=False)
    rows = list(
        csv.DictReader(printed(folder, "predict", "study", folder / "new.csv", "--score-by", "speaker").split())
    )
    assert [(row["speaker"], row["prediction"]) for row in rows] == list(
        zip(made["id"], made["prediction"], strict=True)
    )
    assert [float(row["p(ill)"]) for row in rows] == pytest.approx(list(made["p(ill)"]), abs=1e-3)


def test_errors_lists_every_clip_with_the_wrong_labels_first(screened, patients, clips, folder):
    listed = list(csv.DictReader(printed(folder, "errors", "study").splitlines()))
    is_wrong = (patients["label"] == "ill") != (clips["label"] == "calm")
    assert [row["path"] for row in listed] == list(screened.errors["path"])
    assert sorted(row["path"] for row in listed) == sorted(patients["path"])
    assert screened.errors["doubt"].is_monotonic_decreasing
    assert patients["path"][is_wrong].isin(screened.errors["path"][: 2 * is_wrong.sum()]).mean() >= 0.7


def test_a_result_displays_itself_and_is_listed(screened, folder):
    again = raysearch.results("study", workdir=folder)
    assert "sensitivity to 'ill'" in repr(again) and "<table" in again._repr_html_()
    assert list(again.leaderboard["test_auc"]) == [screened.winner.test.values["auc"]]
    assert list(again.trials["features.mel"]) == [False]
    listed = raysearch.list_sweeps(workdir=folder).set_index("name").loc["study"]
    assert (listed["state"], listed["winner"], listed["score_by"]) == ("finished", "functionals", "speaker")
    assert "auc, by speaker" in printed(folder, "list")


def test_a_sweep_shows_its_progress_and_suggests_scoring_by_speaker(sweep, patients, capsys):
    advice = sweep(patients, spaces=TOY, name="by-clip", search_only=True).advice
    assert "add --score-by speaker" in " ".join(advice)
    assert "] search" in capsys.readouterr().err


def test_two_targets_with_gaps_are_one_model(sweep, clips, folder):
    ages = clips["label"].map({name: 20.5 + 10 * at for at, name in enumerate(sorted(set(clips["label"])))})
    table = clips.assign(age=ages.where(clips.index % 7 > 0), label=clips["label"].where(clips.index % 7 != 1))
    spaces = [FUNCTIONALS, {"family": "fisher_vectors", **SPACES["fisher_vectors"]}]
    made = sweep(table, spaces=spaces, name="both", label_column=["age", "label"])
    best = json.loads(printed(folder, "best", "both", "--json"))["winner"]
    age, mood = (made.winner.test.targets[name].values for name in ("age", "label"))
    assert min(age["spearman"], mood["uar"]) > 0.7
    assert best["test"] == {"score": pytest.approx((age["spearman"] + mood["uar"]) / 2)}
    assert raysearch.evaluate("both", table, workdir=folder)[0].values == pytest.approx(best["test"])
    first = made.predictions.iloc[0]
    (answer,) = raysearch.load("both", workdir=folder).predict(first["path"])
    assert answer.prediction == {
        "age": pytest.approx(first["prediction(age)"], abs=0.01),
        "label": first["prediction(label)"],
    }
    with pytest.raises(raysearch.RaysearchError, match="'toy' learns only one label"):
        sweep(table, spaces=TOY, name="refused", label_column=["age", "label"])


def test_several_labels_a_clip_are_scored_by_their_mean_auc(sweep, clips, folder):
    table = clips.assign(label=[[label, *["lively"] * (label != "calm")] for label in clips["label"]])
    made = sweep(table, spaces=FUNCTIONALS, name="tags")
    tags, tested = made.sweep.task.tags, made.predictions
    present = [[tag in cell.split("|") for tag in tags] for cell in tested["label"]]
    expected = oracle.roc_auc_score(present, tested[[f"p({tag})" for tag in tags]])
    assert made.winner.test.values["auc"] == pytest.approx(expected, abs=1e-3)
    assert (expected > 0.9, tested["right"].mean() > 0.7, "sensitivity to" in str(made)) == (True, True, False)
    predicted = raysearch.load("tags", workdir=folder).predict(tested[["path"]])
    assert ["|".join(each.prediction) for each in predicted] == list(tested["prediction"])
