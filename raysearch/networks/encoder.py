"""What the supervised networks share: input scaling, an encoder that sums up a window, and a linear head."""

from typing import Literal

import torch
from torch import Tensor, nn

Scaling = Literal["none", "corpus", "clip"]


def valid_frames(lengths: Tensor, width: int) -> Tensor:
    """[batch, width]: true where a frame is not padding."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]


def is_for_a_graph(tensor: Tensor) -> bool:
    """Whether a CUDA graph or an export may record the work, which rules out a CPU's short cuts."""
    return tensor.is_cuda or torch.compiler.is_exporting()


class Encoder(nn.Module):
    """Maps frames [batch, time, dimensions], zero beyond their lengths [batch], to [batch, size]."""

    size: int
    fixed_window = False
    """Whether padding affects the result, so that every batch must be padded to the whole window."""
    wide = False
    """Whether large matrix products dominate a step, so that bfloat16 pays on a CPU too."""
    is_costly = False
    """Whether an export must spare it the padding to a whole window."""
    starts_fitted = False
    """Whether the head is fitted before the first epoch."""

    def pretrained_parameters(self) -> list[Tensor]:
        """Those that start from what was learnt elsewhere, and may be given a rate of their own."""
        return []

    def attention(self, frames: Tensor, lengths: Tensor) -> Tensor | None:
        """[queries, time] for a batch of one; each row sums to 1."""
        return None


class SupervisedNetwork(nn.Module):
    """Its state holds the statistics of its training data, so the state alone restores it."""

    input_mean: Tensor
    input_std: Tensor
    target_mean: Tensor
    target_std: Tensor

    def __init__(
        self,
        encoder: Encoder,
        dimensions: int,
        outputs: int,
        window: int,
        scaling: Scaling,
        head_dropout: float = 0.0,
        least_std: float = 1.0,
    ) -> None:
        """A feature that varies by less than `least_std`, such as a band above a telephone's, is not blown up."""
        super().__init__()
        self.encoder, self.window, self.scaling, self.least_std = encoder, window, scaling, least_std
        self.dropout = nn.Dropout(head_dropout)
        self.head = nn.Linear(encoder.size, outputs)
        self.register_buffer("input_mean", torch.zeros(dimensions))
        self.register_buffer("input_std", torch.ones(dimensions))
        self.register_buffer("target_mean", torch.zeros(outputs))
        self.register_buffer("target_std", torch.ones(outputs))

    def pretrained_parameters(self) -> list[Tensor]:
        """A head that was fitted to a pretrained encoder is as easily spoilt."""
        return [*self.encoder.pretrained_parameters(), *self.head.parameters()] if self.encoder.starts_fitted else []

    def scale(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """The encoder's input, from frames [batch, time, dimensions] with anything in their padding."""
        valid = valid_frames(lengths, frames.shape[1])[..., None].to(frames.dtype)
        mean = self.input_mean
        if self.scaling == "clip":
            mean = (frames * valid).sum(1, keepdim=True) / lengths[:, None, None]
        return (frames - mean) / self.input_std * valid

    def forward(self, scaled: Tensor, lengths: Tensor) -> Tensor:
        """[batch, outputs]: logits, or standardised values."""
        return self.head(self.dropout(self.encoder(scaled, lengths))).float()
