"""Asks Ray's autoscaler for nodes, and reads why it has not brought them."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray.util.placement_group import placement_group, placement_group_table, remove_placement_group

from raysearch.errors import last_line
from raysearch.redaction import redact

_REST_S = 10.0


class Request:
    """A placement group that is never used. While it cannot be placed, the autoscaler adds nodes for it.

    Unlike Ray's `request_resources`, it adds to other sweeps' requests, and it ends with a driver that is killed.
    """

    def __init__(self) -> None:
        self._bundles: Sequence[Mapping[str, float]] = []
        self._group: Any = None
        self._rests_until = 0.0

    def keep_at(self, bundles: Sequence[Mapping[str, float]]) -> None:
        """Call it every second or so."""
        is_placed = self._group is not None and placement_group_table(self._group)["state"] == "CREATED"
        if is_placed:  # The nodes at hand had room, which it must not hold.
            self._rests_until = time.time() + _REST_S
        if self._group is not None and (is_placed or bundles != self._bundles):
            remove_placement_group(self._group)
            self._group = None
        if bundles and self._group is None and time.time() >= self._rests_until:
            self._bundles, self._group = bundles, placement_group([dict(bundle) for bundle in bundles])


def last_failure() -> str | None:
    """As `ray status` would give it."""
    from ray.autoscaler._private.commands import debug_status
    from ray.experimental.internal_kv import _internal_kv_get

    with suppress(Exception):  # A cluster may have no autoscaler, or one whose report this Ray cannot read.
        status, error = (_internal_kv_get(f"__autoscaling_{key}") for key in ("status", "error"))
        report = debug_status(status, None, verbose=True, address=ray.get_runtime_context().gcs_address)
        listed = re.search(r"Recent failures:\n (?!\(no failures)(.+)", report)
        failure = listed[1] if listed else error and last_line(error.decode())
        return redact(failure[:500]) if failure else None
    return None
