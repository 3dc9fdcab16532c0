"""What a model costs whoever uses it, and the most that it may."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from raysearch.quantities import latency_text, size_text

_HEADROOM = 1.25
"""A timing is the best of a few, and a later one will be slower."""
_NOTABLY = 1.25


class Cost(NamedTuple):
    size_bytes: int = 0
    seconds: float = 0.0
    """For one clip on one core."""

    def is_lighter_than(self, other: "Cost") -> bool:
        return _NOTABLY * self.size_bytes <= other.size_bytes and self.seconds <= other.seconds


Footprint = Mapping[str, Cost]
"""By part, so that what a fusion's members share counts once."""


def total(footprints: Iterable[Footprint]) -> Cost:
    parts = {name: cost for footprint in footprints for name, cost in footprint.items()}.values()
    return Cost(sum(part.size_bytes for part in parts), sum(part.seconds for part in parts))


class OverLimitError(Exception):
    pass


@dataclass(frozen=True)
class Limits:
    size_bytes: float = math.inf
    seconds: float = math.inf

    def __bool__(self) -> bool:
        return self != Limits()

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.seconds)

    def excess(self, *footprints: Footprint) -> str | None:
        """Why a model of these parts is ruled out, if it is."""
        cost = total(footprints)
        if cost.size_bytes > self.size_bytes:
            return f"it needs at least {size_text(cost.size_bytes)}, over --max-size"
        if (seconds := _HEADROOM * cost.seconds) > self.seconds:
            return f"it needs at least {latency_text(seconds)} for a long clip, over --max-latency"
        return None
