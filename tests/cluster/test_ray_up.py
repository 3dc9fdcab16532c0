"""One cluster's life, through the real commands. The tests are its steps, and run in order."""

import csv
import json
import time

import pytest

from raysearch.corpus.synthetic import write_synthetic_corpus
from raysearch.search.journal import read_trials

pytestmark = pytest.mark.cluster

NODES = ("head", "worker1", "worker2")
TRIALS = 9
SWEEP = ("sweep", "/tmp/corpus/manifest.csv", "--space", "/tmp/held.yaml", "--robustness-grid", "/tmp/grid.yaml")
MOODS = (*SWEEP, "--name", "moods", "--trials", str(TRIALS))

# Only the laptop has this family. A node's second trial waits while /tmp/hold exists, so that the test can be
# sure of what is running where.
FAMILY = """
import time
from pathlib import Path

from raysearch.families.registry import find_family


class Held(type(find_family("functionals"))):
    def fit(self, *arguments):
        while Path("/tmp/fitted").exists() and Path("/tmp/hold").exists():
            Path("/tmp/holding").touch()
            time.sleep(0.2)
        yield from super().fit(*arguments)
        Path("/tmp/fitted").touch()


FAMILY = Held()
"""
SPACE = """
family: held_family:FAMILY
back_end: {kind: rbf_ridge, gamma: {min: 0.05, max: 1.0}}
"""
LIST_RUNS = """
import sys
from mlflow import MlflowClient
client = MlflowClient(sys.argv[1])
runs = client.search_runs([client.get_experiment_by_name("moods").experiment_id])
assert all(run.info.status == "FINISHED" for run in runs), [run.info.status for run in runs]
print(*sorted(run.info.run_name for run in runs), sep="\\n")
"""


@pytest.fixture(scope="module")
def there(rack):
    """Runs a raysearch command against the cluster."""
    laptop = rack.disk("laptop")
    write_synthetic_corpus(laptop / "corpus")
    (laptop / "held_family.py").write_text(FAMILY)
    (laptop / "held.yaml").write_text(SPACE)
    (laptop / "grid.yaml").write_text("noise: [10]")
    for node in NODES:
        (rack.disk(node) / "hold").touch()
    rack.run("ray", "up", "--yes", rack.cluster_file)
    return lambda *command, **options: rack.run("raysearch", *command, "--cluster", rack.cluster_file, **options)


@pytest.fixture(scope="module")
def seen():
    """What one step leaves for a later one to compare with."""
    return {}


def wait_for(condition, there, name="moods", within_s=240):
    """Fails early, with the log, if the sweep fails."""
    deadline = time.monotonic() + within_s
    while time.monotonic() < deadline:
        for _ in range(20):
            if condition():
                return
            time.sleep(0.5)
        if json.loads(there("status", name, "--json"))["state"] == "failed":
            break
    pytest.fail(there("logs", name))


def state_on_disk(rack, name):
    path = rack.disk("head") / f"home/raysearch-runs/sweeps/{name}/status.json"
    return json.loads(path.read_text())["state"] if path.exists() else None


def test_a_detached_sweep_runs_trials_on_both_workers(rack, there):
    there(*MOODS, "--detach")
    wait_for(lambda: all((rack.disk(node) / "holding").exists() for node in NODES), there)
    status = json.loads(there("status", "moods", "--json"))
    assert (status["state"], status["stage"]) == ("running", "search")
    assert "already running" in there(*MOODS, "--detach", succeeds=False)


def test_only_ssh_and_a_token_lead_in(rack, there):
    for port in (8265, 5000):
        assert "refused" in rack.run("bash", "-c", f"exec 3<>/dev/tcp/head/{port}", succeeds=False)
    wrong = ("env", "RAY_AUTH_TOKEN=wrong", "raysearch", "logs", "moods", "--cluster", rack.cluster_file)
    assert "token" in rack.run(*wrong, succeeds=False)


def test_a_second_sweep_shares_the_cluster_by_address_and_can_be_stopped(rack, there):
    key = "/tmp/home/.ssh/raysearch"
    forward = rack.start("ssh", "-i", key, "-L", "8265:127.0.0.1:8265", "192.0.2.10", "echo open; sleep 600")
    assert forward.stdout.readline() == "open\n"
    address = ("--address", "http://127.0.0.1:8265")
    rack.run("raysearch", *SWEEP, "--name", "second", "--detach", *address)
    wait_for(lambda: state_on_disk(rack, "second") == "running", there, "second")
    rack.run("raysearch", "stop", "second", *address)
    assert state_on_disk(rack, "second") == "interrupted"
    assert state_on_disk(rack, "moods") == "running"


def test_the_sweep_survives_a_worker_that_dies_in_a_trial(rack, there):
    rack.pull_the_plug("worker2")
    for node in NODES:
        (rack.disk(node) / "hold").unlink()
    wait_for(lambda: state_on_disk(rack, "moods") == "finished", there)
    assert json.loads(there("best", "moods", "--json"))["spaces"]["held"]["trials"] == TRIALS


def test_mlflow_is_read_through_the_tunnel(rack, there, seen):
    ui = rack.start("raysearch", "ui", "--cluster", rack.cluster_file, "--port", "5055")
    assert "http://127.0.0.1:5055" in ui.stdout.readline()
    seen["runs"] = rack.run("python", "-c", LIST_RUNS, "http://127.0.0.1:5055").splitlines()
    assert len(set(seen["runs"])) == len(seen["runs"]) > TRIALS


def test_pull_brings_every_trial_home_and_an_attached_repeat_adds_none(rack, there):
    there("pull", "moods")
    trials = read_trials(rack.disk("laptop") / "runs/sweeps/moods")
    assert sorted(trial.number for trial in trials) == list(range(TRIALS))
    assert [trial.error for trial in trials if trial.score is None] == []
    assert {trial.node for trial in trials} == set(NODES)
    there(*MOODS)
    assert read_trials(rack.disk("laptop") / "runs/sweeps/moods") == trials


def test_the_token_reached_no_log_or_result(rack, there):
    token = (rack.disk("laptop") / "home/.ray/auth_token").read_bytes().strip()
    head = rack.disk("head")
    files = [*head.glob("ray/session_2*/logs/**/*"), *head.glob("home/raysearch-runs/**/*")]
    assert [path for path in files if path.is_file() and token in path.read_bytes()] == []


def test_the_results_outlive_the_cluster(rack, there, seen):
    rack.run("ray", "down", "--yes", rack.cluster_file)
    assert "Is the cluster up?" in there("status", "moods", succeeds=False)
    assert rack.run("python", "-c", LIST_RUNS, "sqlite:////tmp/runs/mlflow.db").splitlines() == seen["runs"]
    with (rack.disk("laptop") / "corpus/manifest.csv").open() as file:
        labels = {f"/tmp/corpus/{row['path']}": row["label"] for row in csv.DictReader(file)}
    predicted = rack.run("env", "PYTHONPATH=/tmp", "raysearch", "predict", "moods", *labels)
    right = [row["prediction"] == labels[row["path"]] for row in csv.DictReader(predicted.splitlines())]
    assert len(right) == len(labels)
    assert sum(right) > len(right) / 2
    assert "mlflow" not in rack.run("ps", "-eo", "args")
