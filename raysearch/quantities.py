"""Durations and sizes as users write them."""

import math
import re
from numbers import Real

from raysearch.errors import RaysearchError

_SECONDS = {"ms": 1e-3, "h": 3600, "m": 60, "s": 1}
_BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def seconds_of(duration: str | float, option: str) -> float:
    """A number is in seconds."""
    text = duration.lower().replace("min", "m") if isinstance(duration, str) else duration
    return _amount(text, _SECONDS, f"{option}: '{duration}' is not a duration. Write it like 20ms, 90s, 30m or 1h30m.")


def bytes_of(size: str | float, option: str) -> int:
    """A number is in bytes."""
    return math.ceil(_amount(size, _BYTES, f"{option}: '{size}' is not a size. Write it like 500KB or 5MB."))


def size_text(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:,.1f} MB" if size_bytes >= 1e6 else f"{size_bytes / 1e3:.0f} KB"


def latency_text(seconds: float) -> str:
    return f"{1000 * seconds:,.{0 if seconds >= 0.1 else 1}f} ms"


def _amount(written: str | float, units: dict[str, float], problem: str) -> float:
    if isinstance(written, str):
        text, term = written.lower().replace(" ", ""), rf"(\d+(?:\.\d+)?|\.\d+)({'|'.join(units)})"
        terms = re.findall(term, text) if re.fullmatch(f"({term})+", text) else []
        written = sum(float(amount) * units[unit] for amount, unit in terms)
    if not isinstance(written, Real) or not 0 < written < math.inf:
        raise RaysearchError(problem)
    return float(written)
