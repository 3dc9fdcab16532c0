"""Each stage of a default sweep, and every other command on its results, in 12 minutes a table."""

import shutil
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import raysearch
from benchmarks.harness import parser_with_data, print_row, timed_command
from raysearch.corpus.read import list_audio

TABLES = ("crema-d/emotion.csv", "infant-cry/manifest.csv")
PREDICTED_CLIPS = 300


def time_stages(table: Path, workdir: Path, budget: str) -> None:
    seen: list[tuple[str, float]] = []
    results = raysearch.sweep(
        table, name="s", workdir=workdir, budget=budget, progress=lambda now: seen.append((now.stage, time.time()))
    )
    seconds: dict[str, float] = {}
    for (stage, start), (_, end) in pairwise([*seen, ("", time.time())]):
        seconds[stage] = seconds.get(stage, 0) + end - start
    print_row(f"Stages on {table.parent.name}, winner {results.winner.name}", **seconds)


def time_commands(table: Path, workdir: Path, budget: str) -> None:
    clips = [clip.uri for clip in list_audio([table])[:PREDICTED_CLIPS]]
    commands = {
        "inspect, cached": ("inspect", table),
        "sweep, finished": ("sweep", table, "--name", "s", "--budget", budget),
        **{name: (name, "s") for name in ("status", "logs", "best", "report")},
        "predict, one clip": ("predict", "s", clips[0]),
        f"predict, {PREDICTED_CLIPS} clips": ("predict", "s", *clips),
        f"embed, {PREDICTED_CLIPS} clips": ("embed", "s", *clips, "--output", workdir / "vectors.parquet"),
        "evaluate, functionals": ("evaluate", "s", table, "--model", "functionals"),
    }
    seconds = {name: timed_command(*line, "--workdir", workdir)[0] for name, line in commands.items()}
    shutil.rmtree(workdir / "cache")
    seconds["inspect"] = timed_command("inspect", table, "--workdir", workdir)[0]
    seconds["prepare, transformer"] = timed_command("prepare", table, "--space", "transformer", "--workdir", workdir)[0]
    print_row(f"Commands on {table.parent.name}", **seconds)


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--tables", nargs="+", default=TABLES, help="relative to data/")
    parser.add_argument("--budget", default="10m")
    options = parser.parse_args()
    for table in options.tables:
        with tempfile.TemporaryDirectory() as workdir:
            time_stages(options.data / "data" / table, Path(workdir), options.budget)
            time_commands(options.data / "data" / table, Path(workdir), options.budget)


if __name__ == "__main__":
    main()
