"""How much hardware the connected Ray has, and how much its autoscaler may add."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from raysearch.errors import RaysearchError
from raysearch.families.base import Hardware

# `ray up` leaves the cluster file here on the head, with each instance type's resources filled in.
_LAUNCH_CONFIG = Path("~/ray_bootstrap_config.yaml")
_LONGEST_JOIN_S = 90


def present_hardware() -> Hardware:
    import ray

    resources = ray.cluster_resources()
    return Hardware(cpus=max(int(resources.get("CPU", 0)), 1), gpus=int(resources.get("GPU", 0)))


def eventual_hardware() -> Hardware:
    """The cluster at its largest. A sweep that asks for that much is what makes the autoscaler add workers."""
    path = _LAUNCH_CONFIG.expanduser()
    config = yaml.safe_load(path.read_bytes()) if path.exists() else None
    declared = Hardware(0)
    if config and "available_node_types" in config:
        declared = declared_hardware(config)
        _await_undeclared_workers(config)
    present = present_hardware()
    return Hardware(
        cpus=max(present.cpus, declared.cpus, _count("RAYSEARCH_MAX_CPUS")),
        gpus=max(present.gpus, declared.gpus, _count("RAYSEARCH_MAX_GPUS")),
    )


def declared_hardware(config: Mapping[str, Any]) -> Hardware:
    """The most CPUs, and the most GPUs, that a cluster file allows."""
    node_types, worker_limit = config["available_node_types"], config["max_workers"]

    def most(resource: str) -> int:
        def amount(node_type: Mapping[str, Any]) -> int:
            return int(node_type.get("resources", {}).get(resource, 0))

        total, room = amount(node_types[config["head_node_type"]]), worker_limit
        for name, node_type in sorted(node_types.items(), key=lambda item: -amount(item[1])):
            workers = min(room, node_type.get("max_workers", 0 if name == config["head_node_type"] else room))
            total, room = total + workers * amount(node_type), room - workers
        return total

    return Hardware(cpus=most("CPU"), gpus=most("GPU"))


def _await_undeclared_workers(config: Mapping[str, Any]) -> None:
    """One's own machines tell what they have only on joining, which is after `ray up` has returned."""
    import ray

    node_types = config["available_node_types"].values()
    expected = sum(kind.get("min_workers", 0) for kind in node_types if not kind.get("resources"))
    deadline = time.monotonic() + _LONGEST_JOIN_S
    if len(ray.nodes()) <= expected:
        print(f"Waiting up to {_LONGEST_JOIN_S} s for {expected} workers to join the cluster.", flush=True)
    while len(ray.nodes()) <= expected and time.monotonic() < deadline:
        time.sleep(0.5)


def _count(variable: str) -> int:
    """KubeRay keeps its limits in Kubernetes, so there the head's environment must state them."""
    value = os.environ.get(variable, "0")
    if not value.isdecimal():
        raise RaysearchError(f"{variable} must be a whole number, not '{value}'.")
    return int(value)
