"""The two sequence-to-sequence autoencoders of Amiriparian et al. (2020).

Batches are padded on the right and never packed. Every recurrence starts at a clip's first real frame, a
backward one on the clip reversed within its own length, so padding comes last and reaches no real state.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from raysearch.networks.additive_attention import AdditiveAttention
from raysearch.networks.recurrent_cells import Cell, RecurrentLayer

Pooling = Literal["last", "mean", "statistics"]
"""How states over time become one vector: the last (the paper's), their mean, or mean and deviation."""


@dataclass(frozen=True)
class Shape:
    bands: int
    cell: Cell
    layers: int
    units: int
    dimensions: int
    """Of the fully connected layer after the encoder."""
    bidirectional_encoder: bool
    pooling: Pooling = "last"


class Timeline:
    """Which steps of a time-major batch [steps, batch, ...] are real."""

    def __init__(self, lengths: Tensor, steps: int) -> None:
        step = torch.arange(steps, device=lengths.device)[:, None]
        clip = torch.arange(len(lengths), device=lengths.device)
        self.lengths = lengths
        self.is_real = step < lengths  # [steps, batch]
        self._mirror = (torch.where(self.is_real, lengths - 1 - step, step) * len(lengths) + clip).flatten()
        self._last = (lengths - 1) * len(lengths) + clip

    def reverse(self, sequence: Tensor) -> Tensor:
        return sequence.flatten(0, 1).index_select(0, self._mirror).view(sequence.shape)

    def pool(self, states: Tensor, pooling: Pooling) -> Tensor:
        if pooling == "last":
            return states.flatten(0, 1).index_select(0, self._last)
        share = (self.is_real / self.lengths)[..., None]
        mean = (states * share).sum(0)
        if pooling == "mean":
            return mean
        variance = ((states - mean).square() * share).sum(0)
        return torch.cat([mean, (variance + 1e-6).sqrt()], dim=-1)


def delay(sequence: Tensor) -> Tensor:
    """Teacher forcing: a zero frame, then all but the last of [steps, batch, bands]."""
    return functional.pad(sequence[:-1], (0, 0, 0, 0, 1, 0))


@dataclass(frozen=True)
class Encoding:
    states: Tensor  # [steps, batch, directions × units], of the top layer
    vector: Tensor  # [batch, dimensions]


class RecurrentEncoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.pooling = shape.pooling
        directions = 2 if shape.bidirectional_encoder else 1
        self.state_size = directions * shape.units
        inputs = [shape.bands] + [self.state_size] * (shape.layers - 1)
        self.forwards = nn.ModuleList(RecurrentLayer(shape.cell, size, shape.units) for size in inputs)
        self.backwards = nn.ModuleList(
            RecurrentLayer(shape.cell, size, shape.units) for size in inputs if shape.bidirectional_encoder
        )
        pooled_size = shape.layers * self.state_size * (2 if shape.pooling == "statistics" else 1)
        self.fully_connected = nn.Linear(pooled_size, shape.dimensions)

    def forward(self, frames: Tensor, timeline: Timeline) -> Encoding:
        states, pooled = frames, []
        for depth, layer in enumerate(self.forwards):
            inputs, states = states, layer(states)
            pooled.append(timeline.pool(states, self.pooling))
            if self.backwards:
                backward = self.backwards[depth](timeline.reverse(inputs))
                pooled.append(timeline.pool(backward, self.pooling))
                states = torch.cat([states, timeline.reverse(backward)], dim=-1)
        return Encoding(states, self.fully_connected(torch.cat(pooled, dim=-1)).tanh())


class DecoderStack(nn.Module):
    """Layers that all run in one direction. The first also reads the context vector."""

    def __init__(self, shape: Shape, inputs: int, context_size: int = 0) -> None:
        super().__init__()
        upper = (RecurrentLayer(shape.cell, shape.units, shape.units) for _ in range(shape.layers - 1))
        self.layers = nn.ModuleList([RecurrentLayer(shape.cell, inputs, shape.units, context_size), *upper])

    def forward(self, inputs: Tensor, initial: Tensor, context: Tensor | None = None) -> Tensor:
        """The top layer's states. `initial` is [batch, layers × units]."""
        for layer, state in zip(self.layers, initial.chunk(len(self.layers), dim=-1), strict=True):
            inputs, context = layer(inputs, state, context), None
        return inputs


def _bridge(dimensions: int, state_size: int) -> nn.Module:
    """From the encoder's vector to the decoder's first states, which it is itself where the sizes agree."""
    return nn.Identity() if dimensions == state_size else nn.Sequential(nn.Linear(dimensions, state_size), nn.Tanh())


class SequenceAutoencoder(nn.Module, ABC):
    """Learns to give back its input, reversed. `frames` is [batch, steps, bands] in [-1, 1], `lengths` [batch]."""

    representations: ClassVar[tuple[str, ...]]

    def __init__(self, shape: Shape, decoder_directions: int) -> None:
        super().__init__()
        self.encoder = RecurrentEncoder(shape)
        self.projection = nn.Linear(decoder_directions * shape.units, shape.bands)

    @abstractmethod
    def decode(self, encoding: Encoding, target: Tensor, timeline: Timeline) -> Tensor:
        """Decoder states [steps, batch, width]. The one at a step has not read `target` at that step."""

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """The mean squared error over real frames."""
        encoding, target, timeline = self._encode(frames, lengths)
        reconstruction = self.projection(self.decode(encoding, target, timeline)).to(target.dtype).tanh()
        errors = (reconstruction - target).square().mean(dim=-1)
        return (errors * timeline.is_real).sum() / lengths.sum()

    def represent(self, frames: Tensor, lengths: Tensor, names: tuple[str, ...]) -> dict[str, Tensor]:
        """[batch, dimensions] for each name. The decoder runs only if `state_dec` is asked for."""
        encoding, target, timeline = self._encode(frames, lengths)
        vectors = {"fc_enc": encoding.vector}
        if "state_dec" in names:
            vectors["state_dec"] = timeline.pool(self.decode(encoding, target, timeline), self.encoder.pooling)
        return {name: vectors[name] for name in names}

    def _encode(self, frames: Tensor, lengths: Tensor) -> tuple[Encoding, Tensor, Timeline]:
        timeline = Timeline(lengths, frames.shape[1])
        frames = frames.transpose(0, 1).contiguous()
        return self.encoder(frames, timeline), timeline.reverse(frames), timeline


class RecurrentAutoencoder(SequenceAutoencoder):
    """The encoder's vector starts the decoder and is its context at every step."""

    representations = ("fc_enc",)

    def __init__(self, shape: Shape, bidirectional_decoder: bool) -> None:
        directions = 2 if bidirectional_decoder else 1
        super().__init__(shape, directions)
        self.bridge = _bridge(shape.dimensions, directions * shape.layers * shape.units)
        # The directions meet only at the projection. Joined any earlier, the layer above would read the target.
        self.decoders = nn.ModuleList(DecoderStack(shape, shape.bands, shape.dimensions) for _ in range(directions))

    def decode(self, encoding: Encoding, target: Tensor, timeline: Timeline) -> Tensor:
        initial = self.bridge(encoding.vector).chunk(len(self.decoders), dim=-1)
        states = self.decoders[0](delay(target), initial[0], encoding.vector)
        if len(self.decoders) == 1:
            return states
        backward = self.decoders[1](delay(timeline.reverse(target)), initial[1], encoding.vector)
        return torch.cat([states, timeline.reverse(backward)], dim=-1)


class AttentionAutoencoder(SequenceAutoencoder):
    """The decoder's context at each step is a weighted sum of the encoder's states.

    An extra recurrent layer makes the queries. It reads only the delayed target, which is known in advance,
    so the contexts of all steps are computed together and no Python loop runs over them.
    """

    representations = ("fc_enc", "state_dec")

    def __init__(self, shape: Shape, alignment_units: int) -> None:
        super().__init__(shape, decoder_directions=1)
        self.bridge = _bridge(shape.dimensions, shape.units)
        self.query_layer = RecurrentLayer(shape.cell, shape.bands, shape.units)
        self.attention = AdditiveAttention(shape.units, self.encoder.state_size, alignment_units)
        self.decoder = DecoderStack(shape, shape.bands + self.encoder.state_size)

    def decode(self, encoding: Encoding, target: Tensor, timeline: Timeline) -> Tensor:
        initial, inputs = self.bridge(encoding.vector), delay(target)
        contexts, _ = self._attend(encoding, inputs, initial, timeline)
        inputs = torch.cat([inputs.to(contexts.dtype), contexts.transpose(0, 1)], dim=-1)
        return self.decoder(inputs, initial.repeat(1, len(self.decoder.layers)))

    def alignment(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """[batch, decoder steps, frames]: the attention weights."""
        encoding, target, timeline = self._encode(frames, lengths)
        return self._attend(encoding, delay(target), self.bridge(encoding.vector), timeline)[1]

    def _attend(self, encoding: Encoding, inputs: Tensor, initial: Tensor, timeline: Timeline) -> tuple[Tensor, Tensor]:
        queries = self.query_layer(inputs, initial)
        return self.attention(queries.transpose(0, 1), encoding.states.transpose(0, 1), timeline.is_real.T)
