"""From a sequence of states to one vector, leaving padding out."""

from typing import Literal

import torch
from torch import Tensor, nn

from raysearch.networks.encoder import valid_frames

PoolingKind = Literal["mean", "statistics", "attention", "attentive_statistics"]


class Pooling(nn.Module):
    """A weighted mean over time; the `statistics` kinds append the weighted standard deviation."""

    def __init__(self, kind: PoolingKind, width: int) -> None:
        super().__init__()
        self.with_deviation = kind in ("statistics", "attentive_statistics")
        self.size = 2 * width if self.with_deviation else width
        self.score = None
        if kind in ("attention", "attentive_statistics"):
            self.score = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1, bias=False))

    def weights(self, states: Tensor, lengths: Tensor) -> Tensor:
        """[batch, time], from states [batch, time, width]."""
        valid = valid_frames(lengths, states.shape[1])
        if self.score is None:
            return valid / lengths[:, None]
        return self.score(states)[..., 0].float().masked_fill(~valid, -torch.inf).softmax(1)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        weights = self.weights(states, lengths)[..., None]
        mean = (weights * states).sum(1)
        if not self.with_deviation:
            return mean
        variance = (weights * (states - mean[:, None]).square()).sum(1)
        return torch.cat([mean, (variance + 1e-5).sqrt()], 1)  # a single frame has no spread, and sqrt no slope there


def per_frame(weights: Tensor, stride: int, frames: int) -> Tensor:
    """Attention [queries, steps] over steps of `stride` frames each, as [queries, frames]."""
    spread = weights.repeat_interleave(stride, 1)[:, :frames]
    return spread / spread.sum(1, keepdim=True)
