"""The same search on a tenth of crema-d/emotion.csv and on all of it, as whole processes with empty caches."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness import parser_with_data, print_row, timed_command

BANDS, HOP_MS = 128, 16
SPACE = {
    "family": "transformer",
    "features": {"kind": "mel", "bands": BANDS, "hop_ms": HOP_MS},
    "model": {"stride": [6, 8]},
    "training": {"max_epochs": 3},
}


def private_bytes_of_a_trial() -> int:
    """Of the largest that is running. The object store's pages are shared, so they do not count."""
    sizes = [0]
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name().startswith("ray::Trial"):
                memory = process.memory_info()
                sizes.append(memory.rss - memory.shared)
    return max(sizes)


def search(table: Path, every: int) -> tuple[float, float, float]:
    """Seconds, the features' megabytes, and the most megabytes that one trial held for itself."""
    header, *rows = table.read_text().splitlines()
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(1) as thread:
        folder = Path(temporary)
        (folder / "part.csv").write_text("\n".join([header, *rows[::every]]))
        (folder / "fixed.yaml").write_text(json.dumps(SPACE))
        corpus = folder / "part.csv", "--audio-root", table.parent, "--workdir", folder
        sweep = thread.submit(
            timed_command,
            "sweep",
            *corpus,
            "--search-only",
            "--official-dev",
            "--no-augment",
            "--space",
            folder / "fixed.yaml",
        )
        private_bytes = 0
        while not sweep.done():
            private_bytes = max(private_bytes, private_bytes_of_a_trial())
            time.sleep(0.1)
        audio_s = json.loads(timed_command("inspect", *corpus, "--json")[1])["seconds"]["total"]
        return sweep.result()[0], audio_s * 1000 / HOP_MS * BANDS * 4 / 1e6, private_bytes / 1e6


def main() -> None:
    table = parser_with_data(__doc__).parse_args().data / "data/crema-d/emotion.csv"
    (tenth_s, whole_s), features_mb, private_mb = zip(search(table, 10), search(table, 1), strict=True)
    print_row(
        "Ten times the clips", baseline=tenth_s, ours=whole_s, unit="s", ratio=whole_s / tenth_s, target="at most 11"
    )
    features_grew, trial_grew = (whole - tenth for tenth, whole in (features_mb, private_mb))
    work = "Growth of a trial's own memory, against that of the features"
    print_row(work, baseline=features_grew, ours=trial_grew, unit="MB", target="no copy")


if __name__ == "__main__":
    main()
