"""One whole sweep on 10,000 generated clips and on 100,000, as whole processes with empty caches."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile

from benchmarks.harness import parser_with_data, print_row, timed_command
from raysearch.audio.waveform import SAMPLE_RATE

CLIP_S, CLASSES, CLIPS_A_SPEAKER = 0.5, 4, 100
SPACE = {
    "family": "transformer",
    "features": {"kind": "mel", "bands": 64},
    "model": {"stride": 8, "layers": 1},
    "training": {"max_epochs": 2},
}


def write_corpus(folder: Path, clips: int) -> Path:
    """Tones in noise, whose pitch is their class."""
    rng, times, rows = np.random.default_rng(0), np.arange(CLIP_S * SAMPLE_RATE) / SAMPLE_RATE, ["path,label,speaker"]
    for clip in range(clips):
        label, speaker = rng.integers(CLASSES), clip // CLIPS_A_SPEAKER
        path = folder / str(speaker) / f"{clip}.wav"
        path.parent.mkdir(exist_ok=True)
        tone = np.sin(2 * np.pi * rng.normal(200 + 100 * label, 40) * times)
        soundfile.write(path, 0.1 * tone + rng.normal(0, 0.05, len(times)), SAMPLE_RATE)
        rows.append(f"{speaker}/{path.name},class{label},speaker{speaker}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


def held_bytes() -> tuple[int, int]:
    """All that the driver has in memory, and what the largest trial does not share with others."""
    driver = trial = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.ppid() == psutil.Process().pid:
                driver = process.memory_info().rss
            elif process.name().startswith("ray::Trial"):
                trial = max(trial, process.memory_info().rss - process.memory_info().shared)
    return driver, trial


def sweep(clips: int) -> tuple[float, float, float]:
    """Seconds, and the peak megabytes of the driver and of a trial."""
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(1) as thread:
        folder = Path(temporary)
        (folder / "fixed.yaml").write_text(json.dumps(SPACE))
        (folder / "grid.yaml").write_text("noise: [10]")
        options = "--space", folder / "fixed.yaml", "--robustness-grid", folder / "grid.yaml", "--workdir", folder
        done = thread.submit(timed_command, "sweep", write_corpus(folder, clips), "--trials", 1, *options)
        peaks = np.zeros(2)
        while not done.done():
            peaks = np.maximum(peaks, held_bytes())
            time.sleep(0.1)
        return done.result()[0], *(peaks / 1e6).tolist()


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--clips", type=int, default=100_000)
    clips = parser.parse_args().clips
    (tenth_s, whole_s), driver, trial = zip(sweep(clips // 10), sweep(clips), strict=True)
    print_row("Ten times the clips", baseline=tenth_s, ours=whole_s, unit="s", ratio=whole_s / tenth_s, target="11")
    print_row("The driver's peak memory", baseline=driver[0], ours=driver[1], unit="MB", target="under 500 more")
    print_row("A trial's own peak memory", baseline=trial[0], ours=trial[1], unit="MB")


if __name__ == "__main__":
    main()
