"""What the executor runs on a worker, and what comes back."""

import socket
import sys
import time
import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

from threadpoolctl import threadpool_limits

from raysearch.errors import RaysearchWarning
from raysearch.families.base import ModelState, Resources, Variant
from raysearch.limits import Cost, OverLimitError
from raysearch.records import HeldOut, TrialState
from raysearch.tasks import Outputs


@dataclass
class Report:
    """All that a fit has to say so far. `state` stays None until it has ended."""

    started_at: float = field(default_factory=time.time)
    seconds: float = 0.0
    node: str = field(default_factory=socket.gethostname)
    state: TrialState | None = None
    progress: int = 0
    signed_score: float | None = None
    chosen: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))
    variants: list[Variant] = field(default_factory=list)
    outputs: Outputs | None = None
    """For the held-out clips, fold after fold."""
    perturbed: Outputs | None = None
    """Likewise for their first perturbed copies."""
    weights: dict[HeldOut, ModelState] = field(default_factory=dict)
    resources: Resources | None = None
    """The share that it ended with, which running out of memory enlarges."""
    cost: Cost | None = None
    """Of the model, without its front ends."""
    error: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True, repr=False)
class Work(ABC):
    resources: Resources
    deadline: float | None = None

    @abstractmethod
    def run(self, report: Report) -> Iterator[None]:
        """Fills in the report. It yields only where the driver could stop it, since it then waits for an answer."""

    # Tune copies a trial's configuration many times over, and prints it into names.
    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return "work"


def reports(work: Work) -> Generator[Report, None, None]:
    """The report at each pause, and at the end."""
    report = Report()
    try:
        pauses, is_paused = work.run(report), True
        while is_paused:
            with warnings.catch_warnings(record=True, action="always", category=RaysearchWarning) as caught:
                is_paused = next(pauses, False) is None
            report.notes += [str(warning.message) for warning in caught or () if warning.category is RaysearchWarning]
            report.seconds = time.time() - report.started_at
            if is_paused:
                yield report
        report.state = report.state or "complete"
    except Exception as error:
        report.state = failure_state(error)
        report.error = str(error) if report.state == "over_limit" else f"{type(error).__name__}: {error}"[:2000]
        report.signed_score, report.outputs, report.perturbed, report.weights = None, None, None, {}
        report.seconds = time.time() - report.started_at
    release_device(work.resources)
    yield report


def release_device(resources: Resources) -> None:
    if resources.gpus and "torch" in sys.modules:
        from raysearch.devices import free_gpu_memory

        free_gpu_memory()


def failure_state(error: BaseException) -> TrialState:
    if isinstance(error, FloatingPointError):
        return "diverged"
    if isinstance(error, OverLimitError):
        return "over_limit"
    if isinstance(error, TimeoutError):
        return "out_of_time"
    # torch and Ray each have an OutOfMemoryError; torch's CPU allocator raises a bare RuntimeError.
    words = f"{type(error).__name__} {error}".lower()
    signs = "memoryerror", "out of memory", "allocate memory", "status_alloc_failed", "allocation_failed"
    return "out_of_memory" if any(sign in words for sign in signs) else "failed"


def claim_device(resources: Resources) -> str:
    """Holds this process to its share of cores, and names the device that it was given."""
    _limit_threads(resources.cpus, "torch" in sys.modules, "scipy.linalg" in sys.modules)
    if not resources.gpus:
        return "cpu"
    from raysearch.devices import gpu_problem

    if problem := gpu_problem():  # Another node's card passed the sweep's own test.
        message = f"The GPU of {socket.gethostname()} cannot be used, so its work ran on a CPU: {problem}"
        warnings.warn(message, RaysearchWarning, stacklevel=1)
    return "cpu" if problem else "cuda"


@lru_cache(maxsize=1)
def _limit_threads(cpus: int, has_torch: bool, has_scipy: bool) -> None:
    """Each library that arrives brings threads of its own."""
    threadpool_limits(cpus)
    if has_torch:
        sys.modules["torch"].set_num_threads(cpus)
