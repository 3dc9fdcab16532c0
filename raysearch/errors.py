"""The errors and warnings that reach users as a plain message."""

import difflib
from collections.abc import Iterable


class RaysearchError(Exception):
    """A problem that the user can fix. The message names the cause."""


class RaysearchWarning(UserWarning):
    """If a trial issues one, it becomes a note of the sweep: nobody reads a worker's own output."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them all if none is near."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def first_line(problem: object) -> str:
    return str(problem).strip().partition("\n")[0]


def last_line(problem: object) -> str:
    """Where a traceback or a log gives the cause."""
    return str(problem).strip().rpartition("\n")[2]
