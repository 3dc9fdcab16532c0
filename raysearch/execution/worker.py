"""A trial on its worker. It waits for the driver only where the pruner could stop it."""

import math
import socket
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from raysearch.errors import RaysearchWarning
from raysearch.execution.fit import Fit, Workbench
from raysearch.families.base import ModelState, Step, Variant
from raysearch.records import TrialState

REDUCTION_FACTOR = 2
"""Each rung of the pruner lies this many times further on, and one trial in this many passes it."""


@dataclass
class Report:
    """All that a trial has to say so far. `state` stays None until it has ended."""

    started_at: float = field(default_factory=time.time)
    seconds: float = 0.0
    node: str = field(default_factory=socket.gethostname)
    state: TrialState | None = None
    progress: int = 0
    signed_score: float | None = None
    chosen: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))
    variants: list[Variant] = field(default_factory=list)
    model: ModelState | None = None
    error: str | None = None
    notes: list[str] = field(default_factory=list)


def run_trial(fit: Fit, keep_above: float) -> Iterator[Report]:
    report = Report()
    try:
        bench = Workbench(fit)
        report.started_at = time.time()  # Loading a library is no measure of what the next trial will cost.
        rung = bench.family.prune_after or math.inf
        for step in _noting_warnings(bench.search(), report.notes):
            _note(report, step)
            if step.score is not None and step.progress >= rung:
                rung *= REDUCTION_FACTOR
                yield report
        is_late = math.isfinite(rung) and fit.deadline is not None and time.time() >= fit.deadline
        report.state = "out_of_time" if is_late or report.signed_score is None else "complete"
        if report.signed_score is not None and report.signed_score >= keep_above:
            report.model = step.snapshot().state()
    except Exception as error:
        report.state, report.signed_score = failure_state(error), None
        report.error = f"{type(error).__name__}: {error}"[:2000]
    if fit.resources.gpus and "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()  # Other trials share the card.
    report.seconds = time.time() - report.started_at
    yield report


def _noting_warnings(steps: Iterator[Step], notes: list[str]) -> Iterator[Step]:
    while True:
        with warnings.catch_warnings(record=True, action="always", category=RaysearchWarning) as caught:
            step = next(steps, None)
        notes += [str(warning.message) for warning in caught or () if warning.category is RaysearchWarning]
        if step is None:
            return
        yield step


def _note(report: Report, step: Step) -> None:
    if step.score is not None and not math.isfinite(step.score):
        raise FloatingPointError("The dev score is not finite.")
    report.progress, report.signed_score, report.chosen = step.progress, step.score, step.chosen
    report.seconds = time.time() - report.started_at
    report.variants += step.variants
    for name, value in step.curves.items():
        if math.isfinite(value):
            report.curves[name].append((step.progress, float(value)))


def failure_state(error: BaseException) -> TrialState:
    if isinstance(error, FloatingPointError):
        return "diverged"
    # torch and Ray each have an OutOfMemoryError; torch's CPU allocator raises a bare RuntimeError.
    words = f"{type(error).__name__} {error}".lower()
    is_memory = any(sign in words for sign in ("memoryerror", "out of memory", "allocate memory"))
    return "out_of_memory" if is_memory else "failed"
