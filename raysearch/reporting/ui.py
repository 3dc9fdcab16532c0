"""MLflow's web interface on loopback, opened on a sweep's runs."""

import errno
import http.client
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from raysearch.errors import RaysearchError, suggest
from raysearch.reporting import store

_HOST = "127.0.0.1"
_START_S = 120


def runs_url(server: str, experiment_id: str) -> str:
    """The table of an experiment's runs. MLflow's own front page is its view for language models."""
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def serve_ui(workdir: Path, port: int, sweep_name: str | None = None, on_ready: Callable[[str], Any] = print) -> None:
    """Serves until interrupted; port 0 takes any free one. If the store is a server already, only gives its URL."""
    uri = store.tracking_uri(workdir)
    if uri.startswith(("http:", "https:")):
        on_ready(runs_url(store.redact(uri), _find_experiment(workdir, sweep_name)))
        return
    port = _claim(port)
    experiment_id = _find_experiment(workdir, sweep_name)
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    environment = {
        **os.environ,
        **store.quiet_settings(),
        # Not an argument, since other users can read those.
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": store.artifact_root(workdir) or "",
        "MLFLOW_SERVE_ARTIFACTS": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0)) if in_main_thread else None
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            if _comes_up(server, port):
                on_ready(runs_url(f"http://{_HOST}:{port}", experiment_id))
                if server.wait() == 0:
                    return
            log.seek(0)
            last_lines = log.read().decode(errors="replace").splitlines()[-5:]
            raise RaysearchError(
                "\n".join(["MLflow's server stopped or did not start.", *map(store.redact, last_lines)])
            )
        finally:
            server.terminate()
            server.wait()
            if previous is not None:
                signal.signal(signal.SIGTERM, previous)


def _claim(port: int) -> int:
    try:
        with socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        cause = "is already in use" if getattr(error, "errno", None) == errno.EADDRINUSE else f"is not usable ({error})"
        raise RaysearchError(f"Port {port} {cause}. Choose another with --port.") from None


def _find_experiment(workdir: Path, sweep_name: str | None) -> str:
    where = store.redact(store.outside_uri() or str(workdir))
    sweeps = []
    if store.outside_uri() or store.database(workdir).exists():
        try:
            sweeps = store.connect(workdir).search_experiments(filter_string=f"tags.`{store.OPENED_TAG}` != ''")
        except Exception as error:  # Each kind of store fails with its own driver's errors.
            raise RaysearchError(f"Cannot read the MLflow store at {where}: {store.redact(str(error))}") from None
    if not sweeps:
        raise RaysearchError(f"There are no runs in {where} yet. Start with `raysearch sweep` or `raysearch demo`.")
    named = [each for each in sweeps if sweep_name in (None, each.name, each.tags[store.SWEEP_TAG])]
    if not named:
        raise RaysearchError(
            f"No sweep '{sweep_name}' in {where}. {suggest(sweep_name or '', (e.name for e in sweeps))}"
        )
    return max(named, key=lambda each: int(each.tags[store.OPENED_TAG])).experiment_id


def _comes_up(server: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + _START_S
    while server.poll() is None and time.monotonic() < deadline:
        connection = http.client.HTTPConnection(_HOST, port, timeout=5)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            time.sleep(0.1)
        finally:
            connection.close()
    return False
