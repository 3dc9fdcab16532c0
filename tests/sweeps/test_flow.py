"""One sweep of every family, at toy size, and all that can be done with its results."""

import csv
import json
import shutil

import numpy as np
import pytest

import raysearch
from raysearch.families.registry import BUILT_IN
from raysearch.reporting.spreadsheet import read_csv
from raysearch.spaces.space_files import read_space

NETWORK = {"features": {"seconds": 1}, "training": {"max_epochs": 2}}
AUTOENCODER = {
    "features": {"bands": 16, "seconds": 1, "clip_below_db": [-50, -70]},
    "model": {"layers": 1, "units": 8, "dimensions": 8},
    "training": {"epochs": 2, "first_checkpoint": 1, "checkpoint_every": 1},
}
CODEBOOK = {"features": {"sample_frames": 500, "dimensions": 8}}
SPACES = {
    "transformer": NETWORK | {"model": {"layers": 1, "width": 16}},
    "crnn": NETWORK | {"model": {"channels": 8, "units": 8}},
    "resnet": NETWORK | {"model": {"width": 8}},
    "resnest": NETWORK | {"model": {"width": 8}},
    "autoencoder": AUTOENCODER,
    "attention_autoencoder": AUTOENCODER | {"features": {"bands": 16, "seconds": 1}},
    "functionals": {"features": {"mel": False, "mfcc": False}},
    "audio_words": CODEBOOK | {"model": {"words": 16}},
    "fisher_vectors": CODEBOOK | {"model": {"components": 2}},
}


def write_spaces(folder, spaces):
    for family, sections in spaces.items():
        (folder / f"{family}.yaml").write_text(json.dumps({"family": family, **sections}))
    return [folder / f"{family}.yaml" for family in spaces]


def relabel(manifest, target, change):
    """A copy of a manifest whose rows have been through `change`."""
    rows = [change(row | {"path": str(manifest.parent / row["path"])}) for row in csv.DictReader(manifest.open())]
    with target.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return target


def noisy_with_splits(row):
    """A quarter of the labels are wrong, so that no model is perfect and fusion has something to do."""
    voice, is_wrong = int(row["speaker"][-2:]), sum(row["path"].rsplit("/")[-1].encode()) % 4 == 0
    split = {0: "test", 1: "dev"}.get(voice % 4, "train")
    return row | {"split": split, "label": "other" if is_wrong else row["label"], "side": "ab"[voice > 6]}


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
    spaces = write_spaces(folder, SPACES | {"pretrained": {"features": {"encoder": str(folder / "encoder")}}})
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


def test_finalists_are_refitted_over_folds_unless_they_are_costly(results):
    rows = {row.name: row for row in results.models}
    assert (rows["transformer"].held_out, rows["transformer"].dev.clips) == ("folds", 90)
    assert (rows["resnest"].held_out, rows["resnest"].dev.clips) == ("seeds", 30)


def test_a_second_seed_goes_only_to_finalists_that_could_win_and_that_it_could_change(
    running_ray, synthetic, toy_space, tmp_path, grid
):
    def refits(name, spaces):
        totals = {}
        options = {"trials": 1, "official_dev": True, "robustness_grid": grid, "name": name, "workdir": tmp_path}
        raysearch.sweep(synthetic, spaces=spaces, progress=lambda now: totals.update({now.stage: now.total}), **options)
        return totals["finalists"]

    leader, close, far = (toy_space(f"q{quality}", quality=quality / 100) for quality in (90, 85, 50))
    assert refits("toys", [leader, close, far]) == 2 + 2 + 1
    assert refits("unseeded", ["functionals"]) == 1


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


def test_robustness_takes_the_same_path_from_the_waveform_as_the_shards(results):
    for row in results.models:
        dropped, unchanged = row.robustness
        assert (dropped.condition, dropped.repeats, dropped.clips) == ("drop_block-0.2", 2, 30)
        assert unchanged.mean["accuracy"] == unchanged.clean["accuracy"] == row.test.values["accuracy"]
        assert row.size_bytes > 0


def test_the_papers_tables_are_filled(results):
    tables = {table.name: table.rows for table in results.tables}
    assert (len(tables["autoencoder"]), len(tables["attention_autoencoder"])) == (2, 2)
    assert all(value is not None for rows in tables.values() for row in rows for value in row.values())
    assert {"members", "C", "dev", "test"} <= set(tables["early_fusion"][0])


def test_mlflow_has_an_ended_run_for_every_trial_and_model(results, folder, mlflow_runs):
    runs = mlflow_runs(folder, "all")
    assert len({run.info.run_name for run in runs}) == len(runs) == 11 + len(results.models) + 1
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert sum("mlflow.parentRunId" in run.data.tags for run in runs) == 11


def test_the_best_configuration_is_a_space_of_its_own(results, folder):
    space = read_space(folder / "sweeps" / "all" / "best" / "transformer.yaml")
    assert (space.size, space.config({}).model.width) == (1, 16)


def test_a_bundle_scores_a_corpus_as_the_sweep_did(results, folder, manifest, tmp_path):
    test_only = relabel(
        manifest, tmp_path / "t.csv", lambda row: row if row["split"] == "test" else row | {"label": "new"}
    )
    scores, notes = raysearch.evaluate("all", test_only, model="functionals", workdir=folder)
    assert scores.values == pytest.approx(raysearch.best("all", workdir=folder)["spaces"]["functionals"]["test"])
    assert "90 clips are not scored" in notes[0]


def test_changing_every_test_label_changes_no_choice(running_ray, manifest, folder, grid, tmp_path):
    classes = sorted({row["label"] for row in csv.DictReader(manifest.open())})
    following = dict(zip(classes, classes[1:] + classes[:1], strict=True))
    changed = relabel(
        manifest, tmp_path / "c.csv", lambda r: r | {"label": following[r["label"]]} if r["split"] == "test" else r
    )
    searched = {
        "transformer": NETWORK | {"model": {"layers": [1, 2], "width": [8, 16]}},
        "functionals": {"features": {"mel": [True, False]}, "back_end": {"kind": ["ridge", "rbf_svm"]}},
        "fisher_vectors": CODEBOOK | {"model": {"components": [2, 3]}},
    }
    options = {"spaces": write_spaces(tmp_path, searched), "trials": 2, "concurrency": 1, "robustness_grid": grid}
    first, second = (raysearch.sweep(data, workdir=folder, **options) for data in (manifest, changed))
    choices = [[(r.name, r.config, r.chosen, r.members, r.dev) for r in made.models] for made in (first, second)]
    assert choices[0] == choices[1]
    assert any(row.kind == "late_fusion" for row in first.models)
    assert first.winner.test.values != second.winner.test.values


def test_a_network_starts_from_another_sweeps_bundle_and_blind_test_clips_get_no_score(
    results, manifest, folder, tmp_path
):
    blind = relabel(
        manifest, tmp_path / "blind.csv", lambda row: row | {"label": "?"} if row["split"] == "test" else row
    )
    frozen = {"transformer": {"model": {"width": [32, 48]}, "training": {"max_epochs": 1, "learning_rate": 1e-12}}}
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
    from raysearch.corpus.synthetic import write_synthetic_corpus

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
