"""The configurations that a default sweep tries first, across families. `benchmarks/portfolio.py` learns the list."""

from functools import cache
from pathlib import Path
from typing import Any

from raysearch.spaces.space import Space
from raysearch.spaces.yaml_file import read_yaml

PORTFOLIO_FILE = Path(__file__).with_suffix(".yaml")


def portfolio_order() -> list[str]:
    """The space of each entry."""
    return [entry["space"] for entry in _entries()]


def with_portfolio(space: Space) -> Space:
    """Its entries come before the space's own `try_first`."""
    entries = [entry["settings"] for entry in _entries() if entry["space"] == space.name]
    return space.trying_first([*entries, *space.sections.get("try_first", [])])


@cache
def _entries() -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = read_yaml(PORTFOLIO_FILE)["portfolio"]
    return entries
