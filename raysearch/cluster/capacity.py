"""How much hardware the connected Ray has, and how much its autoscaler may add."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml

from raysearch.errors import RaysearchError
from raysearch.families.base import Hardware

# `ray up` leaves the cluster file here on the head, with each instance type's resources filled in.
_LAUNCH_CONFIG = Path("~/ray_bootstrap_config.yaml")
_LONGEST_JOIN_S = 90


class Nodes(NamedTuple):
    """What is up now."""

    cpus: int
    gpus: int
    cpus_without_gpus: int

    @classmethod
    def now(cls) -> Self:
        import ray

        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cpus, gpus = (int(sum(node.get(kind, 0) for node in alive)) for kind in ("CPU", "GPU"))
        return cls(cpus, gpus, int(sum(node.get("CPU", 0) for node in alive if not node.get("GPU"))))


def present_hardware() -> Hardware:
    nodes = Nodes.now()
    return Hardware(max(nodes.cpus, 1), nodes.gpus)


def launch_config() -> dict[str, Any] | None:
    path = _LAUNCH_CONFIG.expanduser()
    config = yaml.safe_load(path.read_bytes()) if path.exists() else None
    return config if config and "available_node_types" in config else None


def eventual_hardware() -> Hardware:
    """The cluster at its largest, without the CPUs of GPU nodes: asking for those would rent the GPUs too."""
    declared = Hardware(0)
    if config := launch_config():
        declared = declared_hardware(config)
        _await_undeclared_workers(config)
    present = Nodes.now()
    return Hardware(
        cpus=max(present.cpus_without_gpus, declared.cpus, _count("RAYSEARCH_MAX_CPUS")),
        gpus=max(present.gpus, declared.gpus, _count("RAYSEARCH_MAX_GPUS")),
    )


def declared_hardware(config: Mapping[str, Any]) -> Hardware:
    """The most CPUs on nodes without a GPU, and the most GPUs, that a cluster file allows."""
    node_types, worker_limit = config["available_node_types"], config["max_workers"]

    def most(resource: str) -> int:
        def amount(node_type: Mapping[str, Any]) -> int:
            resources = node_type.get("resources", {})
            return 0 if resource == "CPU" and resources.get("GPU") else int(resources.get(resource, 0))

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
