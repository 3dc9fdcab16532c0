"""Lets one function serve NumPy arrays and torch tensors, so that an exported model is traced from predicting code."""

import sys
from typing import Any, Literal

import numpy as np


def library_of(array: object) -> Any:
    return sys.modules["torch"] if type(array).__module__.startswith("torch") else np


def like(array: object, values: Any, kind: Literal["float32", "float64"] = "float32") -> Any:
    """The `values` in the library of `array`."""
    library = library_of(array)
    return library.asarray(values, dtype=getattr(library, kind))


def cast(array: Any, kind: Literal["float32", "float64"] = "float32") -> Any:
    return like(array, array, kind)


def padded(samples: Any, before: int, after: int) -> Any:
    """With zeros at both ends."""
    library = library_of(samples)
    return (np.pad if library is np else library.nn.functional.pad)(samples, (before, after))
