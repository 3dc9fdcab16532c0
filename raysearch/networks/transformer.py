"""The encoder-only Transformer of Modi, Patel and Patil, "Attentions for Short Duration Speech Classification"."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from raysearch.networks.dropout import Dropout
from raysearch.networks.encoder import Encoder, valid_frames
from raysearch.networks.feed_forward import FeedForward
from raysearch.networks.pooling import Pooling, PoolingKind, per_frame
from raysearch.networks.self_attention import Group, Packing, SelfAttention

Projection = Literal["linear", "scaled", "none"]


class Layer(nn.Module):
    """Post-norm, with dropout on the residual paths only."""

    def __init__(self, width: int, heads: int, ffn_width: int, dropout: float) -> None:
        super().__init__()
        self.attention = SelfAttention(width, heads)
        self.ffn = FeedForward(width, ffn_width)
        self.attention_norm, self.ffn_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = Dropout(dropout)

    def forward(self, rows: Tensor, groups: list[Group]) -> Tensor:
        rows = self.attention_norm(rows + self.dropout(self.attention(rows, groups)))
        return self.ffn_norm(rows + self.dropout(self.ffn(rows)))


class Transformer(Encoder):
    """`stride` neighbouring frames make one token. `flatten` joins the states of a whole window end to end."""

    wide = True
    positions: Tensor

    def __init__(
        self,
        dimensions: int,
        window: int,
        *,
        layers: int,
        heads: int,
        width: int,
        ffn_width: int,
        dropout: float = 0.1,
        input_dropout: float = 0.0,
        projection: Projection = "linear",
        positions: bool = True,
        stride: int = 1,
        pooling: PoolingKind | Literal["flatten"] = "mean",
    ) -> None:
        super().__init__()
        tokens = -(-window // stride)
        self.stride = stride
        self.project = nn.Identity() if projection == "none" else nn.Linear(dimensions * stride, width)
        self.gain = width**0.5 if projection == "scaled" else 1.0
        self.register_buffer("positions", _sinusoids(tokens, width) * positions, persistent=False)
        self.input_dropout = Dropout(input_dropout)
        self.layers = nn.ModuleList(Layer(width, heads, ffn_width, dropout) for _ in range(layers))
        self.pooling = None if pooling == "flatten" else Pooling(pooling, width)
        self.fixed_window = self.pooling is None
        self.size = tokens * width if self.pooling is None else self.pooling.size

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        tokens, lengths = self._tokens(frames, lengths)
        packing = Packing(lengths, tokens.shape[1])
        rows = packing.pack(tokens)
        for layer in self.layers:
            rows = layer(rows, packing.groups)
        states = packing.unpack(rows)
        if self.pooling is None:
            return (states * valid_frames(lengths, states.shape[1])[..., None]).flatten(1)
        return self.pooling(states, lengths)

    def attention(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """The last layer's self-attention, averaged over its heads."""
        length = int(lengths[0])
        tokens, lengths = self._tokens(frames[:, :length], lengths)
        rows, groups = tokens[0], Packing(lengths, tokens.shape[1]).groups
        *earlier, last = self.layers
        for layer in earlier:
            rows = layer(rows, groups)
        assert isinstance(last, Layer)
        return per_frame(last.attention.weights(rows).mean(0), self.stride, length)

    def _tokens(self, frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if self.stride > 1:
            frames = functional.pad(frames, (0, 0, 0, -frames.shape[1] % self.stride))
            frames = frames.reshape(frames.shape[0], -1, self.stride * frames.shape[2])
            lengths = (lengths + self.stride - 1) // self.stride
        tokens = self.positions[: frames.shape[1]].add(self.project(frames), alpha=self.gain)
        return self.input_dropout(tokens), lengths


def _sinusoids(time: int, width: int) -> Tensor:
    """[time, width]: the sines, then the cosines."""
    angles = torch.arange(time)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.cat([angles.sin(), angles.cos()], 1)[:, :width]
