"""Named tensors to and from the NumPy arrays in which weights are stored and sent."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    """Copies, which further training leaves alone. They are in C order, unlike channels-last weights."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def to_tensors(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def fill(tensors: Mapping[str, Tensor], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Overwrites live tensors in place, since optimisers and captured graphs point at them."""
    for name, tensor in tensors.items():
        tensor.copy_(torch.tensor(arrays[name]).reshape(tensor.shape))
