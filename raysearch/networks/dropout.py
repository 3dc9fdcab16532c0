"""Dropout that spends 16 random bits an element: on a CPU, drawing the mask is most of dropout's cost."""

import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0 or input.is_cuda:
            return super().forward(input)
        dropped = round(self.p * _LEVELS)
        words = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(1 << 63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape).float()
        return input * draws.ge_(dropped - _LEVELS // 2).mul_(_LEVELS / (_LEVELS - dropped))
