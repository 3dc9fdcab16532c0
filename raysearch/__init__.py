"""Hyperparameter search for speech and audio models."""

from raysearch.api import best, evaluate, inspect, list_sweeps, load, prepare, report, results, robustness, sweep
from raysearch.errors import RaysearchError

__all__ = [
    "RaysearchError",
    "best",
    "evaluate",
    "inspect",
    "list_sweeps",
    "load",
    "prepare",
    "report",
    "results",
    "robustness",
    "sweep",
]
