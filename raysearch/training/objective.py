"""What a supervised network minimises."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from raysearch.tasks import Outputs, Targets, Task


class Objective:
    """The mean over a task's parts of the cross-entropy, or of the squared error of standardised values.

    The training `targets` set the values' scale and the classes' weights. An unknown target has no weight.
    """

    def __init__(self, task: Task, targets: Targets, balance_classes: bool, label_smoothing: float) -> None:
        self.mean, self.std = task.units(targets)
        self._parts, self._smoothing = task.parts, label_smoothing
        self._class_weights = []
        for part in self._parts:
            own, classes = part.targets(targets), len(part.task.classes)
            counts = np.bincount(own[~np.isnan(own)].astype(np.int64), minlength=classes) if classes else np.ones(1)
            balanced = counts.sum() / max(int(np.count_nonzero(counts)), 1) / counts.clip(min=1)
            self._class_weights.append(balanced if balance_classes else np.ones(len(counts)))

    def encode(self, targets: Targets) -> Tensor:
        """[clips, parts, 2]: each goal, and its weight."""
        encoded = np.zeros((len(targets), len(self._parts), 2), np.float32)
        for at, (part, weights) in enumerate(zip(self._parts, self._class_weights, strict=True)):
            rows = ~np.isnan(part.targets(targets))
            own = part.targets(targets)[rows]
            encoded[rows, at, 0] = (own - self.mean[part.outputs][0]) / self.std[part.outputs][0]
            encoded[rows, at, 1] = weights[own.astype(np.int64)] if part.task.classes else 1
        return torch.from_numpy(encoded)

    def __call__(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        losses = [
            functional.cross_entropy(
                outputs[:, part.outputs], encoded[:, at, 0].long(), reduction="none", label_smoothing=self._smoothing
            )
            if part.task.classes
            else (outputs[:, part.outputs][:, 0] - encoded[:, at, 0]).square()
            for at, part in enumerate(self._parts)
        ]
        # Not divided by the batch's own weights, which would undo the balance in batches without a rare class.
        return (torch.stack(losses, 1) * encoded[..., 1]).mean()

    def of_predictions(self, outputs: Outputs, targets: Targets) -> float:
        """The loss of outputs in the labels' units."""
        return float(self(torch.from_numpy((outputs - self.mean) / self.std).float(), self.encode(targets)))
