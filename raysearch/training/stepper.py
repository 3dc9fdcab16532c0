"""One optimisation step for any loss, and the one host sync of an epoch."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW

from raysearch.training.graphs import Graphed
from raysearch.training.precision import autocast


class Stepper:
    """`step(*arguments)` minimises `loss(*arguments)`, a scalar; `step(*batch)` suits a `batches.Batch`.

    On a GPU the whole step is captured (see `Graphed`), so `loss` must not read tensors on the host there,
    and what varies between calls must come in its arguments or in tensors that are changed in place.
    """

    def __init__(
        self,
        loss: Callable[..., Tensor],
        optimiser: AdamW,
        bf16: bool = False,
        max_gradient_norm: float | None = None,
        capture: bool = True,
    ) -> None:
        device = optimiser.param_groups[0]["params"][0].device
        self._total = torch.zeros((), device=device)
        self._steps = 0
        # Not a bound method: a reference cycle would leave a finished trial's GPU memory to the collector.
        work = partial(_step, loss, optimiser, bf16, max_gradient_norm, self._total)
        self.graphed = Graphed(work, device, capture)

    def step(self, *arguments: Any) -> None:
        self.graphed(*arguments)
        self._steps += 1

    def mean_loss(self) -> float:
        """Over the steps since the last call. It waits for the device, so call it once an epoch."""
        mean = self._total.item() / max(self._steps, 1)
        self._total.zero_()
        self._steps = 0
        if not math.isfinite(mean):
            raise FloatingPointError("Training diverged: the loss is no longer finite.")
        return mean


def _step(
    loss: Callable[..., Tensor],
    optimiser: AdamW,
    bf16: bool,
    max_gradient_norm: float | None,
    total: Tensor,
    *arguments: Any,
) -> None:
    optimiser.zero_grad()  # a failed capture may have left some
    with autocast(str(total.device), bf16):
        value = loss(*arguments)
    value.backward()
    if max_gradient_norm is not None:
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        torch.nn.utils.clip_grad_norm_(parameters, max_gradient_norm, foreach=True)
    optimiser.step()
    optimiser.zero_grad()
    total.add_(value.detach())
