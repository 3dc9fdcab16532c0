"""Bahdanau's attention for all decoder steps at once, in bounded memory."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

# On a CPU a block should stay in the cache; on a GPU it should fill the device.
CPU_BLOCK_ELEMENTS = 2**18
GPU_BLOCK_ELEMENTS = 2**26


class AdditiveAttention(nn.Module):
    """Equations 2 to 4: e = vᵀ tanh(W query + U state), weights = softmax(e), context = Σ weight × state."""

    def __init__(self, query_size: int, state_size: int, units: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_size, units, bias=False)
        self.key = nn.Linear(state_size, units, bias=False)
        self.vector = nn.Parameter(torch.empty(units).uniform_(-(units**-0.5), units**-0.5))

    def forward(self, queries: Tensor, states: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
        """Contexts [batch, steps, state_size] and weights [batch, steps, frames].

        `queries` is [batch, steps, query_size], `states` [batch, frames, state_size], `is_real` [batch, frames].
        """
        projected, keys = self.query(queries), self.key(states)
        dtype = keys.dtype if keys.is_cuda else self.vector.dtype  # on a CPU, bfloat16 speeds up only products
        # tanh(x) = 2 sigmoid(2x) - 1, and softmax ignores the constant. On some CPUs sigmoid is ten times as fast.
        doubled = (2 * part.to(dtype) for part in (projected, keys, self.vector))
        with torch.autocast(keys.device.type, enabled=False):
            scores = _AdditiveScores.apply(*doubled)
        weights = scores.masked_fill(~is_real[:, None], -torch.inf).softmax(dim=-1)
        return weights @ states, weights


def _blocks(queries: Tensor, keys: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
    """Clips, steps and their part of sigmoid(query + key), which is [batch, steps, frames, units] in all."""
    batch, steps, units = queries.shape
    limit = GPU_BLOCK_ELEMENTS if queries.is_cuda else CPU_BLOCK_ELEMENTS
    steps_a_block = max(1, limit // (keys.shape[1] * units))
    clips_a_block = max(1, steps_a_block // steps)
    queries, keys = queries.contiguous(), keys.contiguous()
    for first_clip in range(0, batch, clips_a_block):
        clips = slice(first_clip, first_clip + clips_a_block)
        for first_step in range(0, steps, steps_a_block):
            rows = slice(first_step, first_step + steps_a_block)
            yield clips, rows, (queries[clips, rows, None] + keys[clips, None]).sigmoid_()


class _AdditiveScores(torch.autograd.Function):
    """vᵀ sigmoid(query + key). Keeps only its inputs for the backward pass, which computes each block again."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, vector: Tensor) -> Tensor:
        ctx.save_for_backward(queries, keys, vector)
        scores = queries.new_empty(*queries.shape[:2], keys.shape[1])
        for clips, rows, block in _blocks(queries, keys):
            scores[clips, rows] = block @ vector
        return scores

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        queries, keys, vector = ctx.saved_tensors
        total_dtype = torch.promote_types(vector.dtype, torch.float32)
        by_query, by_key, by_vector = (torch.zeros_like(part, dtype=total_dtype) for part in (queries, keys, vector))
        for clips, rows, block in _blocks(queries, keys):
            gradient = gradients[0][clips, rows]
            by_vector += (gradient[:, :, None] @ block).sum((0, 1, 2))
            inner = torch.ops.aten.sigmoid_backward(gradient[..., None].expand_as(block), block)
            by_query[clips, rows] = inner.sum(2)
            by_key[clips] += inner.sum(1)
        return (by_query * vector).to(vector.dtype), (by_key * vector).to(vector.dtype), by_vector.to(vector.dtype)
