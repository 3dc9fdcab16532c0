"""AdamW, set up so that a CUDA graph can hold its step and a checkpoint can fill its state."""

from collections.abc import Collection, Iterable

import torch
from torch import Tensor
from torch.optim import AdamW


def adamw(
    parameters: Iterable[Tensor],
    learning_rate: float,
    weight_decay: float = 0.0,
    betas: tuple[float, float] = (0.9, 0.999),
    apart: Collection[Tensor] = (),
) -> AdamW:
    """Change a group's `lr` with `fill_`: captured graphs read that very tensor. `apart` make a second group."""
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    device = trained[0].device
    second = set(apart)
    parts = [parameter for parameter in trained if parameter not in second], list(apart)
    groups = [{"params": part, "lr": torch.tensor(learning_rate, device=device)} for part in parts if part]
    optimiser = AdamW(groups, betas=betas, weight_decay=weight_decay, fused=True, capturable=device.type == "cuda")
    # Torch would make these at the first step, too late for a checkpoint to be read into them.
    for parameter in trained:
        moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
        optimiser.state[parameter] = {"step": torch.zeros((), device=device), **moments}
    return optimiser


def optimiser_tensors(optimiser: AdamW) -> dict[str, Tensor]:
    """The live tensors, by name."""
    states = optimiser.state_dict()["state"]
    return {f"{name}.{index}": tensor for index, state in states.items() for name, tensor in state.items()}
