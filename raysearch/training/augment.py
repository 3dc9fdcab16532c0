"""Random changes to a training batch, drawn on the device so that a CUDA graph can hold them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from raysearch.networks.encoder import SupervisedNetwork, valid_frames
from raysearch.training.batches import DeviceClips


@dataclass(frozen=True)
class Augmentation:
    """The first three are the largest share of a clip that is affected; each clip draws its own, from zero up."""

    cut: float = 0.0
    time_mask: float = 0.0
    feature_mask: float = 0.0
    offset_noise: float = 0.0
    """The deviation of a constant added to each feature of a clip, as another microphone or voice would."""

    def draw(self, network: SupervisedNetwork, source: DeviceClips, clips: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """A random window of each clip, scaled: [batch, width, dimensions] and lengths [batch]."""
        whole = source.lengths[clips]
        lengths = whole.clamp(max=width)
        steps = torch.arange(width, device=clips.device)
        positions = steps + _up_to(whole - lengths)[:, None]
        if self.cut:
            start, size = _span(lengths, self.cut)
            positions = positions + (steps >= start[:, None]) * size[:, None]
            lengths = lengths - size
        frames = network.scale(source.at(clips, positions), lengths)
        dimensions = frames.shape[2]
        if self.offset_noise:
            offsets = torch.randn(len(clips), 1, dimensions, device=clips.device) * self.offset_noise
            frames = frames + offsets * valid_frames(lengths, width)[..., None]
        # torchaudio's masks are placed without regard to a clip's length, so many would fall on padding.
        if self.time_mask:
            frames = frames * _outside(*_span(lengths, self.time_mask), width)[:, :, None]
        if self.feature_mask:
            band = _span(torch.full_like(lengths, dimensions), self.feature_mask)
            frames = frames * _outside(*band, dimensions)[:, None, :]
        return frames, lengths


def _up_to(limits: Tensor) -> Tensor:
    """Uniform whole numbers from 0 to each limit."""
    return (torch.rand(limits.shape, device=limits.device) * (limits + 1)).long().minimum(limits)


def _span(lengths: Tensor, share: float) -> tuple[Tensor, Tensor]:
    size = _up_to((lengths * share).long())
    return _up_to(lengths - size), size


def _outside(start: Tensor, size: Tensor, width: int) -> Tensor:
    return valid_frames(start, width) | ~valid_frames(start + size, width)
