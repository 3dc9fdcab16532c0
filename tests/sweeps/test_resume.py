"""Nothing is lost or repeated, however a sweep is stopped. These run the command as users do."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import boto3
import psutil
import pytest
from moto.server import ThreadedMotoServer

from raysearch.search.journal import read_trials
from raysearch.tracking import connection


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)


def status_of(folder):
    return json.loads((folder / "status.json").read_text()) if (folder / "status.json").exists() else {}


@pytest.mark.slow
def test_a_sweep_killed_at_each_stage_resumes_and_extends(
    command, synthetic, toy_space, tmp_path, mlflow_runs, one_condition
):
    (tmp_path / "marks").mkdir()
    space = toy_space(quality={"min": 0.0, "max": 1.0}, sleep_s=0.4, marks=str(tmp_path / "marks"))
    folder, where = tmp_path / "sweeps" / "s", ("--workdir", tmp_path)
    sweep = ("sweep", synthetic, "--space", space, "--name", "s", "--no-augment", *one_condition, *where)
    finished = []

    def stop_at(stage, trials_done, how):
        process = command(*sweep, "--trials", 14, wait=False)
        wait_until(lambda: [status_of(folder).get(key) for key in ("pid", "stage")] == [process.pid, stage], process)
        wait_until(lambda: len(read_trials(folder)) >= trials_done, process)
        children = psutil.Process(process.pid).children(recursive=True)
        how(process)
        _, errors = process.communicate()
        assert "Traceback" not in errors
        _, alive = psutil.wait_procs(children, timeout=60)
        assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
        assert all(trial in read_trials(folder) for trial in finished)
        finished[:] = read_trials(folder)
        return process.returncode

    def refuse_a_second_driver_and_stop(process):
        os.kill(process.pid, signal.SIGSTOP)  # Or the search could end while the second driver starts.
        second = command(*sweep, "--trials", 14)
        assert (second.returncode, "already running" in second.stderr) == (1, True)
        process.terminate()
        os.kill(process.pid, signal.SIGCONT)

    assert stop_at("shards", 0, lambda process: process.kill()) == -9
    assert stop_at("search", 2, refuse_a_second_driver_and_stop) == 130
    assert stop_at("search", len(finished) + 2, lambda process: process.kill()) == -9
    assert "interrupted" in command("status", "s", *where).stdout
    leader = json.loads(command("best", "s", "--json", *where).stdout)["winner"]
    assert (leader["dev"]["uar"] > 0.5, leader["test"]) == (True, {})
    assert len(command("predict", "s", synthetic, *where).stdout.splitlines()) == 121
    assert stop_at("test", 14, lambda process: process.send_signal(signal.SIGINT)) == 130
    assert stop_at("report", 14, lambda process: process.kill()) == -9

    done = command(*sweep, "--trials", 16)
    assert done.returncode == 0, done.stderr
    trials = read_trials(folder)
    assert sorted(trial.number for trial in trials) == list(range(16))
    assert all(trial in trials for trial in finished)
    # Only the trials that were running at the two stops in mid-search began twice.
    assert len(list((tmp_path / "marks").iterdir())) <= 16 + 2 * os.cpu_count()
    runs = mlflow_runs(tmp_path, "s")
    assert len({run.info.run_name for run in runs}) == len(runs) == 16 + 2
    assert {run.info.status for run in runs} == {"FINISHED"}

    toy_space(quality=[0.1, 0.2])
    refused = command(*sweep, "--trials", 20, "--seed", 1)
    assert refused.returncode == 1
    assert "a space and --seed changed" in refused.stderr
    assert read_trials(folder) == trials


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "test-key",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    yield boto3.resource("s3").create_bucket(Bucket="corpora")
    server.stop()


@pytest.mark.slow
def test_a_corpus_on_s3_is_swept_to_storage_on_s3_and_pulled_elsewhere(
    command, bucket, synthetic, toy_space, tmp_path, mlflow_runs, one_condition
):
    for file in filter(lambda path: path.is_file(), synthetic.parent.rglob("*")):
        bucket.upload_file(str(file), f"voices/{file.relative_to(synthetic.parent)}")
    storage = ("--storage", "s3://corpora/runs")
    space = toy_space(quality=[0.1, 0.2])
    done = command(
        "sweep",
        f"s3://corpora/voices/{synthetic.name}",
        "--space",
        space,
        *storage,
        *one_condition,
        "--workdir",
        tmp_path / "a",
    )
    assert done.returncode == 0, done.stderr

    elsewhere = ("--workdir", tmp_path / "b")
    assert command("pull", "voices", *storage, *elsewhere).returncode == 0
    assert len(mlflow_runs(tmp_path / "b", "voices")) == 4
    assert len(command("predict", "voices", synthetic, *elsewhere).stdout.splitlines()) == 121


def test_a_sweep_goes_on_while_mlflow_is_down_and_mlflow_catches_up(
    command, synthetic, toy_space, tmp_path, monkeypatch, mlflow_runs
):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    (tmp_path / "server").mkdir()
    serve = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    serve += ["--backend-store-uri", f"sqlite:///{tmp_path}/server/mlflow.db"]
    serve += ["--default-artifact-root", f"{tmp_path}/server/artifacts", "--gunicorn-opts", "--graceful-timeout 1"]
    server_environment = os.environ | connection.quiet_settings() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    space = toy_space(quality={"min": 0.0, "max": 1.0}, sleep_s=1.0)
    search = ("--space", space, "--trials", 10, "--concurrency", 1, "--search-only")
    sweep = command("sweep", synthetic, *search, "--name", "s", "--workdir", tmp_path, wait=False)
    wait_until(lambda: len(read_trials(tmp_path / "sweeps" / "s")) >= 2, sweep)
    server = subprocess.Popen(serve, env=server_environment, stderr=subprocess.DEVNULL)
    try:
        printed, _ = sweep.communicate()
        if "is not up to date" in printed:  # On a slow machine the search can end before the server is up.
            printed = command("sweep", synthetic, *search, "--name", "s", "--workdir", tmp_path).stdout
        assert (sweep.returncode, "is not up to date" in printed) == (0, False)
        runs = mlflow_runs(tmp_path, "s")
        assert len({run.info.run_name for run in runs}) == len(runs) == 10 + 2
    finally:
        server.terminate()
        server.wait()
