"""The default sweep beside plain_probe.py on five corpora, pooled over their five speaker folds."""

import csv
import json
import statistics
import tempfile
from pathlib import Path

import soundfile

from benchmarks.harness import parser_with_data, print_row, timed, timed_command
from raysearch.audio.decode import load
from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.families.encoder_choice import LADDER
from raysearch.features.weights import split_version
from raysearch.search.journal import read_trials

TABLES = {
    "crema-d-hi": "crema-d-hi/manifest.csv",
    "intensity": "crema-d/intensity.csv",
    "nemo": "nemo/manifest.csv",
    "esc-10": "esc-10/manifest.csv",
    "speaker-age": "speaker-age/manifest.csv",
}
SCALES = ("intensity", "speaker-age")
UNREADABLE_BY_LIBROSA = ("esc-10",)
PROBE = Path(__file__).with_name("plain_probe.py")


def task_of(corpus: str) -> str:
    return "regression" if corpus in SCALES else "classification"


def sweep(table: Path, task: str, budget: str, workdir: Path) -> tuple[float, float, str]:
    """The score, the seconds and the largest encoder. Nothing is cached beforehand."""
    where = "--workdir", workdir
    seconds, _ = timed_command("sweep", table, "--task", task, "--cv", 5, "--budget", budget, "--name", "s", *where)
    best = json.loads(timed_command("best", "s", "--json", *where)[1])
    named = {trial.config["features"].get("encoder") for trial in read_trials(workdir / "sweeps" / "s")}
    reached = [split_version(encoder)[0] for encoder in named if encoder]
    return best["winner"]["test"][best["metric"]], seconds, max(reached or list(LADDER)[-1:], key=LADDER.__getitem__)


def as_wav(table: Path, folder: Path) -> Path:
    """The same table beside WAV copies of its clips. They keep their names, since librosa goes by content."""
    for row in csv.DictReader(table.read_text().splitlines()):
        copy = folder / row["path"]
        copy.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(copy, load(str(table.parent / row["path"])), SAMPLE_RATE, "FLOAT", format="WAV")
    return table.copy_into(folder)


def run_probe(corpus: str, table: Path, encoder: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        readable = as_wav(table, Path(scratch)) if corpus in UNREADABLE_BY_LIBROSA else table
        printed = timed(PROBE, readable, "--cv", "--encoder", encoder, *["--regression"] * (corpus in SCALES))[1]
    return json.loads(printed.splitlines()[-1])


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--corpora", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--budgets", nargs="+", default=["10m"], help="several give the score against time")
    parser.add_argument("--keep", type=Path, help="an empty folder for the sweeps and their held-out predictions")
    options = parser.parse_args()
    probes: dict[tuple[str, str], dict[str, float]] = {}
    for budget in options.budgets:
        ratios = []
        for name in options.corpora:
            table = options.data / "data" / TABLES[name]
            with tempfile.TemporaryDirectory() as scratch:
                workdir = Path(options.keep or scratch, f"{name}-{budget}")
                score, seconds, encoder = sweep(table, task_of(name), budget, workdir)
            if (name, encoder) not in probes:
                probes[name, encoder] = run_probe(name, table, encoder)
            probe = probes[name, encoder]
            ratios.append((1 - score) / (1 - probe["score"]))
            times = {"baseline_s": probe["seconds"], "ours_s": seconds}
            print_row(f"{name}, {budget}, {encoder}", baseline=probe["score"], ours=score, ratio=ratios[-1], **times)
        print_row(
            f"Our error over the probe's, {budget}", mean=statistics.fmean(ratios), worst=max(ratios), target=0.85
        )


if __name__ == "__main__":
    main()
