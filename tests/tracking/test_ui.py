import http.client
import os
import shutil
import socket
from urllib.parse import urlsplit

import pytest

from raysearch.errors import RaysearchError
from raysearch.tracking import connection
from raysearch.tracking.mirror import Mirror
from raysearch.tracking.ui import serve_ui

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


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


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_best_configuration_is_three_clicks_from_the_landing_page(workdir, made_up, start_ui):
    from playwright.sync_api import sync_playwright

    # More trials than MLflow lists at once.
    fill(workdir, made_up(workdir / "emotions", trials=51))
    url = start_ui(workdir)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*QUIET, LOOPBACK_ONLY])
        page = browser.new_page()
        page.set_default_timeout(90_000)
        page.goto(url.partition("#")[0])
        page.get_by_role("columnheader", name="test_uar").first.wait_for()
        page.get_by_role("link", name="winner: transformer").click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("best_config.yaml").first.click()
        page.get_by_text("learning_rate").first.wait_for()
        assert "layers: 3" in page.inner_text("body")
        browser.close()
