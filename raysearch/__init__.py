"""Hyperparameter search for speech and audio models."""

from raysearch.api import best, evaluate, inspect, load, prepare, report, robustness, sweep
from raysearch.errors import RaysearchError

__all__ = ["RaysearchError", "best", "evaluate", "inspect", "load", "prepare", "report", "robustness", "sweep"]
