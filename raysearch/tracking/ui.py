"""MLflow's web interface on loopback, opened on a sweep's runs."""

import errno
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from raysearch import overrides
from raysearch.errors import RaysearchError, last_line, suggest
from raysearch.redaction import redact
from raysearch.tracking import connection, server_hooks

_USUAL_PORT = 5000
_HOST = "127.0.0.1"
_MOST_VIEWS = 200
"""They travel in an environment variable."""


def runs_url(server: str, experiment_id: str) -> str:
    """The table of an experiment's runs, as a leaderboard."""
    query = f"workflowType=machine_learning&viewStateShareKey={connection.LEADERBOARD_VIEW}"
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"


def serve_ui(workdir: Path, port: int, sweep_name: str | None = None, on_ready: Callable[[str], Any] = print) -> None:
    """Serves until Ctrl-C; port 0 takes any free one. If the store is a server already, only gives its URL."""
    uri = connection.tracking_uri(workdir)
    if uri.startswith(("http:", "https:")):
        on_ready(runs_url(redact(uri), _find_experiment(workdir, sweep_name)))
        return
    port, sweeps = free_port(port), _sweeps(workdir)
    experiment_id = _latest(sweeps, sweep_name, workdir)
    views = {each.experiment_id: each.tags.get(connection.VIEW_TAG) for each in sweeps[:_MOST_VIEWS]}
    landing = {"url": runs_url("", experiment_id), "views": {key: view for key, view in views.items() if view}}
    # Under Gunicorn the server is MLflow's tracking app alone, without the assistant that runs commands.
    options = ["--host", _HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--gunicorn-opts", f"--config python:{server_hooks.__name__}"]
    settings = connection.quiet_settings() | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # Not an argument, which other users could read.
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": connection.artifact_root(workdir) or "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        server_hooks.LANDING_VARIABLE: json.dumps(landing),
    }
    line = [sys.executable, "-P", "-m", "mlflow", "server", *options]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(line, env=os.environ | settings, stdin=subprocess.PIPE, stdout=log, stderr=log) as server,
    ):
        while server.poll() is None and not _answers(port):
            time.sleep(0.1)
        if server.poll() is None:
            on_ready(runs_url(f"http://{_HOST}:{port}", experiment_id))
        server.wait()
        log.seek(0)
        raise RaysearchError(f"MLflow's server stopped. {last_line(redact(log.read()))}")


def landing_url(server: str, sweep_name: str | None) -> str:
    """Where to open a server that runs elsewhere: on the sweep's runs, or its front page while it has none."""
    with overrides.environment({"MLFLOW_TRACKING_URI": server}):
        try:
            return runs_url(server, _find_experiment(Path(), sweep_name))
        except RaysearchError:
            if sweep_name:
                raise
            return server


def usual_port() -> int:
    """MLflow's own, or 0 for any. On a Mac, AirPlay answers there, though the port can still be bound."""
    with suppress(OSError), socket.create_connection((_HOST, _USUAL_PORT), timeout=1):
        return 0
    return _USUAL_PORT


def free_port(port: int) -> int:
    """That very port of the loopback address, or any for 0."""
    try:
        with socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        cause = "is already in use" if getattr(error, "errno", None) == errno.EADDRINUSE else f"is not usable ({error})"
        raise RaysearchError(f"Port {port} {cause}. Choose another with --port.") from None


def _answers(port: int) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection(_HOST, port)) as browser:
        browser.request("GET", "/health")
        return browser.getresponse().status == http.HTTPStatus.OK
    return False


def _find_experiment(workdir: Path, sweep_name: str | None) -> str:
    return _latest(_sweeps(workdir), sweep_name, workdir)


def _where(workdir: Path) -> str:
    return redact(connection.outside_uri() or str(workdir))


def _sweeps(workdir: Path) -> list[Any]:
    """Their experiments, the one that was last opened first."""
    where = _where(workdir)
    sweeps = []
    if connection.outside_uri() or connection.database(workdir).exists():
        try:
            sweeps = connection.connect(workdir).search_experiments(
                filter_string=f"tags.`{connection.OPENED_TAG}` != ''"
            )
        except Exception as error:  # Each kind of store fails with its own driver's errors.
            raise RaysearchError(f"Cannot read the MLflow store at {where}: {redact(str(error))}") from None
    if not sweeps:
        raise RaysearchError(f"There are no runs in {where} yet. Start with `raysearch sweep` or `raysearch demo`.")
    return sorted(sweeps, key=lambda each: -int(each.tags[connection.OPENED_TAG]))


def _latest(sweeps: list[Any], sweep_name: str | None, workdir: Path) -> str:
    named = [each for each in sweeps if sweep_name in (None, each.name, each.tags[connection.SWEEP_TAG])]
    if not named:
        raise RaysearchError(
            f"No sweep '{sweep_name}' in {_where(workdir)}. {suggest(sweep_name or '', (e.name for e in sweeps))}"
        )
    return str(named[0].experiment_id)
