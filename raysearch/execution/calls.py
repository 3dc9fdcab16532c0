"""Runs predictions as Ray tasks, most valuable first, until a deadline."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError

from raysearch.errors import RaysearchError
from raysearch.families.base import Resources

_GRACE_S = 3.0


@dataclass(frozen=True)
class Call:
    key: Any
    purpose: str
    """Completes "... failed", for a note or an error."""
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    resources: Resources = field(default_factory=Resources)
    seconds: float = 0.0
    """A guess at how long it takes."""

    def submit(self) -> ray.ObjectRef:
        options = {"num_cpus": self.resources.cpus, "num_gpus": self.resources.gpus}
        return _remote_call.options(**options).remote(self.function, *self.arguments)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


# Ray would otherwise start a new process for each task that holds a GPU.
_remote_call = ray.remote(max_calls=0)(_call)


@dataclass(frozen=True)
class Pool:
    slots: int
    tick: Callable[[], None]
    notes: list[str]

    def run_all(self, calls: Iterable[Call]) -> Iterator[tuple[Any, Any]]:
        """Each call's key and result, as they end. A failure is an error."""
        return self._run(([call] for call in calls), math.inf, is_optional=False)

    def run_until(self, batches: Iterable[Sequence[Call]], deadline: float) -> Iterator[tuple[Any, Any]]:
        """Likewise, but a batch that would not end in time is skipped whole, and a failure is only noted."""
        return self._run(batches, deadline, is_optional=True)

    def _run(self, batches: Iterable[Sequence[Call]], deadline: float, is_optional: bool) -> Iterator[tuple[Any, Any]]:
        pending = iter(batches)
        admitted: deque[Call] = deque()
        running: dict[ray.ObjectRef, Call] = {}
        while time.time() < deadline + _GRACE_S:
            while len(running) < self.slots:
                if admitted:
                    call = admitted.popleft()
                    running[call.submit()] = call
                elif time.time() >= deadline or (batch := next(pending, None)) is None:
                    break
                elif time.time() + self._seconds(batch, running.values()) <= deadline:
                    admitted += batch
            if not running:
                return
            for ready in ray.wait(list(running), timeout=0.25)[0]:
                call = running.pop(ready)
                try:
                    result = ray.get(ready)
                except RayError as error:
                    message = f"{call.purpose} failed: {_cause(error)}"
                    if not is_optional:
                        raise RaysearchError(message) from error
                    self.notes.append(message)
                else:
                    yield call.key, result
            self.tick()
        for late in running:
            ray.cancel(late)

    def _seconds(self, batch: Sequence[Call], running: Iterable[Call]) -> float:
        work_s = sum(call.seconds for call in batch) + sum(call.seconds for call in running) / 2
        return max([work_s / self.slots, *(call.seconds for call in batch)])


def _cause(error: RayError) -> str:
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {str(cause).strip()[:500]}"
