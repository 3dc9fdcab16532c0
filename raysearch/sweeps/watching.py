"""Shows a sweep's progress on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from raysearch.reporting.console import duration, number, table
from raysearch.sweeps.progress import Watcher
from raysearch.sweeps.store import Status

_PLAIN_LINE_EVERY_S = 15.0


@contextmanager
def watching() -> Iterator[Watcher]:
    """A live table on a terminal; elsewhere, a line for each stage and now and then within one."""
    console = Console(stderr=True)
    if console.is_terminal and not console.is_jupyter:
        with Live(console=console, transient=True, redirect_stdout=False, auto_refresh=False) as live:
            yield lambda status: live.update(_status_view(status), refresh=True)
        return
    stage, printed_at = ("", False), 0.0

    def print_line(status: Status) -> None:
        nonlocal stage, printed_at
        now_at = status.stage, bool(status.waiting_for)
        if status.state == "running" and (now_at != stage or time.time() - printed_at >= _PLAIN_LINE_EVERY_S):
            stage, printed_at = now_at, time.time()
            print(status_line(status), file=sys.stderr, flush=True)

    yield print_line


def status_line(status: Status) -> str:
    bests = [f"{name} {space.best:.3f}" for name, space in status.spaces.items() if space.best is not None]
    return _stage(status) + (
        f"; best dev {status.metric}: {', '.join(bests)}" if bests and status.stage == "search" else ""
    )


def _stage(status: Status) -> str:
    count = f" {status.done}/{status.total}" if status.total else f" {status.done}" * bool(status.done)
    left = "" if status.left_s is None else f", {duration(status.left_s)} left"
    waiting = f", waiting for {status.waiting_for}" if status.waiting_for else ""
    return f"[{duration(status.spent_s)}] {status.stage}{count}{left}{waiting}"


def _status_view(status: Status) -> Group:
    rows = [[name, space.trials, space.running or "", number(space.best)] for name, space in status.spaces.items()]
    spaces = [table(["space", "trials", "running", f"best dev {status.metric}"], rows)] if rows else []
    return Group(Text(_stage(status), style="bold"), *spaces)
