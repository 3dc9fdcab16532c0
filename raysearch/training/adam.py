"""Fused AdamW on torch's functional form: `torch.optim.Optimizer` imports the compiler, a second or more a worker."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Weight decay is decoupled. All state is on the parameters' device, so a CUDA graph can hold a step."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        learning_rate: float,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.device = self.parameters[0].device
        self.learning_rate = torch.tensor(learning_rate, device=self.device)
        """Change it with `fill_`: captured graphs read this very tensor."""
        self._weight_decay, self._betas = weight_decay, betas
        self._means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._steps = [torch.zeros((), device=self.device) for _ in self.parameters]

    @torch.no_grad()
    def step(self) -> None:
        """Applies the gradients and clears them."""
        gradients = {index: p.grad for index, p in enumerate(self.parameters) if p.grad is not None}
        adam(
            [self.parameters[index] for index in gradients],
            list(gradients.values()),
            [self._means[index] for index in gradients],
            [self._squares[index] for index in gradients],
            [],
            [self._steps[index] for index in gradients],
            fused=True,
            capturable=self.device.type == "cuda",
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=self.learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        self.clear_gradients()

    def clear_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name."""
        groups = {"mean": self._means, "square": self._squares, "step": self._steps}
        return {f"{name}.{index}": tensor for name, group in groups.items() for index, tensor in enumerate(group)}
