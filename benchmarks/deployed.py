"""A crema-d-hi sweep's winner at work: what it calls unfamiliar, its latency, and an hour-long call."""

import csv
import sys
import tempfile
import timeit
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import torch

import raysearch
from benchmarks.harness import parser_with_data, print_row, timed
from raysearch.audio.decode import load
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.models.predictor import Predictor
from raysearch.robust.grid import DEFAULT_GRID

WINDOW_S, CALL_S = 4, 3600
# A process's peak starts at its parent's size, so a small one stands between.
WITH_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def read_test_split(table: Path) -> tuple[list[Waveform], list[str]]:
    rows = [row for row in csv.DictReader(table.read_text().splitlines()) if row["split"] == "test"]
    return [load(str(table.parent / row["path"])) for row in rows], [row["label"] for row in rows]


def silence_and_tones() -> list[Waveform]:
    times, rng = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE, np.random.default_rng(0)
    tones = [level * np.sin(2 * np.pi * hz * times) for hz in np.geomspace(60, 6000, 15) for level in (0.02, 0.5)]
    rings = [0.2 * (np.sin(2 * np.pi * 440 * times) + np.sin(2 * np.pi * 480 * times)) * (times % 1 < 0.5)]
    hisses = [rng.normal(0, level, len(times)) for level in (0, 1e-5, 1e-4, 1e-3, 0.1)]
    return [each.astype(np.float32) for each in (*tones, *rings, *hisses)]


def report_unfamiliar(model: Predictor, clips: Sequence[Waveform], data: Path) -> None:
    def flagged(audio: Sequence[Waveform]) -> float:
        return float(np.mean([made.unfamiliar for made in model.predict([(each, SAMPLE_RATE) for each in audio])]))

    sounds = [made.unfamiliar for made in model.predict(data / "esc-10/manifest.csv")]
    print_row("Unfamiliar: esc-10", ours=float(np.mean(sounds)), target="at least 0.9")
    print_row("Unfamiliar: silence and tones", ours=flagged(silence_and_tones()), target="at least 0.9")
    print_row("Unfamiliar: test clips", ours=flagged(clips), target="at most 0.05")
    shares = {
        each.name: flagged([each.perturbation.apply(clip, at) for at, clip in enumerate(clips)])
        for each in DEFAULT_GRID.conditions()
        if each.perturbation
    }
    print_row("Unfamiliar: perturbed test clips", ours=float(np.mean([*shares.values()])), target=0.15, **shares)


def predicted(*arguments: object) -> tuple[list[dict[str, str]], float, float]:
    """The command's rows, its seconds and its peak gigabytes."""
    seconds, printed = timed("-c", WITH_PEAK, sys.executable, "-m", "raysearch", "predict", *arguments)
    *rows, peak_kb = printed.splitlines()
    return list(csv.DictReader(rows)), seconds, int(peak_kb) / 1e6


def report_call(bundle: Path, clips: Sequence[Waveform], labels: Sequence[str]) -> None:
    """Every other window holds a clip, and the rest faint noise."""
    with tempfile.TemporaryDirectory() as folder:
        call, one, rng = Path(folder, "call.flac"), Path(folder, "one.wav"), np.random.default_rng(0)
        soundfile.write(one, clips[0], SAMPLE_RATE)
        spoken = rng.integers(len(clips), size=CALL_S // WINDOW_S // 2)
        with soundfile.SoundFile(call, "w", SAMPLE_RATE, 1) as file:
            for clip in (clips[at][: WINDOW_S * SAMPLE_RATE] for at in spoken):
                file.write(
                    np.pad(clip, (0, 2 * WINDOW_S * SAMPLE_RATE - len(clip)))
                    + rng.normal(0, 1e-4, 2 * WINDOW_S * SAMPLE_RATE)
                )
        rows, seconds, peak = predicted(bundle, call, "--window", f"{WINDOW_S}s", "--hop", f"{WINDOW_S}s")
        print_row("Memory: one clip, and an hour", baseline=predicted(bundle, one)[2], ours=peak, unit="GB", s=seconds)
    alone = [made.prediction for made in raysearch.load(bundle).predict([(clip, SAMPLE_RATE) for clip in clips])]
    shares = {
        "baseline": [alone[at] == labels[at] for at in spoken],
        "ours": [row["prediction"] == labels[at] for row, at in zip(rows[::2], spoken, strict=True)],
        "gaps_silent": [row["silent"] == "true" for row in rows[1::2]],
    }
    print_row("Accuracy: clips alone, and in the call", **{name: float(np.mean(each)) for name, each in shares.items()})


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("bundle", type=Path)
    options = parser.parse_args()
    clips, labels = read_test_split(options.data / "data/crema-d-hi/manifest.csv")
    report_call(options.bundle, clips, labels)
    model = raysearch.load(options.bundle)
    torch.set_num_threads(1)
    ms = [1000 * min(timeit.repeat(partial(model.predict, clip, SAMPLE_RATE), number=1, repeat=2)) for clip in clips]
    print_row("Latency of the test clips", median=float(np.median(ms)), longest=max(ms), unit="ms")
    report_unfamiliar(model, clips, options.data / "data")


if __name__ == "__main__":
    main()
