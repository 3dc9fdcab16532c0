"""The driver's side of every fit: whether there is room for it, when to try it again, and when to give it up."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import ray

from raysearch.execution.work import Report, Work, failure_state
from raysearch.families.base import Hardware, Resources

_ATTEMPTS = 3
_GRACE_S = 5.0
_ASK_AGAIN_S = 1.0


@dataclass(frozen=True)
class Assignment:
    work: Work
    on_end: Callable[[Report], None]
    should_stop: Callable[[Report], bool] = lambda report: False
    may_overrun: bool = False
    attempt: int = 1


class Supplier(Protocol):
    def next_assignment(self, accepts: Callable[[Resources], bool], freed: Resources | None) -> Assignment | None:
        """One whose share is likely to be accepted. Ray reuses the worker that was `freed` only for an equal share."""

    def neighbours(self) -> int:
        """How many other sweeps share the cluster."""

    def tick(self) -> None: ...


class Executor:
    def __init__(self, supplier: Supplier, hardware: Hardware, slots: int) -> None:
        self.running: dict[str, Assignment] = {}
        self.supplier, self.slots = supplier, slots
        self._hardware = hardware
        self._waiting: deque[Assignment] = deque()
        self._freed: Resources | None = None
        self._sweeps_sharing = 1 + supplier.neighbours()
        self._ask_at = 0.0

    def has_work(self) -> bool:
        if not self._waiting and (not self.running or time.time() >= self._ask_at):
            assignment = self.supplier.next_assignment(self._has_room, self._freed)
            self._waiting += [assignment] if assignment else []
            self._ask_at = 0.0 if assignment else time.time() + _ASK_AGAIN_S
        return bool(self._waiting)

    @property
    def is_overdue(self) -> bool:
        """Fits stop themselves at their deadline. This is for those that cannot, or that never get a worker."""
        ends = [math.inf if each.may_overrun else each.work.deadline or math.inf for each in self.running.values()]
        return time.time() > max(ends, default=math.inf) + _GRACE_S

    def start(self, key: str) -> Work | None:
        # Reused workers are never handed back, so a sweep that took them all would starve its neighbours.
        fair_slots = min(self.slots, max(self._hardware.cpus // self._sweeps_sharing, 1))
        if (
            len(self.running) >= fair_slots
            or not self.has_work()
            or not self._has_room(self._waiting[0].work.resources)
        ):
            return None
        self.running[key] = self._waiting.popleft()
        return self.running[key].work

    def report(self, key: str, report: Report) -> bool:
        """Whether the fit goes on."""
        if report.state is None:
            if not self.running[key].should_stop(report):
                return True
            report.state = "pruned"
        self._end(key, report)
        return False

    def lose(self, key: str, error: BaseException) -> None:
        """The fit's worker or node has died."""
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        is_memory = failure_state(error) == "out_of_memory"
        self._end(key, Report(state="out_of_memory" if is_memory else "lost", node="", error=cause))

    def give_up(self) -> None:
        for key in list(self.running):
            self._end(key, Report(state="out_of_time", node=""))

    def _has_room(self, share: Resources) -> bool:
        shares = [share, *(assignment.work.resources for assignment in self.running.values())]
        cpus, gpus = sum(share.cpus for share in shares), sum(share.gpus for share in shares)
        fits = cpus <= self._hardware.cpus and gpus <= self._hardware.gpus / self._sweeps_sharing + 1e-6
        return fits or not self.running

    def _end(self, key: str, report: Report) -> None:
        ended = self.running.pop(key)
        share = ended.work.resources
        self._freed, self._sweeps_sharing, self._ask_at = share, 1 + self.supplier.neighbours(), 0.0
        if report.state == "out_of_memory" and (larger := _larger(share)) != share:
            self._waiting.append(replace(ended, work=replace(ended.work, resources=larger)))
        elif report.state == "lost" and ended.attempt < _ATTEMPTS:
            self._waiting.append(replace(ended, attempt=ended.attempt + 1))
        else:
            ended.on_end(report)


def _larger(share: Resources) -> Resources:
    """A share does not cap memory, but a larger one leaves fewer neighbours to compete for it."""
    if share.gpus:
        return replace(share, gpus=1 if share.gpus >= 0.5 else 0.5)
    largest_node = max(int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"])
    return replace(share, cpus=max(share.cpus, min(2, largest_node)))
