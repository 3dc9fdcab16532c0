"""Gunicorn's settings for the `mlflow server` behind `raysearch ui`. Gunicorn reads this module by name."""

import os
import signal
import threading
from typing import Any

LANDING_VARIABLE = "RAYSEARCH_LANDING"

# MLflow keeps these in the browser. Left alone, it opens a chat panel and turns to its view for language models.
_FIRST_VISIT = """<head><script>
localStorage["mlflow.workflowType_v1"] = '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
if (!location.hash) history.replaceState(null, "", "%s");
</script>"""

threads = 8
graceful_timeout = 1
control_socket_disable = True


def when_ready(server: Any) -> None:
    """Standard input is a pipe from `raysearch ui`, so it closes however that command ends."""

    def stop_with_the_command() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_the_command, daemon=True).start()


def post_worker_init(worker: Any) -> None:
    from flask import Response, request

    def open_on_the_runs(page: Response) -> Response:
        if request.path == "/":
            page.direct_passthrough = False
            script = _FIRST_VISIT % os.environ[LANDING_VARIABLE]
            page.set_data(page.get_data(as_text=True).replace("<head>", script, 1))
            page.headers["Cache-Control"] = "no-store"
        return page

    worker.wsgi.after_request(open_on_the_runs)
