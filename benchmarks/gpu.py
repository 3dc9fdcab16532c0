"""Training speed on one GPU against plain eager loops, on random features of crema-d-hi's shape.

It needs only torch, timm and NumPy. Both sides get clips that fill the window, so neither has padding to skip.
"""

import argparse
import multiprocessing
import time
from collections.abc import Iterator
from multiprocessing.queues import SimpleQueue
from multiprocessing.synchronize import Barrier
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from benchmarks.harness import print_row
from benchmarks.plain_loop import plain_epochs
from raysearch.features.frames import Frames
from raysearch.networks.encoder import Encoder, SupervisedNetwork
from raysearch.networks.residual import resnest
from raysearch.networks.transformer import Transformer
from raysearch.networks.tuned_encoder import TunedEncoder
from raysearch.networks.whisper import Whisper, WhisperShape
from raysearch.tasks import Classes
from raysearch.training.scoring import Scorer
from raysearch.training.trainer import Regimen, Trainer

TRAIN_CLIPS, DEV_CLIPS, WIDTH, CLASSES, LEARNING_RATE = 273, 91, 36, 5, 5e-5
WARM_UP_EPOCHS = 3  # the second one captures the last of the graphs
FOREVER = 10**9


class Size(NamedTuple):
    """A Transformer, with no layers ResNeSt-50, or a Whisper that is fine-tuned."""

    frames: int
    layers: int = 0
    heads: int = 0
    ffn_width: int = 0
    whisper: WhisperShape | None = None

    @property
    def bands(self) -> int:
        return self.whisper.num_mel_bins if self.whisper else WIDTH


PAPER_TRANSFORMERS = [Size(32, 6, 6, 66), Size(94, 2, 3, 258), Size(157, 2, 12, 258), Size(32, 6, 6, 1023)]
PAPER_RESNEST = [Size(94)]
WHISPER_BASE = [Size(250, whisper=WhisperShape(80, 512, 6, 8, 2048, 1500))]


class PlainTransformer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        layer: Any = nn.TransformerEncoderLayer(WIDTH, size.heads, size.ffn_width, 0.1, batch_first=True)
        layer.self_attn.dropout, layer.dropout = 0.0, nn.Identity()
        self.encoder = nn.TransformerEncoder(layer, size.layers, enable_nested_tensor=False)
        self.project, self.head = nn.Linear(WIDTH, WIDTH), nn.Linear(size.frames * WIDTH, CLASSES)
        self.positions = nn.Buffer(torch.randn(size.frames, WIDTH))

    def forward(self, frames: Tensor) -> Tensor:
        return self.head(self.encoder(self.project(frames) + self.positions).flatten(1))


class PlainWhisper(nn.Module):
    def __init__(self, shape: WhisperShape) -> None:
        super().__init__()
        self.body, self.head = Whisper(shape), nn.Linear(shape.d_model, CLASSES)

    def forward(self, frames: Tensor) -> Tensor:
        *_, last = self.body.states(frames)
        return self.head(last.mean(1))


def encoder_of(size: Size) -> Encoder:
    frames, layers, heads, ffn_width, whisper = size
    if whisper:
        return TunedEncoder(Whisper(whisper), whisper.encoder_layers, whisper.encoder_layers, 0, "attentive_statistics")
    if layers:
        return Transformer(
            WIDTH, frames, layers=layers, heads=heads, width=WIDTH, ffn_width=ffn_width, pooling="flatten"
        )
    return resnest(50, 64, radix=2, cardinality=1)


def random_clips(clips: int, size: Size) -> tuple[Tensor, Tensor]:
    return torch.randn(clips, size.frames, size.bands), torch.randint(CLASSES, (clips,))


def plain(size: Size, device: str) -> Iterator[object]:
    (train_x, train_y), (dev_x, dev_y) = random_clips(TRAIN_CLIPS, size), random_clips(DEV_CLIPS, size)
    model: nn.Module
    if size.whisper:
        model = PlainWhisper(size.whisper)
    elif size.layers:
        model = PlainTransformer(size)
    else:
        import timm

        model = timm.create_model("resnest50d", in_chans=1, num_classes=CLASSES)
        train_x, dev_x = train_x.mT[:, None].contiguous(), dev_x.mT[:, None].contiguous()
    return plain_epochs(
        model, train_x, train_y, dev_x, dev_y, epochs=FOREVER, learning_rate=LEARNING_RATE, device=device
    )


def ours(size: Size, device: str) -> Iterator[object]:
    (train_x, train_y), (dev_x, _) = random_clips(TRAIN_CLIPS, size), random_clips(DEV_CLIPS, size)
    network = SupervisedNetwork(encoder_of(size), size.bands, CLASSES, size.frames, "none")
    train, targets = Frames.of(list(train_x.numpy())), train_y.double().numpy()
    trainer = Trainer(network, train, targets, Classes(tuple(map(str, range(CLASSES)))), Regimen(LEARNING_RATE), device)
    scorer = Scorer(network, Frames.of(list(dev_x.numpy())), capture=True)
    while True:
        trainer.train_epoch()
        yield scorer(), trainer.stepper.mean_loss()


def trial(
    loop: Any, sizes: list[Size], device: str, seconds: float, start: Barrier, rates: "SimpleQueue[float]"
) -> None:
    """Trains the sizes an epoch each in turn, and reports its epochs a second."""
    torch.set_num_threads(1)
    fits = [loop(size, device) for size in sizes]
    for fit in fits * WARM_UP_EPOCHS:
        next(fit)
    start.wait(timeout=300)
    began, epochs = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        for fit in fits:
            next(fit)
        epochs += len(fits)
    rates.put(epochs / (time.perf_counter() - began))


def epochs_per_second(loop: Any, sizes: list[Size], trials: int, device: str, seconds: float) -> float:
    """Summed over `trials` processes that share the card, as a sweep's trials do."""
    spawn = multiprocessing.get_context("spawn")
    start, rates = spawn.Barrier(trials), spawn.SimpleQueue()
    processes = [spawn.Process(target=trial, args=(loop, sizes, device, seconds, start, rates)) for _ in range(trials)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        raise SystemExit("A trial failed; its error is above.")
    return sum(rates.get() for _ in processes)


def report(work: str, baseline: float, our_rate: float, target: float) -> None:
    print_row(work, baseline=baseline, ours=our_rate, unit="epochs/s", ratio=our_rate / baseline, target=target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="ignored: the features are random")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=3, help="of each measurement")
    parser.add_argument("--plain-trials", type=int, nargs="+", default=[4, 8, 16], help="the packings to try")
    parser.add_argument("--our-trials", type=int, default=8, help="a sweep puts eight Transformers on a card")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA GPU.")

    def rate(loop: Any, sizes: list[Size], trials: int = 1) -> float:
        return epochs_per_second(loop, sizes, trials, options.device, options.seconds)

    alone, packed = rate(plain, PAPER_TRANSFORMERS), rate(ours, PAPER_TRANSFORMERS, options.our_trials)
    report(f"{options.device}: Transformers against one plain trial", alone, packed, 10)
    best = max([alone] + [rate(plain, PAPER_TRANSFORMERS, trials) for trials in options.plain_trials])
    report(f"{options.device}: Transformers against plain trials at their best packing", best, packed, 2)
    report(f"{options.device}: ResNeSt-50", rate(plain, PAPER_RESNEST), rate(ours, PAPER_RESNEST), 2)
    report(f"{options.device}: fine-tuning Whisper-base", rate(plain, WHISPER_BASE), rate(ours, WHISPER_BASE), 2)


if __name__ == "__main__":
    main()
