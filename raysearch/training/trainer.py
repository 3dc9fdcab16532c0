"""Trains a `SupervisedNetwork` on labelled clips, an epoch at a time."""

import copy
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysearch.features.frames import Frames
from raysearch.networks.encoder import SupervisedNetwork
from raysearch.tasks import Targets, Task
from raysearch.training.augment import Augmentation
from raysearch.training.batches import DeviceClips, shuffled_batches, upload
from raysearch.training.objective import Objective
from raysearch.training.optimiser import adamw, optimiser_tensors
from raysearch.training.precision import prefers_bf16
from raysearch.training.scoring import padded_lengths
from raysearch.training.stepper import Stepper
from raysearch.training.tensors import fill

Schedule = Literal["constant", "cosine"]

_MAX_STATISTICS_CLIPS = 4000
SAMPLE_CLIPS = 10_000
_WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class Regimen:
    learning_rate: float = 1e-3
    pretrained_rate: float = 1e-4
    """For the network's `pretrained_parameters`, along the same schedule."""
    weight_decay: float = 0.0
    beta2: float = 0.999
    batch_size: int = 32
    sorted_batches: int = 1
    """So many batches at a time are sorted by length, to save padding."""
    max_epochs: int = 30
    schedule: Schedule = "constant"
    balance_classes: bool = False
    label_smoothing: float = 0.0
    weight_averaging: float = 0.0
    augmentation: Augmentation = field(default_factory=Augmentation)
    allow_bf16: bool = True
    capture: bool = True
    sampled_epochs: int = 0
    """So many first epochs take only `SAMPLE_CLIPS` of a corpus, so that a poor trial is pruned cheaply."""

    def learning_rate_at(self, epochs: float) -> float:
        """It depends on `max_epochs`, not on when a fit stops, so a refit of n epochs follows the search's first n."""
        if self.schedule == "constant":
            return self.learning_rate
        done = min(epochs / self.max_epochs, 1.0)
        return self.learning_rate * min(done / _WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)


def seed_torch(seed: int, epoch: int, device: str) -> None:
    """Each epoch has its own stream, so a resumed fit draws what an unbroken one would."""
    mixed = int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])
    torch.default_generator.manual_seed(mixed)
    if torch.device(device).type == "cuda":
        torch.cuda.manual_seed(mixed)


class Trainer:
    """`result` is the network to score and keep.

    The rows are the clips and then each of their perturbed copies. An epoch takes one row of each clip, by `shares`.
    """

    def __init__(
        self,
        network: SupervisedNetwork,
        frames: Frames,
        targets: Targets,
        task: Task,
        regimen: Regimen,
        device: str = "cpu",
        seed: int = 0,
        shares: Sequence[float] = (1.0,),
    ) -> None:
        self.objective = Objective(task, targets, regimen.balance_classes, regimen.label_smoothing)
        _fit_scaling(network, frames, self.objective)
        self.result = copy.deepcopy(network).to(device) if regimen.weight_averaging else network
        self._network = network.to(device)
        self._regimen, self._device, self._seed, self._shares = regimen, device, seed, shares
        self._widths = padded_lengths(network, frames.lengths)
        rates = regimen.learning_rate, regimen.weight_decay, (0.9, regimen.beta2)
        self._optimiser = adamw(network.parameters(), *rates, apart=network.pretrained_parameters())
        source, encoded = DeviceClips(frames, device), self.objective.encode(targets).to(device)
        loss = partial(_loss, network, source, encoded, regimen.augmentation, self.objective)
        bf16 = regimen.allow_bf16 and prefers_bf16(device, network.encoder.wide)
        self.stepper = Stepper(loss, self._optimiser, bf16, capture=regimen.capture and not source.streams)
        self.epochs = 0
        self.out_of_time = False
        self._seconds_per_clip = math.inf

    def train_epoch(self, deadline: float | None = None, windows_to_score: int = 0) -> None:
        """Takes at least one step, and breaks off while there is still time to score that many windows."""
        self.epochs += 1
        seed_torch(self._seed, self.epochs, self._device)
        regimen, rng = self._regimen, np.random.default_rng([self._seed, self.epochs])
        clips = len(self._widths) // len(self._shares)
        rows = np.arange(clips) + clips * rng.spawn(1)[0].choice(len(self._shares), clips, p=self._shares)
        if self.epochs <= regimen.sampled_epochs and clips > SAMPLE_CLIPS:
            rows = rng.permutation(rows)[:SAMPLE_CLIPS]
        shuffled = shuffled_batches(self._widths[rows], regimen.batch_size, rng, regimen.sorted_batches)
        batches = upload([rows[batch] for batch in shuffled], self._widths, self._device)
        factors = 1, regimen.pretrained_rate / regimen.learning_rate
        self._network.train()
        for number, batch in enumerate(batches, 1):
            began = time.time()
            rate = regimen.learning_rate_at(self.epochs - 1 + (number - 0.5) / len(batches))
            for group, factor in zip(self._optimiser.param_groups, factors, strict=False):
                group["lr"].fill_(rate * factor)
            self.stepper.step(*batch)
            now = time.time()
            self._seconds_per_clip = min(self._seconds_per_clip, (now - began) / len(batch.clips))
            # Scoring a window costs about half as much as training on it.
            if deadline is not None and now + self._seconds_per_clip * windows_to_score / 2 >= deadline:
                self.out_of_time = True
                break
        if self.result is not self._network:
            self._average()

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a resumed fit needs, by name."""
        parts = {"network": self._network.state_dict(), "adam": optimiser_tensors(self._optimiser)}
        if self.result is not self._network:
            parts["average"] = self.result.state_dict()
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def resume(self, state: Mapping[str, NDArray[Any]], epochs: int) -> None:
        fill(self.state(), state)
        self.epochs = epochs

    def _average(self) -> None:
        """An exponential average over epochs, corrected as Adam's is so that it owes nothing to the initial weights."""
        decay = self._regimen.weight_averaging
        share = (1 - decay) / (1 - decay**self.epochs)
        for mean, latest in zip(self.result.state_dict().values(), self._network.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(latest, share)


def _loss(
    network: SupervisedNetwork,
    source: DeviceClips,
    encoded: Tensor,
    augmentation: Augmentation,
    objective: Objective,
    clips: Tensor,
    width: int,
) -> Tensor:
    return objective(network(*augmentation.draw(network, source, clips, width)), encoded[clips])


def _fit_scaling(network: SupervisedNetwork, frames: Frames, objective: Objective) -> None:
    network.target_mean.copy_(torch.from_numpy(objective.mean))
    network.target_std.copy_(torch.from_numpy(objective.std))
    if network.scaling == "none":
        return
    count, (total, squares) = 0, np.zeros((2, frames.dimensions))
    for clip in range(0, len(frames), -(-len(frames) // _MAX_STATISTICS_CLIPS)):
        # About one window's worth of each clip, so that a long recording counts no more than it does in training.
        sample = frames[clip][:: max(1, frames.lengths[clip] // network.window)].astype(np.float64)
        if network.scaling == "clip":
            sample -= sample.mean(0)
        count += len(sample)
        total += sample.sum(0)
        squares += np.einsum("ij,ij->j", sample, sample)
    mean = total / count
    network.input_mean.copy_(torch.from_numpy(mean))
    network.input_std.copy_(torch.from_numpy(np.sqrt((squares / count - mean**2).clip(min=network.least_std**2))))
