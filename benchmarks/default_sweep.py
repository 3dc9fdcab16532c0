"""A default sweep as a whole process: how busy it keeps the cores, what it leaves, and when its leader improves."""

import math
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import print_row
from raysearch.sweeps.store import Store

LOOK_EVERY_S = 1.0


class Moment(NamedTuple):
    at_s: float
    stage: str
    busy: float
    """The share of the whole machine since the moment before, so nothing else should run."""
    dev: float | None
    """The leader's, once it has run every fold."""


def watch_sweep(table: Path, store: Store, until_dev: float = math.inf) -> list[Moment]:
    line = [sys.executable, "-m", "raysearch", "sweep", table, "--name", store.name, "--workdir", store.workdir]
    began, moments = time.perf_counter(), []
    with subprocess.Popen(line, stdout=sys.stderr) as sweep:
        while sweep.poll() is None:
            busy, results = psutil.cpu_percent(LOOK_EVERY_S) / 100, store.results() if store.has_results else None
            is_whole = results and results.winner.held_out in ("folds", "dev")
            dev = results.winner.dev.values[results.sweep.metric] if results and is_whole else None
            moments.append(Moment(time.perf_counter() - began, store.status().stage, busy, dev))
            if dev is not None and dev >= until_dev:
                sweep.terminate()
                return moments
    if sweep.returncode:
        sys.exit("The sweep failed.")
    return moments


def megabytes(folder: Path) -> float:
    """Bundles share their encoder by hard links, which count once."""
    return sum({stat.st_ino: stat.st_size for stat in map(Path.stat, folder.rglob("*"))}.values()) / 1e6


def report(work: str, store: Store, moments: list[Moment]) -> None:
    for stage in dict.fromkeys(moment.stage for moment in moments):
        own = [moment.busy for moment in moments if moment.stage == stage]
        print_row(f"{work}, {stage}", seconds=len(own) * LOOK_EVERY_S, busy=sum(own) / len(own))
    busy = sum(moment.busy for moment in moments) / len(moments)
    print_row(f"{work}, cores busy", seconds=moments[-1].at_s, ours=busy, target=0.9)
    print_row(f"{work}, MB", sweep=megabytes(store.folder), cache=megabytes(store.cache), target=300)
