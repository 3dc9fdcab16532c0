"""MLflow's web interface on loopback, opened on a sweep's runs."""

import errno
import logging
import os
import socket
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from raysearch.errors import RaysearchError, suggest
from raysearch.tracking import connection

_HOST = "127.0.0.1"
# MLflow keeps these in the browser. Left alone, it opens a chat panel and turns to its view for language models.
_FIRST_VISIT = """<head><script>
localStorage["mlflow.workflowType_v1"] = '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
if (!location.hash) history.replaceState(null, "", "%s");
</script>"""


def runs_url(server: str, experiment_id: str) -> str:
    """The table of an experiment's runs, as a leaderboard."""
    query = f"workflowType=machine_learning&viewStateShareKey={connection.LEADERBOARD_VIEW}"
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"


def serve_ui(workdir: Path, port: int, sweep_name: str | None = None, on_ready: Callable[[str], Any] = print) -> None:
    """Serves until Ctrl-C; port 0 takes any free one. If the store is a server already, only gives its URL."""
    uri = connection.tracking_uri(workdir)
    if uri.startswith(("http:", "https:")):
        on_ready(runs_url(connection.redact(uri), _find_experiment(workdir, sweep_name)))
        return
    with _listen(port) as listener:
        # What `mlflow server` tells its workers. It also switches on their Host and cross-origin checks.
        os.environ["_MLFLOW_SERVER_FILE_STORE"] = uri
        os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = connection.artifact_root(workdir) or ""
        os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
        experiment_id = _find_experiment(workdir, sweep_name)
        from werkzeug.serving import make_server

        warnings.filterwarnings("ignore", module="mlflow")
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        port = listener.getsockname()[1]
        server = make_server(_HOST, port, _application(experiment_id), threaded=True, fd=listener.fileno())
        on_ready(runs_url(f"http://{_HOST}:{port}", experiment_id))
        server.serve_forever()


def landing_url(server: str, sweep_name: str | None) -> str:
    """Where to open a server that runs elsewhere: on the sweep's runs, or its front page while it has none."""
    with mock.patch.dict(os.environ, MLFLOW_TRACKING_URI=server):
        try:
            return runs_url(server, _find_experiment(Path(), sweep_name))
        except RaysearchError:
            if sweep_name:
                raise
            return server


def _application(experiment_id: str) -> Any:
    """MLflow's tracking app alone: `mlflow server` adds processes, a gateway and an assistant that runs commands."""
    from mlflow.server import app
    from werkzeug import Request, Response

    @Request.application
    def application(request: Request) -> Any:
        if request.path != "/":
            return app
        page = Response.from_app(app, request.environ, buffered=True)
        page.set_data(page.get_data(as_text=True).replace("<head>", _FIRST_VISIT % runs_url("", experiment_id), 1))
        page.headers["Cache-Control"] = "no-store"
        return page

    return application


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        cause = "is already in use" if getattr(error, "errno", None) == errno.EADDRINUSE else f"is not usable ({error})"
        raise RaysearchError(f"Port {port} {cause}. Choose another with --port.") from None


def _find_experiment(workdir: Path, sweep_name: str | None) -> str:
    where = connection.redact(connection.outside_uri() or str(workdir))
    sweeps = []
    if connection.outside_uri() or connection.database(workdir).exists():
        try:
            sweeps = connection.connect(workdir).search_experiments(
                filter_string=f"tags.`{connection.OPENED_TAG}` != ''"
            )
        except Exception as error:  # Each kind of store fails with its own driver's errors.
            raise RaysearchError(f"Cannot read the MLflow store at {where}: {connection.redact(str(error))}") from None
    if not sweeps:
        raise RaysearchError(f"There are no runs in {where} yet. Start with `raysearch sweep` or `raysearch demo`.")
    named = [each for each in sweeps if sweep_name in (None, each.name, each.tags[connection.SWEEP_TAG])]
    if not named:
        raise RaysearchError(
            f"No sweep '{sweep_name}' in {where}. {suggest(sweep_name or '', (e.name for e in sweeps))}"
        )
    return max(named, key=lambda each: int(each.tags[connection.OPENED_TAG])).experiment_id
