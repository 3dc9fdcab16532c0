"""Runs a network over every window of some clips, for dev scores and predictions alike."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysearch.features.frames import Frames
from raysearch.networks.encoder import SupervisedNetwork
from raysearch.training.batches import DeviceClips, Indices, sorted_batches, upload
from raysearch.training.graphs import Graphed
from raysearch.training.precision import true_float32

_CPU_BATCH, _GPU_BATCH = 32, 128


def windows(lengths: Indices, window: int) -> tuple[Indices, Indices]:
    """The clip and first frame of each window: as few as cover a clip, evenly spread, so none is a short rest."""
    counts = -(-lengths // window)
    clips = np.repeat(np.arange(len(lengths)), counts)
    ranks = np.arange(len(clips)) - np.repeat(np.cumsum(counts) - counts, counts)
    return clips, _first_frames(ranks, lengths[clips], counts[clips], window)


def _first_frames(ranks: Any, lengths: Any, counts: Any, window: int) -> Any:
    return ranks * (lengths - window).clip(min=0) // (counts - 1).clip(min=1)


def run_network(network: SupervisedNetwork, frames: Frames, embed: bool = False) -> Any:
    """What a `Scorer` gives. For an export, `frames` holds a tensor of one clip, and so does the result."""
    values: Any = frames.values
    if not isinstance(values, Tensor):
        return Scorer(network, frames, embed)()
    length, window = values.shape[0], network.window
    count, width = (length + window - 1) // window, min(length, window) if network.encoder.is_costly else window
    lengths = torch.full((count,), length)
    firsts = _first_frames(torch.arange(count), lengths, torch.full((count,), count), window)
    rows = (firsts[:, None] + torch.arange(width)).minimum(lengths[:, None] - 1)
    return _of_windows(network.eval(), values[rows], lengths.clamp(max=window), embed).mean(0, keepdim=True)


def padded_lengths(network: SupervisedNetwork, lengths: Indices) -> Indices:
    """The frames that a batch must have room for, by clip."""
    return np.full_like(lengths, network.window) if network.encoder.fixed_window else lengths.clip(max=network.window)


class Scorer:
    """Call it for each clip's mean over its windows: outputs in the labels' units or, with `embed`, embeddings.

    It computes in float32, since rounding to bfloat16 would make a result depend on the rest of its batch.
    """

    def __init__(self, network: SupervisedNetwork, frames: Frames, embed: bool = False, capture: bool = False) -> None:
        device = network.input_mean.device
        clips, firsts = windows(frames.lengths, network.window)
        widths = padded_lengths(network, frames.lengths)[clips]
        self.windows = len(clips)
        self._network = network
        self._counts = np.bincount(clips).astype(np.float32)[:, None]
        self._batches = upload(
            sorted_batches(widths, _GPU_BATCH if device.type == "cuda" else _CPU_BATCH), widths, str(device)
        )
        self._sums = torch.zeros(len(frames), network.encoder.size if embed else network.head.out_features).to(device)
        table = torch.from_numpy(np.stack([clips, firsts], 1)).to(device)
        source = DeviceClips(frames, str(device))
        work = partial(_accumulate, network, source, table, embed, self._sums)
        self._work = Graphed(work, device, capture and not source.streams)

    @torch.no_grad()
    def __call__(self) -> NDArray[np.float32]:
        self._network.eval()
        self._sums.zero_()
        with true_float32(self._sums.device):
            for batch in self._batches:
                self._work(*batch)
        return self._sums.cpu().numpy() / self._counts


def _accumulate(
    network: SupervisedNetwork, source: DeviceClips, table: Tensor, embed: bool, sums: Tensor, rows: Tensor, width: int
) -> None:
    clips, firsts = table[rows].unbind(1)
    frames = source.at(clips, firsts[:, None] + torch.arange(width, device=rows.device))
    sums.index_add_(0, clips, _of_windows(network, frames, source.lengths[clips].clamp(max=width), embed))


def _of_windows(network: SupervisedNetwork, frames: Tensor, lengths: Tensor, embed: bool) -> Tensor:
    scaled = network.scale(frames, lengths)
    if embed:
        return network.encoder(scaled, lengths)
    return network(scaled, lengths) * network.target_std + network.target_mean


@torch.no_grad()
def attention_map(network: SupervisedNetwork, clip: NDArray[np.float32]) -> NDArray[np.float32] | None:
    """[queries, frames] for the first window of a clip [frames, dimensions]."""
    frames = torch.tensor(clip[None, : network.window], device=network.input_mean.device)
    lengths = torch.tensor([frames.shape[1]], device=frames.device)
    weights = network.eval().encoder.attention(network.scale(frames, lengths), lengths)
    return None if weights is None else weights.cpu().numpy()
