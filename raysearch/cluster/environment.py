"""What must be in the environment before Ray is imported. This module imports nothing heavy."""

import os
import sys

from raysearch.errors import RaysearchError

# Ray and MLflow read these once, at import. A value that the user has set is kept.
_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Under `uv run`, Ray would upload the working directory, corpus and all.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DISABLE_DOCKER_CPU_WARNING": "1",
    # Ray Data would ask for one more node of every kind, those with GPUs too. A sweep asks for what it needs.
    "RAY_DATA_CLUSTER_SCALING_UP_UTIL_THRESHOLD": "inf",
    # A trial that was given no GPU must not see one.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",
}


def prepare_environment() -> None:
    if sys.platform == "win32":
        raise RaysearchError("raysearch does not run on Windows itself. Install it inside WSL: see `wsl --install`.")
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
