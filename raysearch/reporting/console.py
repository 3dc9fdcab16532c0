"""Tables and numbers as the terminal shows them."""

import sys
from collections.abc import Iterable, Sequence
from datetime import timedelta

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from raysearch.evaluation.scores import Scores


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    # As Text, so that a label such as "[red]" is not read as markup.
    made = Table(box=box.SIMPLE_HEAD)
    for title in header:
        made.add_column(Text(title), overflow="fold")
    for row in rows:
        made.add_row(*(Text(str(cell)) for cell in row))
    return made


def table_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    console = Console(width=None if sys.stdout.isatty() else 200, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(table(header, rows))
    return captured.get().removesuffix("\n")


def with_interval(scores: Scores | None, metric: str) -> str:
    if scores is None or metric in scores.undefined:
        return "-"
    interval = scores.intervals.get(metric)
    return number(scores.values[metric]) + (f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else "")


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
