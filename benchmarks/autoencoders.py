"""The autoencoders beside plain PyTorch: `python -m benchmarks.autoencoders [--device cuda] [--paper-size]`.

It needs only torch and NumPy. The input is noise with the lengths of short utterances, since speed does not
depend on what is said. On a CPU the networks have the sizes of the CPU search spaces; on a GPU, the paper's.
"""

import argparse
import math
import resource
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness import print_row
from raysearch.features.frames import Frames
from raysearch.networks.autoencoders import (
    AttentionAutoencoder,
    Encoding,
    RecurrentAutoencoder,
    SequenceAutoencoder,
    Shape,
    Timeline,
    delay,
)
from raysearch.training.precision import prefers_bf16
from raysearch.training.reconstruction import Framing, Reconstruction

PAPER_ATTENTION = Shape(bands=160, cell="lstm", layers=2, units=512, dimensions=512, bidirectional_encoder=True)
PAPER_RECURRENT = Shape(bands=256, cell="gru", layers=2, units=256, dimensions=1024, bidirectional_encoder=True)
PAPER_FRAMES = 201  # 4 s at a hop of 20 ms
PAPER_BATCH = 256
SMALL = Shape(bands=64, cell="gru", layers=1, units=128, dimensions=256, bidirectional_encoder=True)


