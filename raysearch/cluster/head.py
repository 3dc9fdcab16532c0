"""Tasks for the driver's node, the only one that has its files."""

from typing import Any

import ray

TASKS_ON_THE_HEAD = 4
"""At once. Ray sets no limit, since they hold no CPU."""


def on_the_head() -> dict[str, Any]:
    """A task's options. A head often offers no CPU."""
    return {"num_cpus": 0, "label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}
