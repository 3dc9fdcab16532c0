"""Convolutions over time, a bidirectional RNN and attention pooling."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from raysearch.networks.dropout import Dropout
from raysearch.networks.encoder import Encoder, valid_frames
from raysearch.networks.pooling import Pooling, PoolingKind, per_frame

Cell = Literal["lstm", "gru"]


class Convolution(nn.Module):
    """Each frame is normalised by itself: BatchNorm's statistics would count the padding."""

    def __init__(self, inputs: int, channels: int, kernel: int, stride: int, dropout: float) -> None:
        super().__init__()
        self.stride = stride
        self.convolve = nn.Conv1d(inputs, channels, kernel, stride, padding=kernel // 2)
        self.finish = nn.Sequential(nn.LayerNorm(channels), nn.ReLU(), Dropout(dropout))

    def forward(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        weight, padding = self.convolve.weight[:, :, None], (0, self.convolve.kernel_size[0] // 2)
        # As an image of one row the states are channels-last as they lie, where Conv1d would copy them twice.
        image = states[:, None].permute(0, 3, 1, 2)
        image = functional.conv2d(image, weight, self.convolve.bias, (1, self.stride), padding)
        states = self.finish(image.squeeze(2).mT)
        lengths = (lengths + self.stride - 1) // self.stride
        return states * valid_frames(lengths, states.shape[1])[..., None], lengths


class Bidirectional(nn.Module):
    """Reverses each clip within its own length: packed sequences are slower, and no CUDA graph can hold them."""

    def __init__(self, cell: Cell, inputs: int, units: int) -> None:
        super().__init__()
        rnn = nn.LSTM if cell == "lstm" else nn.GRU
        self.forwards, self.backwards = rnn(inputs, units, batch_first=True), rnn(inputs, units, batch_first=True)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        clips, time = (torch.arange(size, device=states.device) for size in states.shape[:2])
        mirror = (clips[:, None] * time.shape[0] + (lengths[:, None] - 1 - time) % time.shape[0]).flatten()

        def mirrored(sequences: Tensor) -> Tensor:
            return sequences.flatten(0, 1).index_select(0, mirror).unflatten(0, sequences.shape[:2])

        with torch.autocast(states.device.type, enabled=False):  # rounding errors would pile up from step to step
            states = states.float()
            return torch.cat([self.forwards(states)[0], mirrored(self.backwards(mirrored(states))[0])], 2)


class Crnn(Encoder):
    """The first `halvings` convolutions each halve the frame rate."""

    def __init__(
        self,
        dimensions: int,
        *,
        convolutions: int,
        channels: int,
        kernel: int,
        halvings: int,
        cell: Cell,
        layers: int,
        units: int,
        dropout: float,
        pooling: PoolingKind,
    ) -> None:
        super().__init__()
        self.stride = 1 << halvings
        self.convolutions = nn.ModuleList(
            Convolution(channels if index else dimensions, channels, kernel, 2 if index < halvings else 1, dropout)
            for index in range(convolutions)
        )
        self.layers = nn.ModuleList(
            Bidirectional(cell, 2 * units if index else channels, units) for index in range(layers)
        )
        self.dropout = Dropout(dropout)
        self.pooling = Pooling(pooling, 2 * units)
        self.size = self.pooling.size

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        return self.pooling(*self._states(frames, lengths))

    def attention(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """The pooling weights, as one row."""
        return per_frame(self.pooling.weights(*self._states(frames, lengths)), self.stride, int(lengths[0]))

    def _states(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        for convolution in self.convolutions:
            states, lengths = convolution(states, lengths)
        for layer in self.layers:
            states = self.dropout(layer(states, lengths))
        return states, lengths
