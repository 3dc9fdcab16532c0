"""A model's state as one safetensors file, with its facts as JSON in the header. No pickle is involved."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from raysearch.errors import RaysearchError
from raysearch.families.base import ModelState
from raysearch.files import write_atomically

# It lies among the facts, since safetensors writes a header of several entries in no fixed order.
_DIGEST = "raysearch.sha256"


def state_bytes(state: ModelState, with_digest: bool = False) -> bytes:
    """Equal states give equal bytes."""
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {name: np.asarray(array, order="C") for name, array in state.arrays.items()}
    digest = {_DIGEST: _digest(arrays)} if with_digest else {}
    return save(arrays, metadata={"facts": json.dumps(state.facts | digest)})


def write_state(path: Path, state: ModelState) -> None:
    write_atomically(path, state_bytes(state, with_digest=True))


def read_state(path: Path) -> ModelState:
    try:
        with safe_open(path, framework="numpy") as file:
            names, facts = file.keys(), dict(json.loads(file.metadata()["facts"]))
            digest = facts.pop(_DIGEST, None)
            state = ModelState(facts, {name: file.get_tensor(name) for name in names})
    except (SafetensorError, FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise RaysearchError(f"{path} is missing or damaged: {error}") from None
    if digest and digest != _digest(state.arrays):
        raise RaysearchError(f"{path} is damaged: its content does not match its digest.")
    return state


def _digest(arrays: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
