"""A model's state as one safetensors file, with its facts as JSON in the header. No pickle is involved."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from raysearch.errors import RaysearchError
from raysearch.families.base import ModelState
from raysearch.files import write_atomically


def state_bytes(state: ModelState) -> bytes:
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {name: np.asarray(array, order="C") for name, array in state.arrays.items()}
    return save(arrays, metadata={"facts": json.dumps(state.facts)})


def write_state(path: Path, state: ModelState) -> None:
    write_atomically(path, state_bytes(state))


def read_state(path: Path) -> ModelState:
    try:
        with safe_open(path, framework="numpy") as file:
            names = file.keys()
            return ModelState(json.loads(file.metadata()["facts"]), {name: file.get_tensor(name) for name in names})
    except (SafetensorError, FileNotFoundError, KeyError, TypeError) as error:
        raise RaysearchError(f"{path} is missing or damaged: {error}") from None
