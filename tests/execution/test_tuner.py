"""Searches on real Ray Tune, on a machine that declares a GPU which it need not have."""

import errno
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import ray
from ray.air.execution import ResourceRequest

import raysearch
from raysearch.cluster import fleet, session
from raysearch.execution.executor import Assignment, Executor
from raysearch.execution.placement_groups import PlacementGroups
from raysearch.execution.tuner import run_on_tune
from raysearch.execution.work import Work
from raysearch.families.base import Hardware, Resources
from raysearch.search.journal import read_trials

pytestmark = pytest.mark.usefixtures("without_mlflow")


@pytest.fixture(scope="module")
def search(synthetic, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("runs")

    def run(name, *spaces, **options):
        results = raysearch.sweep(synthetic, spaces=spaces, name=name, search_only=True, workdir=workdir, **options)
        return results, read_trials(workdir / "sweeps" / name)

    with (
        mock.patch.object(session, "local_hardware", lambda: Hardware(cpus=2, gpus=1)),
        mock.patch(
            "ray._private.accelerators.NvidiaGPUAcceleratorManager.get_current_process_visible_accelerator_ids",
            lambda: None,
        ),
        mock.patch.object(session, "may_fork", lambda hardware: True),
        mock.patch.object(fleet, "try_gpu", lambda: 24 * 10**9),
        session.connect(code=[Path(__file__).parents[1]]),
    ):
        yield run


def test_each_kind_of_failure_is_recorded_and_the_sweep_goes_on(search, toy_space, tmp_path):
    (tmp_path / "marks").mkdir()
    modes = toy_space("modes", mode=["fine", "diverge", "no_memory", "raise", "needs_half_a_gpu"])
    dying = toy_space("dying", mode="die_once", marks=str(tmp_path / "marks"))
    many = toy_space("many", quality={"min": 0.0, "max": 0.4}, epochs=9, sleep_s=0.02)
    results, trials = search("failures", modes, dying, many, trials=12)

    by_mode = {trial.config["model"]["mode"]: trial for trial in trials if trial.space != "many"}
    assert {mode: trial.state for mode, trial in by_mode.items()} == {
        "fine": "complete",
        "diverge": "diverged",
        "no_memory": "out_of_memory",
        "raise": "failed",
        "needs_half_a_gpu": "complete",
        "die_once": "complete",
    }
    assert "a fault in the family" in by_mode["raise"].error
    assert (by_mode["fine"].chosen["gpus"], by_mode["needs_half_a_gpu"].chosen["gpus"]) == (0.25, 0.5)
    assert len(list((tmp_path / "marks").iterdir())) == 2
    assert {row.name for row in results.models} == {"modes", "dying", "many"}

    searched = [trial for trial in trials if trial.space == "many"]
    states = Counter(trial.state for trial in searched)
    assert states["pruned"] > 0
    assert states["pruned"] + states["complete"] == 12
    assert all(trial.progress in (2, 4, 8) for trial in searched if trial.state == "pruned")
    assert max(searched, key=lambda trial: trial.config["model"]["quality"]).state == "complete"


def test_if_every_trial_fails_the_error_gives_the_cause_and_the_mended_space_starts_afresh(search, toy_space):
    with pytest.raises(raysearch.RaysearchError, match=r"No trial gave a model.*a fault in the family"):
        search("hopeless", toy_space(mode="raise", quality=[0.1, 0.2]), trials=2)
    _, trials = search("hopeless", toy_space(mode="fine", quality=[0.1, 0.2]), trials=2)
    assert [trial.state for trial in trials] == ["complete"] * 2


def test_a_gpu_that_runs_no_kernel_is_not_counted(search, toy_space):
    with mock.patch.object(fleet, "try_gpu", lambda: "no kernel image is available"):
        results, [trial] = search("old-card", toy_space(), trials=1)
    assert trial.chosen["gpus"] == 0
    assert any("No GPU could be used" in note and "no kernel image" in note for note in results.sweep.notes)
    assert 0 < results.usage.busy_cpu_s < results.usage.cpu_s


def test_a_full_disk_stops_the_search_and_the_same_call_resumes_it(search, toy_space):
    from raysearch.sweeps import evidence

    space = toy_space(quality={"min": 0.0, "max": 1.0})
    written = []

    def fill_up(path, state, write=evidence.write_state):
        if len(written) == 5:
            raise OSError(errno.ENOSPC, "No space left on device")
        written.append(write(path, state))

    with mock.patch.object(evidence, "write_state", fill_up), pytest.raises(OSError, match="No space left"):
        search("full", space, trials=5)
    _, trials = search("full", space, trials=5)
    assert sorted(trial.number for trial in trials) == [0, 1, 2, 3, 4]


def test_a_fit_that_ignores_its_deadline_is_cancelled_and_frees_its_worker(search):
    class Hung(Work):
        def run(self, report):
            time.sleep(3600)
            yield

    ended = []
    waiting = [Assignment(Hung(resources=Resources(), deadline=time.time() + 1), ended.append)]
    supplier = SimpleNamespace(next_assignment=lambda *_: waiting.pop() if waiting else None, tick=lambda: None)
    run_on_tune(Executor(supplier, fleet.Fleet(Hardware(cpus=2))))
    assert [report.state for report in ended] == ["out_of_time"]
    ray.get(ray.remote(num_cpus=2)(lambda: None).remote(), timeout=60)


def test_requests_that_are_cancelled_while_ray_places_them_give_everything_back(search):
    groups = PlacementGroups()
    for at in range(60):
        groups.request_resources(request := ResourceRequest([{"CPU": 0.01 * (1 + at % 3)}]))
        groups.cancel_resource_request(request)
    groups.request_resources(whole := ResourceRequest([{"CPU": 2}]))
    deadline = time.monotonic() + 30
    while not groups.has_resources_ready(whole):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    groups.clear()
