"""Where MLflow keeps its runs, and how to reach it quietly."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlflow import MlflowClient

SWEEP_TAG = "raysearch.sweep"
UID_TAG = "raysearch.uid"
OPENED_TAG = "raysearch.opened_at"
WRITER_LOCK = ".mlflow.lock"
"""In a sweep's folder."""
LEADERBOARD_VIEW = "leaderboard"
VIEW_TAG = f"mlflow.sharedViewState.{LEADERBOARD_VIEW}"


def quiet_settings() -> dict[str, str]:
    """Environment variables that must be set before MLflow is imported. The user's own timeout stands."""
    return {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_LOGGING_LEVEL": "CRITICAL",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
        "MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING": "false",
        "MLFLOW_UV_AUTO_DETECT": "false",
        # Repeating a request that timed out could create its run twice. The writer looks first, then repeats.
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": os.environ.get("MLFLOW_HTTP_REQUEST_TIMEOUT", "10"),
    }


def outside_uri() -> str | None:
    """The store that the user chose instead of the working directory's own."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def database(workdir: Path) -> Path:
    return workdir.resolve() / "mlflow.db"


def tracking_uri(workdir: Path) -> str:
    return outside_uri() or _sqlite_uri(database(workdir))


def artifact_root(workdir: Path) -> str | None:
    """None where a server decides."""
    if tracking_uri(workdir).startswith(("http:", "https:", "databricks")):
        return None
    return (workdir.resolve() / "mlflow-artifacts").as_uri()


def connect(workdir: Path) -> "MlflowClient":
    os.environ.update(quiet_settings())
    from filelock import FileLock
    from mlflow import MlflowClient

    path = database(workdir)
    if not outside_uri() and not path.exists():
        # MLflow cannot finish a half-migrated database, so it is built aside and appears whole.
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(".mlflow.lock")):
            if not path.exists():
                for stale in path.parent.glob(".mlflow-draft-*"):
                    stale.unlink()
                draft = path.with_name(f".mlflow-draft-{os.urandom(4).hex()}")
                MlflowClient(_sqlite_uri(draft))
                draft.replace(path)
    uri = tracking_uri(workdir)
    return MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")
