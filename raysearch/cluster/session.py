"""Start a private Ray on this machine, or join the cluster that this process runs on."""

import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from raysearch import overrides
from raysearch.cluster.capacity import eventual_hardware, present_hardware
from raysearch.cluster.environment import prepare_environment
from raysearch.cluster.fork_server import forked_workers
from raysearch.errors import RaysearchError
from raysearch.families.base import Hardware

prepare_environment()

# A Unix socket's path may have 103 bytes on macOS, and Ray adds up to 64 to the name of its folder.
_LONGEST_TEMP_ROOT = 20
_SYSTEM_CONFIG = {
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "enable_worker_prestart": False,  # They would lack the runtime environment, and the driver would wait for them.
}


class _Process:
    has_embedded_ray = False


def is_embedded() -> bool:
    """Whether this process started its own Ray. Any other may gain nodes at any moment."""
    return _Process.has_embedded_ray


@contextmanager
def connect(address: str | None = None, code: Sequence[Path] = ()) -> Iterator[Hardware]:
    """Ray for the length of the block: embedded if `address` is None, else that cluster ("auto" inside a job).

    `code` lists modules and packages that workers must be able to import. A Ray that this process has already
    initialised is used as it is, and left running.
    """
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_embedded(code) if address is None else _joined(address, code))
        yield present_hardware() if address is None else eventual_hardware()


def local_hardware() -> Hardware:
    """What embedded Ray would have, without starting it."""
    from ray._private.accelerators import NvidiaGPUAcceleratorManager as Nvidia
    from ray._private.utils import get_num_cpus

    # Ray follows a container's CPU quota, but not the set of cores that `taskset` or Slurm allows.
    cpus = int(get_num_cpus(override_docker_cpu_warning=True))
    if hasattr(os, "sched_getaffinity"):
        cpus = min(cpus, len(os.sched_getaffinity(0)))
    gpus = Nvidia.get_current_node_num_accelerators()
    visible = Nvidia.get_current_process_visible_accelerator_ids()
    if visible is not None:
        gpus = min(gpus, sum(device != "-1" for device in visible))
    return Hardware(cpus=max(cpus, 1), gpus=gpus)


def may_fork(hardware: Hardware) -> bool:
    """It is not safe on macOS, and untried with CUDA."""
    return sys.platform == "linux" and not hardware.gpus


@contextmanager
def _embedded(code: Sequence[Path]) -> Iterator[None]:
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node

    def start_nothing(node: Any, **_: Any) -> None:
        node._webui_url = ""

    hardware = local_hardware()
    import_paths = [str(path.resolve().parent) for path in code] + os.environ.get("PYTHONPATH", "").split(os.pathsep)
    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name: listen on loopback alone, on any system.
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Without one, Ray would write its own to ~/.ray.
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(filter(None, import_paths))),
    }
    tokens = ray._raylet.AuthenticationTokenLoader.instance()
    with ExitStack() as stack:
        folder = stack.enter_context(_temp_folder())
        stack.enter_context(overrides.environment(environment))
        os.environ.pop("RAY_ADDRESS", None)
        stack.enter_context(overrides.attribute(ray_constants, "ENABLE_RAY_CLUSTER", False))
        runtime_env = stack.enter_context(forked_workers(folder)) if may_fork(hardware) else None
        tokens.reset_cache()
        stack.callback(tokens.reset_cache)
        stack.callback(ray.shutdown)
        stack.enter_context(overrides.attribute(_Process, "has_embedded_ray", True))
        # Even with the dashboard and usage statistics off, Ray starts an API server that asks three clouds'
        # metadata addresses where it is, and has no switch for it. One machine does not need that server.
        with overrides.attribute(Node, "start_api_server", start_nothing):
            _initialise(
                address="local",
                num_cpus=hardware.cpus,
                num_gpus=hardware.gpus,
                include_dashboard=False,
                runtime_env=runtime_env,
                _temp_dir=folder,
                _system_config=_SYSTEM_CONFIG,
            )
        yield


@contextmanager
def _joined(address: str, code: Sequence[Path]) -> Iterator[None]:
    import ray

    try:
        _initialise(address=address, runtime_env={"py_modules": sorted(set(map(str, code)))} if code else None)
    except ConnectionError as error:
        raise RaysearchError(f"No Ray cluster answers at '{address}'. {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _initialise(**options: Any) -> None:
    """`ray.init`, quietly, and without its taking over SIGTERM."""
    import ray

    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        # Ray installs handlers of its own, of which one prints a stack trace.
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


@contextmanager
def _temp_folder() -> Iterator[str]:
    """A private folder that goes when the block ends. If this process is killed, so does the Ray that uses it."""
    root = tempfile.gettempdir()
    folder = tempfile.mkdtemp(prefix="raysearch-", dir=root if len(root) <= _LONGEST_TEMP_ROOT else "/tmp")
    # `read` fails if the pipe closes with no line: this process was killed.
    script = 'read -r line || "$2" -m raysearch.cluster.janitor "$1"'
    script += '; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }'
    janitor = subprocess.Popen(
        ["sh", "-c", script, "sh", folder, sys.executable],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield folder
    finally:
        janitor.communicate(b"\n")
