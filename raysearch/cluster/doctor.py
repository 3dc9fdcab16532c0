"""Runs the checks on one node of each kind. A kind that the cluster has scaled to zero is asked for."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from raysearch.cluster.autoscaler import Request, last_failure
from raysearch.cluster.capacity import launch_config
from raysearch.cluster.checks import Finding, check_node
from raysearch.cluster.session import connect
from raysearch.errors import last_line

_WAIT_S, _CHECKING_S = 40.0, 60.0
Shape = tuple[int, int]
"""CPUs and GPUs."""


def examine(address: str | None, storage: str | None, workdir: Path) -> list[Finding]:
    with connect(address):
        own, config = ray.get_runtime_context().get_node_id(), launch_config() if address else None
        kinds = _worker_kinds(config) if config else {}
        [head] = [node for node in ray.nodes() if node["NodeID"] == own]
        name = "head" if address else "this machine"
        tasks = {name: _submit(name, head, storage, workdir)}
        checked, deadline, request = set[Shape](), time.time() + _WAIT_S, Request()
        while True:
            for node in ray.nodes():
                if node["Alive"] and node["NodeID"] != own and (shape := _shape(node["Resources"])) not in checked:
                    checked.add(shape)
                    name = kinds.get(shape, node["NodeManagerHostname"])
                    tasks[name] = _submit(name, node, storage, None)
            absent = [shape for shape in kinds if shape not in checked]
            is_over = not absent or time.time() > deadline
            # The head's share too, or the request could be placed there.
            request.keep_at(
                [] if is_over else [_bundle(shape) for shape in (*absent, _shape(head["Resources"])) if any(shape)]
            )
            if is_over:
                break
            time.sleep(1)
        ray.wait(list(tasks.values()), num_returns=len(tasks), timeout=_CHECKING_S)
        findings = [finding for name, task in tasks.items() for finding in _findings(name, task)]
        return findings + [_absence(kinds[shape], last_failure()) for shape in absent]


def _shape(resources: Mapping[str, float]) -> Shape:
    return int(resources.get("CPU", 0)), int(resources.get("GPU", 0))


def _bundle(shape: Shape) -> dict[str, float]:
    return {"CPU": shape[0], "GPU": shape[1]}


def _worker_kinds(config: Mapping[str, Any]) -> dict[Shape, str]:
    return {
        _shape(kind["resources"]): name
        for name, kind in config["available_node_types"].items()
        if name != config["head_node_type"] and kind.get("resources") and kind.get("max_workers", 1)
    }


def _submit(name: str, node: Mapping[str, Any], storage: str | None, workdir: Path | None) -> ray.ObjectRef:
    has_gpu = bool(node["Resources"].get("GPU"))
    options = {"num_cpus": 0, "num_gpus": 0.01 * has_gpu, "label_selector": {"ray.io/node-id": node["NodeID"]}}
    return ray.remote(max_calls=1, **options)(check_node).remote(name, has_gpu, storage, workdir)


def _findings(name: str, task: ray.ObjectRef) -> list[Finding]:
    try:
        return [Finding(name, "Ray", "ok", "it ran a task"), *ray.get(task, timeout=0)]
    except TimeoutError:
        return [Finding(name, "Ray", "warning", f"its checks did not end within {_CHECKING_S:.0f} s. Is it busy?")]
    except RayError as error:
        return [Finding(name, "Ray", "failed", last_line(error))]


def _absence(kind: str, failure: str | None) -> Finding:
    if failure and failure.startswith(f"{kind}:"):
        return Finding(kind, "Ray", "failed", f"the autoscaler could not start one: {failure}")
    return Finding(kind, "Ray", "warning", "none is up yet. One has been asked for, so run this again in a few minutes")
