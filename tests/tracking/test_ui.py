import http.client
import os
import socket
from urllib.parse import urlsplit

import pytest

from raysearch.errors import RaysearchError
from raysearch.tracking import connection
from raysearch.tracking.mirror import Mirror
from raysearch.tracking.ui import serve_ui


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


def fill(workdir, made):
    mirror = Mirror(connection.connect(workdir), workdir, made.sweep, made.folder)
    for trial in made.trials:
        mirror.trial(trial)
    mirror.results(made.results)


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(RaysearchError, match="already in use"):
        serve_ui(tmp_path, taken.getsockname()[1])


def test_without_runs_it_says_so_and_creates_nothing(tmp_path):
    with pytest.raises(RaysearchError, match="no runs"):
        serve_ui(tmp_path, 0)
    assert not list(tmp_path.iterdir())


def test_a_misspelt_sweep_gets_the_nearest_name(workdir, made_up):
    fill(workdir, made_up(workdir / "emotions", trials=1))
    with pytest.raises(RaysearchError, match="Did you mean 'emotions'"):
        serve_ui(workdir, 0, "emotion")


def test_it_opens_on_the_latest_sweep_and_answers_only_to_local_names(workdir, made_up, start_ui):
    for name in ("older", "newer"):
        fill(workdir, made_up(workdir / name, name=name, uid=name, trials=1))
    url = urlsplit(start_ui(workdir))
    newer = connection.connect(workdir).get_experiment_by_name("newer").experiment_id
    assert url.hostname == "127.0.0.1"
    assert url.fragment.startswith(f"/experiments/{newer}/runs")
    for host, status in ((url.netloc, 200), ("rebound.example", 403)):
        browser = http.client.HTTPConnection(url.netloc)
        browser.request("GET", f"/api/2.0/mlflow/experiments/get?experiment_id={newer}", headers={"Host": host})
        assert browser.getresponse().status == status
        browser.close()


def test_the_best_configuration_is_three_clicks_away_and_the_way_back_keeps_the_leaderboard(
    workdir, made_up, start_ui, browser
):
    # More trials than MLflow lists at once.
    fill(workdir, made_up(workdir / "emotions", trials=51))
    page = browser.new_page()
    page.set_default_timeout(90_000)
    page.goto(start_ui(workdir).partition("#")[0])

    def open_the_winner():
        page.get_by_role("columnheader", name="test_uar").first.wait_for()
        page.get_by_role("link", name="winner: transformer").click()
        page.get_by_text("models:/emotions@winner").or_(page.get_by_text("is one model")).first.wait_for()

    open_the_winner()
    page.go_back()
    open_the_winner()
    page.get_by_test_id("experiment-observatory-link-runs").click()
    open_the_winner()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("best_config.yaml").first.click()
    page.get_by_text("learning_rate").first.wait_for()
    assert "layers: 3" in page.inner_text("body")
