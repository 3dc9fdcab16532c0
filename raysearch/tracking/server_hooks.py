"""Gunicorn's settings for the `mlflow server` behind `raysearch ui`. Gunicorn reads this module by name."""

import os
import signal
import threading
from typing import Any

LANDING_VARIABLE = "RAYSEARCH_LANDING"
"""JSON: the `url` to open, and the saved `views` by experiment."""

# MLflow keeps these in the browser. Left alone, it opens a chat panel and turns to its view for language models.
# It also forgets a saved view on the way back from a run, so the view becomes the table's own state, once.
_FIRST_VISIT = """<head><script>{
localStorage["mlflow.workflowType_v1"] = '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
const landing = %s;
for (const [id, view] of Object.entries(landing.views)) {
  if (localStorage[`raysearch.view.${id}`] === view) continue;
  localStorage[`raysearch.view.${id}`] = view;
  localStorage[`MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`] = JSON.parse(view).state;
}
if (!location.hash) history.replaceState(null, "", landing.url);
}</script>"""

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
            script = _FIRST_VISIT % os.environ[LANDING_VARIABLE].replace("<", r"\u003c")
            page.set_data(page.get_data(as_text=True).replace("<head>", script, 1))
            page.headers["Cache-Control"] = "no-store"
        return page

    worker.wsgi.after_request(open_on_the_runs)
