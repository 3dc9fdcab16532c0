import socket

from raysearch.tracking import connection
from raysearch.tracking.mirror import Mirror
from raysearch.tracking.tracker import Tracker


def hand_over(tracker, made):
    for trial in made.trials:
        tracker.trial(trial)
    tracker.results(made.results)


def statuses(workdir, name):
    client = connection.connect(workdir)
    return [run.info.status for run in client.search_runs([client.get_experiment_by_name(name).experiment_id])]


def test_two_sweeps_start_one_store_together_and_quietly(tmp_path, made_up, capfd):
    workdir = tmp_path / "my runs é"
    first, second = (made_up(workdir / name, name=name, uid=name) for name in ("first", "second"))
    first.trials[0].curves["dev_loss"] = [(1, float("nan"))]
    with Tracker(workdir, first.sweep, first.folder) as one, Tracker(workdir, second.sweep, second.folder) as other:
        hand_over(one, first)
        hand_over(other, second)
    assert one.close() is other.close() is None
    assert statuses(workdir, "first") == statuses(workdir, "second") == ["FINISHED"] * 10
    assert capfd.readouterr() == ("", "")


def test_mlflow_catches_up_when_its_server_comes_back(workdir, made_up, start_ui, monkeypatch):
    made = made_up(workdir / "emotions")
    Mirror(connection.connect(workdir), workdir, made.sweep, made.folder).trial(made.trials[0])
    with socket.create_server(("127.0.0.1", 0)) as broken, monkeypatch.context() as patch:
        port = broken.getsockname()[1]
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        tracker = Tracker(workdir, made.sweep, made.folder)
        hand_over(tracker, made)
        broken.settimeout(120)
        broken.accept()[0].close()
    with tracker:
        start_ui(workdir, port)
    assert tracker.close() is None
    assert statuses(workdir, "emotions") == ["FINISHED"] * 10


def test_a_server_that_stays_down_is_named_without_its_password(tmp_path, made_up, free_port, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ada:hunter%402@127.0.0.1:{free_port}")
    made = made_up(tmp_path)
    with Tracker(tmp_path, made.sweep, made.folder) as tracker:
        hand_over(tracker, made)
    assert f"MLflow at http://127.0.0.1:{free_port} is not up to date: API request" in tracker.close()
    assert "hunter" not in tracker.close()


def test_closing_gives_up_at_its_time_limit(tmp_path, made_up):
    made = made_up(tmp_path)
    assert "did not finish in time" in Tracker(tmp_path, made.sweep, made.folder).close(0)
