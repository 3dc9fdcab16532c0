"""The driver's side of every fit: whether there is room for it, when to try it again, and when to give it up."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import ray

from raysearch.cluster.fleet import Fleet
from raysearch.errors import first_line
from raysearch.execution.work import Report, Work, failure_state
from raysearch.families.base import Resources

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

    def tick(self) -> None: ...


class Executor:
    """It hands Ray only what the workers that are up can take, so no fit's deadline passes in a queue."""

    def __init__(self, supplier: Supplier, fleet: Fleet, most_slots: int | None = None) -> None:
        self.running: dict[str, Assignment] = {}
        self.supplier, self._fleet, self._most_slots = supplier, fleet, most_slots or sys.maxsize
        self._waiting: list[Assignment] = []
        self._unplaced: dict[str, Resources] = {}
        self._freed: Resources | None = None
        self._ask_at = self._counted_at = 0.0
        self._cpus = self._held_cpus = 0

    @property
    def shares(self) -> list[Resources]:
        """Of all that runs or waits."""
        return [each.work.resources for each in (*self.running.values(), *self._waiting)]

    def has_work(self) -> bool:
        may_ask = not (self.running or self._waiting) or time.time() >= self._ask_at
        if may_ask and self._next() is None and self._has_room(Resources()):
            assignment = self.supplier.next_assignment(self._accepts, self._freed)
            self._waiting += [assignment] if assignment else []
            self._ask_at = 0.0 if assignment else time.time() + _ASK_AGAIN_S
        return bool(self._waiting)

    @property
    def is_overdue(self) -> bool:
        """Fits stop themselves at their deadline. This is for those that cannot, or that never get a worker."""
        ends = [math.inf if each.may_overrun else each.work.deadline or math.inf for each in self.running.values()]
        return time.time() > max(ends, default=math.inf) + _GRACE_S

    def start(self, key: str) -> Work | None:
        if not self.has_work() or (at := self._next()) is None:
            return None
        self.running[key] = self._waiting.pop(at)
        self._unplaced[key] = self.running[key].work.resources
        return self.running[key].work

    def placed(self, key: str) -> None:
        self._unplaced.pop(key, None)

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
        cause = first_line(error) or type(error).__name__
        is_memory = failure_state(error) == "out_of_memory"
        self._end(key, Report(state="out_of_memory" if is_memory else "lost", node="", error=cause))

    def give_up(self) -> None:
        for key in list(self.running):
            self._end(key, Report(state="out_of_time", node=""))

    def _next(self) -> int | None:
        return next((at for at, each in enumerate(self._waiting) if self._has_room(each.work.resources)), None)

    def _accepts(self, share: Resources) -> bool:
        """A GPU share that is larger than all others may wait its turn, or small ones would keep it out for ever."""
        return self._has_room(share) or share.gpus > max((other.gpus for other in self.shares), default=0)

    def _has_room(self, share: Resources) -> bool:
        held = [assignment.work.resources for assignment in self.running.values()]
        # Ray spreads small shares over every card, so they stop until a larger one has found room.
        ahead = (*self._unplaced.values(), *(each.work.resources for each in self._waiting))
        if share.gpus and any(other.gpus > share.gpus for other in ahead):
            return False
        cpus, gpus = sum(each.cpus for each in held), sum(each.gpus for each in held)
        fits = cpus + share.cpus <= self._cpus_within_reach(cpus) and len(held) < self._most_slots
        is_first_on_a_card = not gpus and self._fleet.gpus > 0
        return not held or (
            fits and (not share.gpus or is_first_on_a_card or gpus + share.gpus <= self._fleet.gpus + 1e-6)
        )

    def _cpus_within_reach(self, held: int) -> int:
        """A worker whose fit has just ended is still ours."""
        self._held_cpus = max(self._held_cpus, held)
        if time.time() - self._counted_at >= _ASK_AGAIN_S:
            self._cpus, self._counted_at = self._fleet.cpus_within_reach(self._held_cpus), time.time()
            self._held_cpus = held
        return self._cpus

    def _end(self, key: str, report: Report) -> None:
        self.placed(key)
        ended = self.running.pop(key)
        share = report.resources = ended.work.resources
        self._freed, self._ask_at = share, 0.0
        self._fleet.count(share, report.seconds)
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
