"""Epochs a second on one core, unpruned, against plain PyTorch loops on crema-d-hi."""

import csv
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from benchmarks import plain_sweep
from benchmarks.harness import parser_with_data, print_row
from benchmarks.plain_loop import plain_epochs
from raysearch.audio.decode import load
from raysearch.evaluation.metrics import scorer
from raysearch.families.base import Context, Labelled
from raysearch.families.registry import find_family
from raysearch.features.front_end import extract
from raysearch.spaces.yaml_file import read_yaml
from raysearch.tasks import Classes

ROOT = Path(__file__).parent.parent
# (layers, heads, FFN width): every value that the yardstick's space allows is here.
TRANSFORMERS = [(1, 12, 258), (2, 3, 1023), (3, 6, 66), (4, 4, 258), (5, 2, 66), (6, 6, 1023)]
TRANSFORMER_EPOCHS, CRNN_EPOCHS, RESNEST_EPOCHS, LEARNING_RATE = 5, 30, 1, 1e-3


class PlainCrnn(nn.Module):
    """Our CRNN's default layers, as one would first write them for padded clips."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList([nn.Conv1d(plain_sweep.WIDTH, 64, 5, 2, 2), nn.Conv1d(64, 64, 5, 1, 2)])
        self.finishes = nn.ModuleList(nn.Sequential(nn.LayerNorm(64), nn.ReLU(), nn.Dropout(0.2)) for _ in range(2))
        self.rnn, self.dropout = nn.LSTM(64, 48, batch_first=True, bidirectional=True), nn.Dropout(0.2)
        self.score = nn.Sequential(nn.Linear(96, 96), nn.Tanh(), nn.Linear(96, 1, bias=False))
        self.head = nn.Linear(192, classes)

    def forward(self, states: Tensor) -> Tensor:
        for convolve, finish in zip(self.convolutions, self.finishes, strict=True):
            states = finish(convolve(states.mT).mT)
        states = self.dropout(self.rnn(states)[0])
        weights = self.score(states).softmax(1)
        mean = (weights * states).sum(1)
        deviation = ((weights * (states - mean[:, None]).square()).sum(1) + 1e-5).sqrt()
        return self.head(torch.cat([mean, deviation], 1))


def our_fit(
    rows: list[dict[str, str]], folder: Path, document: dict[str, Any], epochs: int, **model: int
) -> Callable[[], Any]:
    """Extracts the features now. What it returns is a whole fit, set-up and dev scores included."""
    family = find_family(document["family"])
    training = document["training"] | {"learning_rate": LEARNING_RATE, "max_epochs": epochs, "patience": epochs}
    config = family.settings(features=document["features"], model=document["model"] | model, training=training)
    task = Classes(tuple(sorted({row["label"] for row in rows})))
    splits = []
    for split in ("train", "dev"):
        clips = [row for row in rows if row["split"] == split]
        features = extract(family.front_ends(config), [load(str(folder / row["path"])) for row in clips])
        splits.append(Labelled(features, np.array([task.classes.index(row["label"]) for row in clips], dtype=float)))
    return lambda: list(family.fit(config, splits[0], splits[1], Context(task, scorer("accuracy", task))))


def plain_fit(build: Callable[[], nn.Module], data: list[Tensor], epochs: int) -> None:
    list(plain_epochs(build(), *data, epochs=epochs, learning_rate=LEARNING_RATE))


def seconds(work: Callable[[], Any]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def report(work: str, epochs: int, plain_s: float, our_s: float) -> None:
    print_row(work, baseline=epochs / plain_s, ours=epochs / our_s, unit="epochs/s", ratio=plain_s / our_s, target=2)


def main() -> None:
    manifest = parser_with_data(__doc__).parse_args().data / "data/crema-d-hi/manifest.csv"
    torch.set_num_threads(1)
    ours = partial(our_fit, list(csv.DictReader(manifest.read_text().splitlines())), manifest.parent)
    splits = plain_sweep.extract(manifest)
    plain = [torch.tensor(array) for split in ("train", "dev") for array in splits[split]]
    classes = int(plain[1].max()) + 1
    plain_fit(partial(plain_sweep.Network, {"layers": 1, "heads": 2, "ffn_width": 66}, classes), plain, 1)  # imports

    plain_s, our_s, yardstick = 0.0, 0.0, read_yaml(ROOT / "benchmarks/yardstick.yaml")
    for sizes in TRANSFORMERS:
        model = dict(zip(("layers", "heads", "ffn_width"), sizes, strict=True))
        plain_s += seconds(partial(plain_fit, partial(plain_sweep.Network, model, classes), plain, TRANSFORMER_EPOCHS))
        our_s += seconds(ours(yardstick, TRANSFORMER_EPOCHS, **model))
    report("Transformer epochs, yardstick configurations", len(TRANSFORMERS) * TRANSFORMER_EPOCHS, plain_s, our_s)

    plain_s = seconds(partial(plain_fit, partial(PlainCrnn, classes), plain, CRNN_EPOCHS))
    report("CRNN epochs", CRNN_EPOCHS, plain_s, seconds(ours(yardstick | {"family": "crnn", "model": {}}, CRNN_EPOCHS)))

    images = [tensor.mT[:, None].contiguous() if tensor.ndim == 3 else tensor for tensor in plain]
    resnest = partial(timm.create_model, "resnest50d", in_chans=1, num_classes=classes, drop_rate=0.2)
    plain_s = seconds(partial(plain_fit, resnest, images, RESNEST_EPOCHS))
    our_s = seconds(ours(read_yaml(ROOT / "search_spaces/paper/resnest_3s.yaml"), RESNEST_EPOCHS))
    report("ResNeSt-50 epochs", RESNEST_EPOCHS, plain_s, our_s)


if __name__ == "__main__":
    main()
