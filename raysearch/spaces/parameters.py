"""The two ways in which a setting can be searched."""

import math
from dataclasses import dataclass
from typing import Any

Values = dict[str, Any]
"""Settings by their dotted keys, such as `model.layers`."""

_NEIGHBOURS = 32


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]

    @property
    def size(self) -> int:
        return len(self.values)

    def __contains__(self, value: Any) -> bool:
        return value in self.values

    def __str__(self) -> str:
        return f"[{', '.join('null' if value is None else str(value) for value in self.values)}]"

    def grid(self) -> list[Any]:
        return list(self.values)

    def near(self, value: Any) -> list[Any]:
        return sorted(self.values, key=lambda other: self.distance(value, other))

    def distance(self, one: Any, other: Any) -> float:
        """From 0 to 1. Numbers are as far apart as their ranks; anything else is equal or not."""
        numbers = sorted(value for value in self.values if type(value) in (int, float))
        if one in numbers and other in numbers:
            return abs(numbers.index(one) - numbers.index(other)) / self.size
        return float(one != other)


@dataclass(frozen=True)
class Range:
    """Both ends are included, and `high` lies a whole number of steps above `low`."""

    low: float
    high: float
    log: bool = False
    step: float | None = None
    integer: bool = False

    @property
    def size(self) -> int | None:
        """None if the range is continuous."""
        return round((self.high - self.low) / self._stride) + 1 if self._stride else None

    def __contains__(self, value: Any) -> bool:
        return type(value) in (int, float) and math.isclose(self.snap(value), value, rel_tol=1e-11)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}" + (f" in steps of {self.step:g}" if self.step else "")

    def snap(self, value: float) -> float:
        """The nearest value in the range, and 0.3 where adding up steps gives 0.30000000000000004."""
        value = min(max(value, self.low), self.high)
        if not self._stride:
            return value
        value = self.low + round((value - self.low) / self._stride) * self._stride
        return int(value) if self.integer else round(value, 12)

    def grid(self) -> list[Any]:
        """Every value, or an even spread of them if the range is continuous."""
        return [self.snap(self.low + index * self._stride) for index in range(self.size)] if self.size else self._spread

    def near(self, value: float) -> list[Any]:
        """The values on either side, and a spread of those further off, nearest first."""
        beside = [self.snap(value + index * self._stride) for index in range(-_NEIGHBOURS, _NEIGHBOURS + 1)]
        return sorted({*beside, *self._spread}, key=lambda other: (self.distance(value, other), other))

    def distance(self, one: float, other: float) -> float:
        """From 0 to 1, on the range's own scale."""
        if self.log:
            return abs(math.log(one / other)) / math.log(self.high / self.low)
        return abs(one - other) / (self.high - self.low)

    @property
    def _stride(self) -> float:
        return self.step or int(self.integer)

    @property
    def _spread(self) -> list[float]:
        shares = [index / _NEIGHBOURS for index in range(_NEIGHBOURS + 1)]
        if self.log:
            return [self.snap(self.low * (self.high / self.low) ** share) for share in shares]
        return [self.snap(self.low + (self.high - self.low) * share) for share in shares]


Parameter = Choice | Range
