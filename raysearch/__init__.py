"""Hyperparameter search for speech and audio models."""

from raysearch.api import (
    best,
    evaluate,
    export,
    inspect,
    list_sweeps,
    load,
    prepare,
    register,
    report,
    results,
    robustness,
    sweep,
)
from raysearch.errors import RaysearchError

__all__ = [
    "RaysearchError",
    "best",
    "evaluate",
    "export",
    "inspect",
    "list_sweeps",
    "load",
    "prepare",
    "register",
    "report",
    "results",
    "robustness",
    "sweep",
]
