"""A Transformer layer's two linear maps, with a ReLU between them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from raysearch.networks.encoder import is_for_a_graph

_BLOCK_VALUES = 400_000
"""The hidden values that are made at a time on a CPU: few enough to be read back from its cache."""


class FeedForward(nn.Sequential):
    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__(nn.Linear(width, hidden_width), nn.ReLU(inplace=True), nn.Linear(hidden_width, width))
        self._block_rows = 16 * max(4, _BLOCK_VALUES // hidden_width // 16)

    def forward(self, input: Tensor) -> Tensor:
        """[rows, width]"""
        if is_for_a_graph(input) or torch.is_autocast_enabled("cpu") or len(input) <= 2 * self._block_rows:
            return super().forward(input)
        widen, widen_bias, narrow, narrow_bias = self.parameters()
        # Rows lie along the last axis, which fills the vector instructions. A row of ones adds the bias for nothing.
        columns = functional.pad(input.T, (0, 0, 0, 1), value=1)
        widen_with_bias = torch.column_stack([widen, widen_bias])
        blocks = [narrow @ (widen_with_bias @ block).relu_() for block in columns.split(self._block_rows, 1)]
        return torch.cat(blocks, 1).T.contiguous() + narrow_bias
