"""Sweeps with a budget, on real Ray. Nothing here asserts a time: the planner's tests do, on a fake clock."""

import json
import os
import signal

import psutil
import pytest
import ray

import raysearch
from raysearch.search.journal import read_trials
from raysearch.sweeps import answer
from raysearch.sweeps.store import Status, Store
from tests.sweeps.corpora import relabel

pytestmark = pytest.mark.usefixtures("without_mlflow")

ANY_QUALITY = {"min": 0.0, "max": 1.0}


@pytest.fixture
def sweep(running_ray, synthetic, tmp_path_factory, tmp_path, request):
    workdir, name = tmp_path_factory.getbasetemp() / "budgets", f"s{abs(hash(request.node.name))}"
    (tmp_path / "grid.yaml").write_text("gain: [0]")

    def run(*spaces, data=synthetic, **options):
        grid = tmp_path / "grid.yaml"
        return raysearch.sweep(data, spaces=spaces, name=name, workdir=workdir, robustness_grid=grid, **options)

    run.store = Store(workdir, name)
    run.predict = lambda: raysearch.load(name, workdir=workdir).predict(synthetic)
    run.best = lambda: raysearch.best(name, workdir=workdir)
    return run


def interrupt_when(condition):
    def watch(status):
        if status.state == "running" and condition(status):
            raise KeyboardInterrupt

    return watch


def test_a_budget_alone_ends_a_search_that_could_go_on_for_ever(sweep, toy_space):
    results = sweep(toy_space(quality=ANY_QUALITY, sleep_s=0.3), budget="15s")
    assert (results.is_finished, results.winner.test.clips > 0) == (True, True)


def test_a_larger_budget_takes_up_the_trial_and_the_space_that_a_small_one_cut(sweep, toy_space):
    spaces = toy_space("slow", epochs=110, sleep_s=0.1), toy_space("other")
    small = sweep(*spaces, budget="0.1s", trials=1, official_dev=True)
    (cut,) = read_trials(sweep.store.folder)
    assert len(sweep.predict()) == 120
    assert any("There was no time for" in sentence for sentence in small.advice)

    large = sweep(*spaces, budget="1h", trials=1, official_dev=True, search_only=True)
    complete = [trial for trial in read_trials(sweep.store.folder) if trial.state == "complete"]
    assert sorted(trial.space for trial in complete) == ["other", "slow"]
    assert (cut.state, cut.config["model"] in [trial.config["model"] for trial in complete]) == ("out_of_time", True)
    assert {row.name for row in large.models} == {"other", "slow"}


def test_if_the_final_fit_fails_the_folds_models_are_the_answer(sweep, toy_space):
    results = sweep(toy_space(most_clips=90), budget="5m", trials=1)
    assert any("a bag of its 4 fits" in note for note in results.sweep.notes), results.sweep.notes
    assert results.winner.test.clips > 0
    assert len(sweep.predict()) == 120


def test_an_interrupted_search_has_a_leader_and_no_test_score(sweep, toy_space, capsys):
    def watch(status):
        print(status.stage, status.done)
        if status.state == "running" and status.stage == "search" and status.done >= 4 and sweep.store.has_results:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        sweep(toy_space(quality=ANY_QUALITY, sleep_s=0.2), budget="10m", progress=watch)
    best = sweep.best()
    assert (best["is_finished"], best["winner"]["dev"]["uar"] > 0.5, best["winner"]["test"]) == (False, True, {})
    assert len(sweep.predict()) == 120
    assert {f"search {done}" for done in range(1, 30)} & set(capsys.readouterr().out.splitlines())
    ray.get(ray.remote(num_cpus=2)(lambda: None).remote(), timeout=60)  # No worker of the sweep still holds a CPU.


def test_an_extension_that_fails_stops_or_only_searches_leaves_scores_that_belong_to_the_weights(
    sweep, toy_space, synthetic, monkeypatch
):
    def agree():
        winner = sweep.store.results().winner
        saved = (sweep.store.folder / winner.predictions).read_text().splitlines()[1].split(",")
        made = raysearch.load(sweep.store.folder / winner.bundle).predict(synthetic.parent / saved[1])[0]
        return list(made.probabilities.values()) == pytest.approx(list(map(float, saved[5:-1])), abs=1e-3)

    first = sweep("functionals", trials=1)
    sweep("functionals", trials=2, search_only=True)
    assert sweep.store.results() == first

    def fill_up(folder, *arguments, write=answer.write_bundle, **options):
        write(folder, *arguments, **options)
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(answer, "write_bundle", fill_up)
        sweep("functionals", trials=3)
    assert (sweep.store.results(), agree()) == (first, True)

    with pytest.raises(KeyboardInterrupt):
        sweep("functionals", trials=4, progress=interrupt_when(lambda status: status.stage == "robustness"))
    assert (sweep.best()["spaces"]["functionals"]["trials"], agree()) == (4, True)


def test_recall_of_one_class_is_not_won_by_always_answering_it(sweep, toy_space, synthetic, tmp_path):
    first = synthetic.read_text().splitlines()[1]
    binary = relabel(
        synthetic, tmp_path / "b.csv", lambda row: row | {"label": "yes" if row["label"] in first else "no"}
    )
    results = sweep(toy_space(), data=binary, metric="recall", trials=1, search_only=True)
    assert (results.sweep.metric, results.sweep.ranked_by) == ("recall", "uar")
    assert any("ranked by uar" in note for note in results.sweep.notes)


def test_stop_signals_no_process_but_the_one_that_holds_the_lock(tmp_path):
    store, bystander = Store(tmp_path, "s"), psutil.Popen(["sleep", "60"])
    store.save(Status(name="s", pid=bystander.pid))
    with store.driving():
        driver = tmp_path / "locks" / "s.driver"
        assert json.loads(driver.read_text())["pid"] == os.getpid()
        driver.write_text(json.dumps(json.loads(driver.read_text()) | {"pid": bystander.pid}))
        with pytest.raises(raysearch.RaysearchError, match="is not running"):
            store.stop()
    assert bystander.poll() is None
    bystander.kill()
    bystander.wait()
