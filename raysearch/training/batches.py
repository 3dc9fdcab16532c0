"""Clips of unequal length, kept on the training device and gathered there into padded batches."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysearch.features.frames import Frames

Indices = NDArray[np.int64]

RESIDENT_SHARE = 0.05
"""Of a card's memory, for one trial's clips. Eight trials may share it."""
GPU_BUCKETS = 4
"""Each padded width costs one CUDA graph."""


class Batch(NamedTuple):
    clips: Tensor  # [batch], indices on the device
    width: int  # the frames to pad to


class DeviceClips:
    """On a CPU it reads the shared frames in place; a GPU gets a copy of these clips alone.

    If those would crowd the card, it `streams`: each batch is gathered on the host, which no CUDA graph can do.
    """

    def __init__(self, frames: Frames, device: str) -> None:
        is_gpu = torch.device(device).type == "cuda"
        most_bytes = RESIDENT_SHARE * torch.cuda.get_device_properties(device).total_memory if is_gpu else math.inf
        self.streams = bool(frames.lengths.sum() * frames.dimensions * frames.values.itemsize > most_bytes)
        if is_gpu and not self.streams:
            frames = Frames.of(list(frames))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # it is only read
            self.values = torch.from_numpy(frames.values).to("cpu" if self.streams else device)
        self.starts = torch.tensor(frames.starts, device=device)
        self.lengths = torch.tensor(frames.lengths, device=device)

    def at(self, clips: Tensor, positions: Tensor) -> Tensor:
        """[batch, width, dimensions] for positions [batch or 1, width]; beyond a clip its edge frame repeats."""
        rows = self.starts[clips, None] + positions.clamp(min=0).minimum(self.lengths[clips, None] - 1)
        gathered = self.values.index_select(0, rows.flatten().to(self.values.device))
        return gathered.to(rows.device).unflatten(0, rows.shape)

    def padded(self, clips: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """The clips' first frames [batch, width, dimensions], zero beyond their lengths [batch]."""
        lengths = self.lengths[clips].clamp(max=width)
        positions = torch.arange(width, device=clips.device)[None]
        return self.at(clips, positions) * (positions < lengths[:, None])[..., None], lengths


def shuffled_batches(lengths: Indices, size: int, rng: np.random.Generator, pool: int = 1) -> list[Indices]:
    """One epoch. Each run of `pool` batches is sorted by length, which trades mixing for less padding.

    A last batch of one clip joins the batch before it, since BatchNorm cannot train on it.
    """
    order = rng.permutation(len(lengths))
    if pool > 1:
        runs = np.split(order, range(size * pool, len(order), size * pool))
        order = np.concatenate([run[np.argsort(lengths[run], kind="stable")] for run in runs])
    batches = np.split(order, range(size, len(order) - 1, size))
    return [batches[index] for index in rng.permutation(len(batches))]


def sorted_batches(lengths: Indices, size: int) -> list[Indices]:
    """Every clip once, shortest first: the least padding for scoring."""
    return np.split(np.argsort(lengths, kind="stable"), range(size, len(lengths), size))


def upload(batches: Sequence[Indices], lengths: Indices, device: str) -> list[Batch]:
    """Moves an epoch's indices in one copy. On a GPU, widths are rounded up to a few buckets."""
    step = 1 if torch.device(device).type == "cpu" else -(-int(lengths.max()) // GPU_BUCKETS)
    longest = int(lengths.max())
    indices = torch.from_numpy(np.concatenate(batches)).to(device, non_blocking=True)
    return [
        Batch(clips, min(longest, -(-int(lengths[batch].max()) // step) * step))
        for batch, clips in zip(batches, indices.split([len(batch) for batch in batches]), strict=True)
    ]
