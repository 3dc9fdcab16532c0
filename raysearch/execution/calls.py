"""Runs predictions as Ray tasks, most valuable first, until a deadline."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError

from raysearch.cluster.fleet import Fleet
from raysearch.errors import RaysearchError
from raysearch.families.base import Resources

_GRACE_S = 3.0
_GPU_START_S = 8.0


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
        remote = _in_a_new_process if self.resources.gpus else _in_any_process
        return remote.options(**options).remote(self.function, *self.arguments)


def in_one_process(calls: Sequence[Call]) -> Call:
    """Its key and its result list theirs."""
    steps, seconds = [(call.function, call.arguments) for call in calls], sum(call.seconds for call in calls)
    return Call([call.key for call in calls], calls[0].purpose, _in_turn, (steps,), calls[0].resources, seconds)


def _in_turn(steps: Sequence[tuple[Callable[..., Any], tuple[Any, ...]]]) -> list[Any]:
    return [
        function(*(ray.get(each) if isinstance(each, ray.ObjectRef) else each for each in arguments))
        for function, arguments in steps
    ]


def _call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.time()
    return function(*arguments), time.time() - began


_in_any_process = ray.remote(_call)
# A process keeps its card's memory, and never moves to another card.
_in_a_new_process = ray.remote(max_calls=1)(_call)


@dataclass(frozen=True)
class Pool:
    fleet: Fleet
    notes: list[str]
    most_slots: int | None = None

    @property
    def slots(self) -> int:
        return min(self.fleet.cpus, self.most_slots or sys.maxsize)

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
            self.fleet.want(1, any(call.resources.gpus for call in running.values()))
            while not running or len(running) < min(self.slots, self.fleet.cpus_within_reach(len(running))):
                if admitted:
                    if running and admitted[0].resources.gpus and len(running) >= self.fleet.gpus:
                        break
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
                    result, seconds = ray.get(ready)
                except RayError as error:
                    message = f"{call.purpose} failed: {_cause(error)}"
                    if not is_optional:
                        raise RaysearchError(message) from error
                    self.notes.append(message)
                else:
                    self.fleet.count(call.resources, seconds)
                    yield call.key, result
            self.fleet.tick()
        for late in running:
            ray.cancel(late)

    def _seconds(self, batch: Sequence[Call], running: Iterable[Call]) -> float:
        starts_s = _GPU_START_S * sum(call.resources.gpus for call in batch) / max(self.fleet.gpus, 1)
        work_s = self.slots * starts_s + sum(call.seconds for call in batch) + sum(call.seconds for call in running) / 2
        return max([work_s / self.slots, *(call.seconds for call in batch)])


def _cause(error: RayError) -> str:
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {str(cause).strip()[:500]}"
