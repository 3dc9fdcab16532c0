import itertools
import shutil
from pathlib import Path

import pytest
import yaml

from raysearch.reporting.report import write_report
from raysearch.tracking import connection
from raysearch.tracking.mirror import Mirror
from tests.tracking.tone_model import write_tone_model


def mirror(workdir, made, client=None):
    writer = Mirror(client or connection.connect(workdir), workdir, made.sweep, made.folder)
    for trial in made.trials:
        writer.trial(trial)
    writer.results(made.results)


def runs(workdir, name="emotions"):
    client = connection.connect(workdir)
    found = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    by_name = {run.info.run_name: run for run in found}
    assert len(by_name) == len(found)
    return by_name


def content(workdir):
    """All that a user can see of the runs, without their ids."""
    by_name = runs(workdir)
    names = {run.info.run_id: name for name, run in by_name.items()}
    return {
        name: (
            run.info.status,
            run.data.params,
            run.data.metrics,
            {key: names.get(value, value) for key, value in run.data.tags.items()},
            len(connection.connect(workdir).get_metric_history(run.info.run_id, "train_loss")),
        )
        for name, run in by_name.items()
    }


def artifacts(run):
    return Path(run.info.artifact_uri.removeprefix("file://"))


def test_trials_spaces_fusions_and_the_winner_each_get_a_run(workdir, made_up):
    made = made_up(workdir / "emotions")
    failed = {"fold": "fold-1", "state": "diverged", "score": float("nan"), "curves": {"../a(b)": [(1, 2.0)]}}
    made.trials.append(made.trials[0].model_copy(update=failed))
    write_report(made.results, made.trials, made.folder, made.folder / "report.html")
    mirror(workdir, made)
    found = runs(workdir)
    assert len(found) == 7 + 2 + 1 + 1
    trial, space, summary = found["transformer-trial-000"], found["transformer"], found["winner: transformer"]
    assert trial.data.tags["mlflow.parentRunId"] == space.info.run_id
    assert (trial.data.params["model.layers"], trial.data.metrics["dev_uar"]) == ("1", made.trials[0].score)
    assert found["transformer-fold-1-trial-000"].info.status == "FAILED"
    assert space.data.metrics["test_uar"] == made.results.winner.test.values["uar"]
    assert "robustness/drop_block-0.2/uar" in found["late-fusion"].data.metrics
    assert space.data.tags["data"] == "s3://bucket/manifest.csv"
    assert yaml.safe_load((artifacts(space) / "best_config.yaml").read_text()) == made.results.winner.config
    for name in ("report.html", "leaderboard.csv", "plots/robustness.svg", "plots/confusion.svg"):
        assert (artifacts(summary) / name).is_file()
    assert "'=1+1" in (artifacts(summary) / "tables/thresholds.csv").read_text()

    mirror(workdir, made)
    assert {run.info.run_id for run in runs(workdir).values()} == {run.info.run_id for run in found.values()}


class Crashing:
    """A client whose process dies just after its nth write has reached the store."""

    def __init__(self, client, writes):
        self.client, self.writes = client, writes

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            result = getattr(self.client, name)(*arguments, **keywords)
            self.writes -= not name.startswith(("get_", "search_", "log_text"))
            if not self.writes:
                raise KeyboardInterrupt
            return result

        return call


def test_a_crash_after_any_write_is_made_good(workdir, made_up, empty_database):
    made = made_up(workdir / "emotions", spaces=["transformer"], trials=1)
    extended = made_up(made.folder, spaces=["transformer"], trials=1)
    extended.results.winner.config["model"]["layers"] = 6
    del extended.results.models[1]
    mirror(workdir, extended)
    expected = content(workdir)
    for writes in itertools.count(1):
        shutil.copy(empty_database, connection.database(workdir))
        client = Crashing(connection.connect(workdir), writes)
        try:
            mirror(workdir, made, client)
            mirror(workdir, extended, client)
            break
        except KeyboardInterrupt:
            mirror(workdir, extended)
        assert content(workdir) == expected, f"after {writes} writes"
    assert writes > 20


def test_new_results_replace_the_winner_and_its_registered_version(workdir, made_up):
    made = made_up(workdir / "emotions")
    write_tone_model(made.folder / "bundle")
    for model in made.results.models:
        model.bundle = "bundle"
    mirror(workdir, made)
    made.results.models = made.results.models[1::-1]
    mirror(workdir, made)
    mirror(workdir, made)
    found = runs(workdir)
    assert not {"late-fusion", "winner: transformer"} & found.keys()
    assert [name for name, run in found.items() if run.data.tags.get("winner") == "true"] == ["paper/resnet"]
    version = connection.connect(workdir).get_model_version_by_alias("emotions", "winner")
    assert (int(version.version), version.run_id) == (2, found["winner: paper/resnet"].info.run_id)
    assert "raysearch" not in (artifacts(found["winner: paper/resnet"]) / "model/requirements.txt").read_text()


@pytest.mark.parametrize("deleted", [False, True])
def test_a_new_sweep_takes_over_a_name_in_its_own_working_directory(workdir, made_up, deleted):
    mirror(workdir, made_up(workdir / "emotions", uid="0ld", trials=1))
    client = connection.connect(workdir)
    if deleted:
        client.delete_experiment(client.get_experiment_by_name("emotions").experiment_id)
    mirror(workdir, made_up(workdir / "emotions", spaces=["crnn"], trials=1))
    assert "transformer" not in runs(workdir)
    assert client.get_experiment_by_name("emotions-0ld").lifecycle_stage == ("deleted" if deleted else "active")


def test_on_a_shared_store_another_sweeps_experiment_is_left_alone(workdir, made_up, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", connection.tracking_uri(workdir))
    mirror(workdir, made_up(workdir / "theirs", uid="theirs", trials=1))
    before = content(workdir)
    mirror(workdir, made_up(workdir / "ours", uid="ours", spaces=["crnn"], trials=1))
    assert content(workdir) == before
    assert "crnn" in runs(workdir, "emotions-ours")


def test_a_deleted_experiment_comes_back_when_its_sweep_runs_again(workdir, made_up):
    made = made_up(workdir / "emotions", trials=1)
    mirror(workdir, made)
    before, client = content(workdir), connection.connect(workdir)
    client.delete_experiment(client.get_experiment_by_name("emotions").experiment_id)
    mirror(workdir, made)
    assert content(workdir) == before


def test_with_outer_folds_the_summary_and_report_name_the_model_that_won(workdir, made_up):
    made = made_up(workdir / "emotions", trials=1)
    procedure = {"name": "winner", "kind": "selection", "members": {"late-fusion": 1.0}, "config": None}
    made.results.models.insert(0, made.results.winner.model_copy(update=procedure))
    write_report(made.results, made.trials, made.folder, made.folder / "report.html")
    mirror(workdir, made)
    assert "layers: 3" in runs(workdir)["winner: late-fusion"].data.tags["mlflow.note.content"]
    assert "The winner is <b>late-fusion</b>" in (made.folder / "report.html").read_text(encoding="utf-8")
