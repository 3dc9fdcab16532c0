"""Trains autoencoders on windows of Mel spectra, and turns clips into their representations."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysearch.features.frames import Frames
from raysearch.networks.autoencoders import SequenceAutoencoder
from raysearch.training.batches import DeviceClips, shuffled_batches, sorted_batches, upload
from raysearch.training.optimiser import adamw
from raysearch.training.stepper import Stepper

_MAX_GRADIENT_NORM = 2.0
_SORTED_BATCHES = 8
_FRAMES_A_SCORING_BATCH = {"cpu": 4_096, "cuda": 65_536}


@dataclass(frozen=True)
class Framing:
    """How spectra in absolute dB become the networks' input."""

    window_frames: int
    thresholds_db: tuple[float, ...]
    """One for each network: how far below the peak its input is clipped. Negative, and -inf for not at all."""
    range_db: tuple[float, float] | None = None
    """The floor and the peak that all clips share. Without it each clip has its own, and loudness is lost."""


def _extremes_db(spectra: Frames) -> NDArray[np.float32]:
    return np.array([(clip.min(), clip.max()) for clip in spectra], dtype=np.float32).reshape(-1, 2)


def common_range_db(spectra: Frames) -> tuple[float, float]:
    """A floor and a peak that hold all but the most extreme clips, so that one bang does not set the scale."""
    floors, peaks = _extremes_db(spectra).T
    return float(np.quantile(floors, 0.01)), float(np.quantile(peaks, 0.99))


class Windows:
    """Clips cut into as few, equally long windows as fit. They are scaled to [-1, 1] as a batch is gathered."""

    def __init__(self, spectra: Frames, framing: Framing, device: str) -> None:
        counts = -(-spectra.lengths // framing.window_frames)
        self.clips = np.repeat(np.arange(len(spectra)), counts)  # [windows]: whose each is
        place = np.arange(len(self.clips)) - (np.cumsum(counts) - counts)[self.clips]
        first, end = (edge * spectra.lengths[self.clips] // counts[self.clips] for edge in (place, place + 1))
        self.lengths = end - first
        self.device = device
        self._frames = DeviceClips(Frames(spectra.values, spectra.starts[self.clips] + first, self.lengths), device)
        self.streams = self._frames.streams
        ranges = _extremes_db(spectra) if framing.range_db is None else np.tile(framing.range_db, (len(spectra), 1))
        self._ranges_db = torch.tensor(ranges[self.clips], dtype=torch.float32, device=device)

    def batch(self, threshold_db: float, windows: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """Frames [batch, width, bands] and lengths [batch]."""
        decibels, lengths = self._frames.padded(windows, width)
        floor, peak = self._ranges_db[windows, :, None, None].unbind(1)
        floor = floor.maximum(peak + threshold_db)
        half_span = (peak - floor).clamp(min=1e-3) / 2  # silence has no span
        return decibels.sub_(floor).div_(half_span).sub_(1).clamp_(-1, 1), lengths


def _loss(network: SequenceAutoencoder, windows: Windows, threshold_db: float, batch: Tensor, width: int) -> Tensor:
    return network(*windows.batch(threshold_db, batch, width))


class Reconstruction:
    """Trains a network for each threshold. They take turns at each batch, so a cut epoch leaves them level."""

    def __init__(
        self,
        networks: Sequence[SequenceAutoencoder],
        spectra: Frames,
        framing: Framing,
        *,
        batch_size: int,
        learning_rate: float,
        bf16: bool,
        device: str,
    ) -> None:
        self._windows, self._batch_size = Windows(spectra, framing, device), batch_size
        self.optimisers = [adamw(network.parameters(), learning_rate) for network in networks]
        self.steppers = [
            Stepper(
                partial(_loss, network, self._windows, threshold_db),
                optimiser,
                bf16,
                _MAX_GRADIENT_NORM,
                not self._windows.streams,
            )
            for network, threshold_db, optimiser in zip(networks, framing.thresholds_db, self.optimisers, strict=True)
        ]
        self._paces = deque([0.0], maxlen=32)

    @property
    def seconds_a_frame(self) -> float:
        """The recent pace. A median that starts at zero, since first batches pay for setting kernels up."""
        return statistics.median_low(self._paces)

    def run_epoch(self, rng: np.random.Generator, must_stop: Callable[[], bool] | None = None) -> float:
        """The mean loss. `must_stop` is asked after each batch; without it, a GPU is waited for only at the end."""
        lengths, device = self._windows.lengths, self._windows.device
        batches = shuffled_batches(lengths, self._batch_size, rng, pool=_SORTED_BATCHES)
        for batch in upload(batches, lengths, device):
            started = time.perf_counter()
            for stepper in self.steppers:
                stepper.step(*batch)
            if must_stop is None:
                continue
            if batch.clips.is_cuda:
                torch.cuda.synchronize(device)  # or the clock would not see the work that is queued
            self._paces.append((time.perf_counter() - started) / (len(batch.clips) * batch.width))
            if must_stop():
                break
        return float(np.mean([stepper.mean_loss() for stepper in self.steppers]))


@torch.no_grad()
def represent(
    networks: Sequence[SequenceAutoencoder], spectra: Frames, framing: Framing, names: tuple[str, ...], device: str
) -> dict[str, NDArray[np.float32]]:
    """[clips, networks × dimensions] for each name: the mean over a clip's windows, computed in float32."""
    windows = Windows(spectra, framing, device)
    batch_size = max(1, _FRAMES_A_SCORING_BATCH[torch.device(device).type] // int(windows.lengths.max()))
    batches = sorted_batches(windows.lengths, batch_size)
    shares = (windows.lengths / spectra.lengths[windows.clips]).astype(np.float32)
    totals: dict[str, NDArray[np.float32]] = {}
    for rows, batch in zip(batches, upload(batches, windows.lengths, device), strict=True):
        results = [
            network.represent(*windows.batch(threshold_db, *batch), names)
            for network, threshold_db in zip(networks, framing.thresholds_db, strict=True)
        ]
        for name in names:
            vectors = torch.cat([result[name] for result in results], dim=1).cpu().numpy()
            if name not in totals:
                totals[name] = np.zeros((len(spectra), vectors.shape[1]), np.float32)
            np.add.at(totals[name], windows.clips[rows], vectors * shares[rows, None])
    return totals
