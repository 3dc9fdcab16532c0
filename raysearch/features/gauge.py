"""Sizes and times front ends, for a sweep's limits and for ties between its models."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from threadpoolctl import threadpool_limits

from raysearch.audio.waveform import Waveform
from raysearch.features.front_end import FrontEnd, extract
from raysearch.limits import Cost, Footprint, Limits

_REPEATS = 3
_NOMINAL_GFLOPS = 100.0


def slowest_s(calls: Iterable[Callable[[], object]]) -> float:
    """Of one thread's time. Each call counts at its quickest, since the first pays for loading."""

    def once(call: Callable[[], object]) -> float:
        began = time.thread_time()
        call()
        return time.thread_time() - began

    return max((min(once(call) for _ in range(_REPEATS)) for call in calls), default=0.0)


@dataclass(frozen=True, eq=False)
class Gauge:
    """Without `probes` nothing is timed, and only an encoder's nominal work counts. The sweep stays reproducible."""

    limits: Limits = field(default_factory=Limits)
    probes: Sequence[Waveform] = ()
    common: Footprint = field(default_factory=dict)
    """What every model has."""
    _seconds: dict[FrontEnd, float] = field(default_factory=dict)

    def footprint(self, front_ends: Iterable[FrontEnd]) -> dict[str, Cost]:
        parts = dict(self.common)
        for front_end in front_ends:
            parts[front_end.key] = Cost(seconds=self.seconds(front_end))
            parts |= {name: Cost(size) for name, size in front_end.packed_bytes.items()}
        return parts

    def seconds(self, front_end: FrontEnd) -> float:
        if not self.probes:
            return front_end.gflop_a_second / _NOMINAL_GFLOPS
        if front_end not in self._seconds:
            extract([front_end], self.probes[:1])  # Its libraries are loaded before their threads are limited.
            with threadpool_limits(1):
                self._seconds[front_end] = slowest_s(partial(extract, [front_end], [each]) for each in self.probes)
        return self._seconds[front_end]