class PlainAutoencoder(nn.Module):
    """The same layers as one would first write them: library RNNs on packed batches, attention step by step."""

    def __init__(self, shape: Shape, alignment_units: int | None) -> None:
        super().__init__()
        rnn, units = nn.GRU if shape.cell == "gru" else nn.LSTM, shape.units
        self.shape, self.attends = shape, alignment_units is not None
        self.encoder = rnn(shape.bands, units, shape.layers, bidirectional=True)
        self.fully_connected = nn.Linear(2 * shape.layers * units, shape.dimensions)
        state_size = units if self.attends else shape.layers * units
        is_state = shape.dimensions == state_size
        self.bridge = nn.Identity() if is_state else nn.Sequential(nn.Linear(shape.dimensions, state_size), nn.Tanh())
        self.decoder = rnn(shape.bands + (2 * units if self.attends else shape.dimensions), units, shape.layers)
        self.projection = nn.Linear(units, shape.bands)
        if alignment_units is not None:
            self.query_layer = rnn(shape.bands, units)
            self.query = nn.Linear(units, alignment_units, bias=False)
            self.key = nn.Linear(2 * units, alignment_units, bias=False)
            self.vector = nn.Linear(alignment_units, 1, bias=False)

    def state(self, hidden: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return hidden.contiguous() if self.shape.cell == "gru" else (hidden.contiguous(), torch.zeros_like(hidden))

    def decode(self, encoding: Encoding, target: Tensor, timeline: Timeline) -> Tensor:
        inputs, initial = delay(target), self.bridge(encoding.vector)
        if not self.attends:
            inputs = torch.cat([inputs, encoding.vector.expand(len(inputs), -1, -1)], dim=-1)
            return self.decoder(inputs, self.state(torch.stack(initial.chunk(self.shape.layers, dim=-1))))[0]
        query_state, state = self.state(initial[None]), self.state(initial.repeat(self.shape.layers, 1, 1))
        keys, states, outputs = self.key(encoding.states), encoding.states.transpose(0, 1).contiguous(), []
        for frame in inputs.split(1):
            query, query_state = self.query_layer(frame, query_state)
            scores = self.vector(torch.tanh(self.query(query) + keys))[..., 0]
            weights = scores.masked_fill(~timeline.is_real, -torch.inf).softmax(dim=0)
            output, state = self.decoder(torch.cat([frame, (weights.T[:, None] @ states).transpose(0, 1)], -1), state)
            outputs.append(output)
        return torch.cat(outputs)

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """`frames` is [steps, batch, bands]; `lengths` is on the CPU."""
        timeline = Timeline(lengths.to(frames.device), len(frames))
        states, last = self.encoder(nn.utils.rnn.pack_padded_sequence(frames, lengths, enforce_sorted=False))
        last = last if self.shape.cell == "gru" else last[0]
        vector = self.fully_connected(last.transpose(0, 1).flatten(1)).tanh()
        target = timeline.reverse(frames)
        decoded = self.decode(Encoding(nn.utils.rnn.pad_packed_sequence(states)[0], vector), target, timeline)
        return (self.projection(decoded).tanh() - target)[timeline.is_real].square().mean()


def build_pair(shape: Shape, alignment_units: int | None, device: str) -> tuple[PlainAutoencoder, SequenceAutoencoder]:
    plain = PlainAutoencoder(shape, alignment_units)
    ours = AttentionAutoencoder(shape, alignment_units) if alignment_units else RecurrentAutoencoder(shape, False)
    assert len({sum(weights.numel() for weights in network.parameters()) for network in (plain, ours)}) == 1
    return plain.to(device), ours.to(device)


def our_training(network: SequenceAutoencoder, spectra: Frames, batch_size: int, device: str) -> Reconstruction:
    framing, bf16 = Framing(int(spectra.lengths.max()), (-math.inf,)), prefers_bf16(device, wide=True)
    return Reconstruction(
        [network], spectra, framing, batch_size=batch_size, learning_rate=1e-4, bf16=bf16, device=device
    )


def noise(lengths: np.ndarray, bands: int) -> Frames:
    rng = np.random.default_rng(0)
    return Frames.of([rng.uniform(-1, 1, (length, bands)).astype(np.float32) for length in lengths])


def seconds(work: Callable[[], object], device: str) -> float:
    """The fastest of a few runs: the first ones choose kernels and capture graphs. CPU time on a CPU."""
    clock, times = time.process_time if device == "cpu" else time.perf_counter, []
    for _ in range(3 if device == "cpu" else 5):
        started = clock()
        work()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(clock() - started)
    return min(times)


def report(work: str, baseline: float, ours: float, unit: str, target: float | None) -> None:
    print_row(work, baseline=baseline, ours=ours, unit=unit, ratio=baseline / ours, target=target)


def describe(shape: Shape, batch_size: int, device: str) -> str:
    return f"{shape.layers} x {shape.units} {shape.cell}, {shape.bands} bands, batch {batch_size}, {device}"


def time_decoder(shape: Shape, alignment_units: int, steps: int, batch_size: int, device: str) -> None:
    """Forward and backward, both in float32."""
    random = partial(torch.rand, device=device, requires_grad=True)
    encoding = Encoding(random(steps, batch_size, 2 * shape.units), random(batch_size, shape.dimensions))
    target = torch.rand(steps, batch_size, shape.bands, device=device)
    timeline = Timeline(torch.full((batch_size,), steps, device=device), steps)

    def run(network: PlainAutoencoder | SequenceAutoencoder) -> None:
        network.decode(encoding, target, timeline).sum().backward()

    plain, ours = (seconds(partial(run, network), device) for network in build_pair(shape, alignment_units, device))
    report(f"attention decoder, {steps} steps: {describe(shape, batch_size, device)}", plain, ours, "s", None)


def time_epoch(shape: Shape, alignment_units: int | None, steps: int, batch_size: int, device: str) -> None:
    rng = np.random.default_rng(0)
    spectra = noise(rng.integers(steps * 3 // 8, steps + 1, 12 * batch_size), shape.bands)
    plain, ours = build_pair(shape, alignment_units, device)
    clips = [torch.from_numpy(clip) for clip in spectra]
    optimiser = torch.optim.Adam(plain.parameters(), 1e-4)

    def plain_epoch() -> None:
        for batch in torch.randperm(len(clips)).split(batch_size):
            frames = nn.utils.rnn.pad_sequence([clips[clip] for clip in batch]).to(device)
            loss = plain(frames, torch.from_numpy(spectra.lengths)[batch])
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(plain.parameters(), 2.0)
            optimiser.step()
            loss.item()

    baseline = seconds(plain_epoch, device)
    our_seconds = seconds(partial(our_training(ours, spectra, batch_size, device).run_epoch, rng), device)
    name = "attention_autoencoder" if alignment_units else "autoencoder"
    report(f"{name} epoch, {len(clips)} clips: {describe(shape, batch_size, device)}", baseline, our_seconds, "s", 2)


def measure_paper_step(batch_size: int, device: str) -> None:
    """The baseline is the limit. On a CPU the figure is the whole process's peak, torch included."""
    spectra = noise(np.full(batch_size, PAPER_FRAMES), PAPER_ATTENTION.bands)
    network = AttentionAutoencoder(PAPER_ATTENTION, alignment_units=512).to(device)
    our_training(network, spectra, batch_size, device).run_epoch(np.random.default_rng(0))
    if device == "cpu":
        peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    else:
        peak_bytes = torch.cuda.max_memory_reserved()
    work = f"peak memory of an attention step, 4 s: {describe(PAPER_ATTENTION, batch_size, device)}"
    report(work, 12, peak_bytes / 1e9, "GB", 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="unused: accepted as by every benchmark")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--paper-size", action="store_true", help="measure one step's memory instead of speed")
    parser.add_argument("--batch-size", type=int, default=PAPER_BATCH, help="at paper size")
    options = parser.parse_args()
    torch.manual_seed(0)
    if options.paper_size:
        measure_paper_step(options.batch_size, options.device)
    elif options.device == "cpu":
        time_decoder(SMALL, 32, 101, 32, "cpu")
        time_epoch(SMALL, None, 101, 32, "cpu")
        time_epoch(SMALL, 32, 101, 32, "cpu")
    else:
        time_decoder(PAPER_ATTENTION, 512, PAPER_FRAMES, options.batch_size, "cuda")
        time_epoch(PAPER_RECURRENT, None, 101, options.batch_size, "cuda")
        time_epoch(PAPER_ATTENTION, 512, PAPER_FRAMES, options.batch_size, "cuda")


if __name__ == "__main__":
    main()
