"""One sweep of every family, at toy size, and all that can be done with its results."""

import csv
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import raysearch
from raysearch.audio.decode import load
from raysearch.cli.display import print_robustness
from raysearch.corpus.read import read_corpus
from raysearch.corpus.synthetic import write_synthetic_corpus
from raysearch.families.registry import BUILT_IN
from raysearch.models.state_file import read_state
from raysearch.reporting.spreadsheet import read_csv
from raysearch.search.journal import read_trials
from raysearch.spaces.space_files import read_space
from raysearch.sweeps.store import Store
from tests.sweeps.corpora import NETWORK, SPACES, noisy_with_splits, relabel, write_spaces


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("flow")


@pytest.fixture(scope="module")
def manifest(synthetic, folder):
    return relabel(synthetic, folder / "noisy.csv", noisy_with_splits)


@pytest.fixture(scope="module")
def grid(folder):
    (folder / "grid.yaml").write_text("repeats: 2\ndrop_block: [0.2]\ngain: [0]\n")
    return folder / "grid.yaml"


@pytest.fixture(scope="module")
def results(running_ray, manifest, folder, grid):
    from transformers import WhisperConfig, WhisperModel

    sizes = {"d_model": 24, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    WhisperModel(WhisperConfig(**sizes)).save_pretrained(folder / "encoder")
    frozen = {"features": {"encoder": str(folder / "encoder")}}
    tuned = frozen | {"waveform": {"copies": 1}, "training": {"max_epochs": 1}}
    spaces = write_spaces(folder, SPACES | {"pretrained": frozen, "finetune": tuned})
    made = raysearch.sweep(manifest, spaces=spaces, trials=2, name="all", workdir=folder, robustness_grid=grid)
    shutil.rmtree(folder / "encoder")
    return made


def test_every_family_and_both_fusions_are_on_the_leaderboard(results, folder):
    best = raysearch.best("all", workdir=folder)
    assert set(best["spaces"]) == set(BUILT_IN)
    assert {row.kind for row in results.models} == {"space", "early_fusion", "late_fusion"}
    assert set(best["winner"]["test"]) == {"accuracy", "uar", "f1", "auc", "recall"}
    assert all(len(fusion["members"]) > 1 and fusion["dev"] and fusion["test"] for fusion in best["fusion"])
    assert best["spaces"]["functionals"]["test"]["uar"] > 0.5
    assert set(results.winner.test.breakdowns["side"]) == {"a", "b"}
    assert results.sweep.notes == []


def test_the_leaderboard_is_one_ranking_on_the_same_clips(results):
    assert {(row.held_out, row.dev.clips) for row in results.models} == {("folds", 90)}
    scores = [row.dev.values["uar"] for row in results.models]
    behind = [score for score in scores if score < max(scores) - 0.01]
    assert scores[len(scores) - len(behind) :] == sorted(behind, reverse=True)
    assert len(results.models) == len(BUILT_IN) + 2


def test_every_trials_held_out_predictions_are_kept(results, folder):
    store = Store(folder, "all")
    for trial in read_trials(store.folder):
        kept = read_state(store.trial_path("held_out", "main", trial.name)).arrays
        assert kept["0"].shape == kept["perturbed-0"].shape == (30, 4), trial.name


def test_equal_weights_are_stored_once(results, folder):
    sweep = folder / "sweeps" / "all"
    weights = [*sweep.glob("bundles/*/*.safetensors"), *sweep.glob("folds/main/searched/*")]
    contents = {path.read_bytes() for path in weights}
    assert len({path.stat().st_ino for path in weights}) == len(contents) < len(weights)
    assert any(path.stat().st_nlink > 1 for path in sweep.glob("folds/main/searched/*"))


def test_a_warning_from_the_trials_is_one_note_of_the_sweep(running_ray, synthetic, toy_space, tmp_path):
    space = toy_space(mode="warn", quality=[0.4, 0.5, 0.6])
    results = raysearch.sweep(synthetic, spaces=[space], search_only=True, workdir=tmp_path)
    assert results.sweep.notes == ["toy: Going on eagerly."]


def test_every_bundle_copied_elsewhere_reproduces_its_saved_predictions_singly_and_in_a_batch(
    results, folder, tmp_path
):
    for at, row in enumerate(results.models):
        sweep = folder / "sweeps" / "all"
        predictor = raysearch.load(shutil.copytree(sweep / row.bundle, tmp_path / str(at)))
        saved = list(read_csv((sweep / row.predictions).open(newline="")))
        expected = [[float(clip[f"p({name})"]) for name in predictor.task.classes] for clip in saved]
        batch = predictor.predict([clip["path"] for clip in saved])
        singly = [predictor.predict(clip["path"])[0] for clip in saved[:4]]
        for made in (batch, singly):
            found = [list(each.probabilities.values()) for each in made]
            np.testing.assert_allclose(found, expected[: len(made)], atol=1e-3, err_msg=row.name)
            assert [each.prediction for each in made] == [clip["prediction"] for clip in saved[: len(made)]], row.name
        assert np.isfinite(predictor.embed(np.ones(220) / 9, rate=16_000)).all()


def test_silence_before_and_after_changes_no_models_prediction(results, folder, manifest):
    clip = load(next(csv.DictReader(manifest.open()))["path"])
    for row in results.models:
        predictor = raysearch.load("all", model=row.name, workdir=folder)
        plain, padded = predictor.predict([clip, np.pad(clip, (23_456, 8000))], rate=16_000)
        assert padded.probabilities == pytest.approx(plain.probabilities, abs=1e-4), row.name


def test_only_train_and_dev_clips_have_perturbed_copies(results, folder, manifest):
    corpus = read_corpus(manifest)
    learnt = {clip.digest for clip in corpus.clips} - {corpus.clips[at].digest for at in corpus.indices("test")}
    copies = [each for each in (folder / "cache").glob("*-copy*") if "-copy0-" not in each.name]
    assert {each.name.split("-")[2] for each in copies} == {
        "mfcc",
        "logmel",
        "functionals",
        "descriptors",
        "embeddings",
        "whisperinput",
    }
    for shards in copies:
        assert set(pq.read_table(shards, columns=["digest"])["digest"].to_pylist()) == learnt


def test_no_augment_makes_no_copy_and_cannot_be_dropped_later(running_ray, synthetic, toy_space, tmp_path):
    options = {"spaces": [toy_space()], "search_only": True, "workdir": tmp_path}
    assert raysearch.sweep(synthetic, augment=False, **options).winner.dev_robust is None
    assert [each.name.split("-")[1] for each in (tmp_path / "cache").glob("*-copy*")] == ["copy0"]
    with pytest.raises(raysearch.RaysearchError, match="--no-augment changed"):
        raysearch.sweep(synthetic, **options)


def test_robustness_takes_the_same_path_from_the_waveform_as_the_shards(results):
    for row in results.models:
        dropped, unchanged = row.robustness
        assert (dropped.condition, dropped.repeats, dropped.clips) == ("drop_block-0.2", 2, 30)
        assert unchanged.mean["accuracy"] == unchanged.clean["accuracy"] == row.test.values["accuracy"]
        assert row.size_bytes > 0


def test_only_a_repeated_condition_is_printed_with_a_deviation(results, capsys):
    print_robustness(results)
    lines = capsys.readouterr().out.splitlines()
    assert {"±" in line for line in lines if "drop_block-0.2" in line} == {True}
    assert {"±" in line for line in lines if "gain-0" in line} == {False}


def test_the_tables_of_variants_are_filled(results):
    tables = {table.name: table.rows for table in results.tables}
    assert (len(tables["autoencoder"]), len(tables["attention_autoencoder"])) == (2, 2)
    assert all(value is not None for row in tables["autoencoder"] for value in row.values())
    assert {"members", "C", "dev"} <= set(tables["early_fusion"][0])
    assert sum(row["test"] is not None for row in tables["early_fusion"]) == 1  # The one on the leaderboard.


def test_mlflow_has_an_ended_run_for_every_trial_and_model(results, folder, mlflow_runs):
    runs = mlflow_runs(folder, "all")
    assert len({run.info.run_name for run in runs}) == len(runs) == 12 + len(results.models) + 1
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert sum("mlflow.parentRunId" in run.data.tags for run in runs) == 12


def test_the_best_configuration_is_a_space_of_its_own(results, folder):
    space = read_space(folder / "sweeps" / "all" / "best" / "transformer.yaml")
    assert (space.size, space.config({}).model.width) == (1, 16)


def test_evaluating_the_swept_table_gives_the_test_score(results, folder, manifest, tmp_path):
    scores, notes = raysearch.evaluate("all", manifest, model="functionals", workdir=folder)
    assert scores.values == pytest.approx(raysearch.best("all", workdir=folder)["spaces"]["functionals"]["test"])
    assert "90 of 120 clips were left out" in notes[-1]
    namesakes = write_synthetic_corpus(tmp_path / "others", seed=1)
    scores, notes = raysearch.evaluate("all", namesakes, model="functionals", workdir=folder)
    assert (scores.clips, "taken for other people" in notes[-1]) == (120, True)


def test_a_warm_start_from_a_model_that_has_heard_the_test_speakers_is_refused(results, manifest, folder, tmp_path):
    moved = {"test": "train", "dev": "test", "train": "train"}
    rotated = relabel(manifest, tmp_path / "rotated.csv", lambda row: row | {"split": moved[row["split"]]})
    with pytest.raises(raysearch.RaysearchError, match="has heard 30 of the 30 test clips"):
        raysearch.sweep(rotated, spaces=["transformer"], warm_start="all", workdir=folder)


def test_a_network_starts_from_another_sweeps_bundle_and_blind_test_clips_get_no_score(
    results, manifest, folder, tmp_path
):
    blind = relabel(
        manifest, tmp_path / "blind.csv", lambda row: row | {"label": "?"} if row["split"] == "test" else row
    )
    frozen = {
        "transformer": NETWORK | {"model": {"width": [32, 48]}, "training": {"max_epochs": 1, "learning_rate": 1e-12}}
    }
    made = raysearch.sweep(blind, spaces=write_spaces(tmp_path, frozen), trials=1, warm_start="all", workdir=folder)
    assert made.winner.test is None
    assert len((folder / "sweeps" / "blind" / made.winner.predictions).read_text().splitlines()) == 31
    source, started = (
        raysearch.load(name, model="transformer", workdir=folder).embed(manifest) for name in ("all", "blind")
    )
    np.testing.assert_allclose(started, source, atol=1e-2)


def test_outer_folds_pool_each_folds_winner_and_robustness_can_be_completed_later(
    running_ray, synthetic, folder, grid, toy_space, tmp_path
):
    values = {label: at for at, label in enumerate(sorted({row["label"] for row in csv.DictReader(synthetic.open())}))}
    scale, other = (
        relabel(
            source,
            tmp_path / name,
            lambda row: {"path": row["path"], "speaker": row["speaker"], "label": values[row["label"]] + 0.5},
        )
        for source, name in (
            (synthetic, "scale.csv"),
            (write_synthetic_corpus(tmp_path / "other", seed=1), "other.csv"),
        )
    )
    spaces = [toy_space(), *write_spaces(tmp_path, {"functionals": SPACES["functionals"]})]
    options = {"cv": 3, "metric": "mae", "select_robust": True, "test_corpora": [other], "robustness_grid": grid}
    made = raysearch.sweep(scale, spaces=spaces, trials=1, workdir=folder, **options)
    assert (made.winner.kind, made.winner.test.clips, made.sweep.outer_folds) == ("selection", 120, 3)
    assert made.winner.test.values["mae"] < made.winner.test.baseline["mae"]
    assert all(row.dev_robust > 0 for row in made.models)
    assert raysearch.best("scale", workdir=folder)["winner"]["name"] == made.models[1].name

    (tmp_path / "more.yaml").write_text("telephone: true")
    completed = raysearch.robustness("scale", workdir=folder, grid=tmp_path / "more.yaml")
    conditions = {row.condition: row.clips for row in completed.winner.robustness}
    assert conditions == dict.fromkeys(["telephone", "drop_block-0.2", "gain-0", "corpus-other"], 120)
