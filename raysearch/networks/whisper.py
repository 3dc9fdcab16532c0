"""Whisper's encoder (Radford and others, 2022), for clips of any length up to its 30 s.

The library's own insists on the whole 30 s and takes seconds to import. Weights go by its names.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from raysearch.networks.encoder import valid_frames


class WhisperShape(NamedTuple):
    """By the names in a model's `config.json`."""

    num_mel_bins: int
    d_model: int
    encoder_layers: int
    encoder_attention_heads: int
    encoder_ffn_dim: int
    max_source_positions: int


class Whisper(nn.Module):
    def __init__(self, shape: WhisperShape) -> None:
        super().__init__()
        self.shape, width = shape, shape.d_model
        self.conv1 = nn.Conv1d(shape.num_mel_bins, width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.embed_positions = nn.Embedding.from_pretrained(torch.zeros(shape.max_source_positions, width))
        self.layers = nn.ModuleList(_Layer(shape) for _ in range(shape.encoder_layers))
        self.layer_norm = nn.LayerNorm(width)

    def states(self, log_mel: Tensor, lengths: Tensor | None = None, neurons: int = 0) -> Iterator[Tensor]:
        """[batch, half the frames, width + neurons] before the first layer and after each.

        log_mel: [batch, frames, bands], zero beyond the lengths [batch]. A state is followed by the activity of the
        first `neurons` in the feed-forward block that made it, or by zeros.
        """
        state, valid = functional.gelu(self.conv1(log_mel.mT)), None
        if lengths is not None:
            state = state * valid_frames(lengths, state.shape[2])[:, None]
            valid = valid_frames(halved(lengths), halved(state.shape[2]))[:, None, None]
        state = functional.gelu(self.conv2(state)).mT.contiguous()
        state = state + self.embed_positions.weight[: state.shape[1]]
        activity = state.new_zeros(*state.shape[:2], neurons)

        def widened(state: Tensor) -> Tensor:
            return torch.cat([state, activity[..., :neurons].to(state.dtype)], 2) if neurons else state

        for layer in self.layers:
            yield widened(state)
            state, activity = layer(state, valid)
        yield widened(self.layer_norm(state))


def halved[Size: (int, Tensor)](frames: Size) -> Size:
    return (frames + 1) // 2


class _Layer(nn.Module):
    def __init__(self, shape: WhisperShape) -> None:
        super().__init__()
        width = shape.d_model
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.self_attn = _Attention(width, shape.encoder_attention_heads)
        self.fc1, self.fc2 = nn.Linear(width, shape.encoder_ffn_dim), nn.Linear(shape.encoder_ffn_dim, width)

    def forward(self, state: Tensor, valid: Tensor | None) -> tuple[Tensor, Tensor]:
        """The next state, and the feed-forward neurons' activity."""
        state = state + self.self_attn(self.self_attn_layer_norm(state), valid)
        activity = functional.gelu(self.fc1(self.final_layer_norm(state)))
        return state + self.fc2(activity), activity


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.k_proj = heads, nn.Linear(width, width, bias=False)
        self.q_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(3))

    def forward(self, state: Tensor, valid: Tensor | None) -> Tensor:
        queries, keys, values = (
            project(state).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        if queries.is_cpu and queries.dtype == torch.bfloat16:  # There the fused kernel is half as fast on short clips.
            scores = queries * queries.shape[3] ** -0.5 @ keys.mT
            mixed = (scores if valid is None else scores.masked_fill(~valid, -torch.inf)).softmax(3) @ values
        else:
            mixed = functional.scaled_dot_product_attention(queries, keys, values, valid)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))
