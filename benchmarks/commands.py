"""A default sweep of a small corpus and of a large one, then every other command and API call on its results."""

import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import raysearch
from benchmarks.default_sweep import report, watch_sweep
from benchmarks.harness import parser_with_data, print_row, timed_command
from raysearch.corpus.read import list_audio
from raysearch.sweeps.store import Store

TABLES = ("infant-cry/manifest.csv", "crema-d/emotion.csv")
PREDICTED_CLIPS = 100


def seconds_of(call: Callable[[], object]) -> float:
    """The second time, as in a notebook that has imported what it needs."""
    call()
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def time_calls(table: Path, store: Store, clips: list[str]) -> None:
    name, where = store.name, {"workdir": store.workdir}
    model = raysearch.load(name, **where)
    calls = {
        "inspect, cached": partial(raysearch.inspect, table, **where),
        "list_sweeps": partial(raysearch.list_sweeps, **where),
        **{each: partial(getattr(raysearch, each), name, **where) for each in ("best", "report", "load")},
        "results, with its tables": lambda: [
            getattr(raysearch.results(name, **where), each) for each in ("leaderboard", "trials", "errors")
        ],
        "predict, one clip": partial(model.predict, clips[0]),
        f"predict, {len(clips)} clips": partial(model.predict, clips),
    }
    print_row(f"API on {table.parent.name}", **{work: seconds_of(call) for work, call in calls.items()})


def time_commands(table: Path, store: Store, clips: list[str]) -> None:
    name, workdir = store.name, store.workdir

    def seconds(*line: object) -> float:
        return timed_command(*line, "--workdir", workdir)[0]

    commands = {
        "inspect, cached": ("inspect", table),
        "sweep, finished": ("sweep", table, "--name", name),
        "list": ("list",),
        **{each: (each, name) for each in ("status", "logs", "best", "errors", "report", "register")},
        "predict, one clip": ("predict", name, clips[0]),
        f"predict, {len(clips)} clips": ("predict", name, *clips),
        f"predict --window, {len(clips)} clips": ("predict", name, *clips, "--window", "2s", "--hop", "2s"),
        f"embed, {len(clips)} clips": ("embed", name, *clips, "--output", workdir / "vectors.parquet"),
        "evaluate": ("evaluate", name, table),
        "export": ("export", name, "--model", "pretrained", "--output", workdir / "model.onnx"),
        "doctor": ("doctor",),
    }
    for work, line in commands.items():
        print_row(f"{work}, on {table.parent.name}", ours=seconds(*line), unit="s")
    for line in ("inspect", table), ("prepare", table, "--space", "transformer"):
        shutil.rmtree(store.cache)
        print_row(f"{line[0]} with no cache, on {table.parent.name}", ours=seconds(*line), unit="s")


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--tables", nargs="+", default=TABLES, help="relative to data/")
    parser.add_argument("--keep", type=Path, help="an empty folder for the sweeps")
    options = parser.parse_args()
    for table in (options.data / "data" / each for each in options.tables):
        with tempfile.TemporaryDirectory() as scratch:
            store = Store(Path(options.keep or scratch, table.parent.name), "default")
            report(table.parent.name, store, watch_sweep(table, store))
            clips = [clip.uri for clip in list_audio([table])[:PREDICTED_CLIPS]]
            time_calls(table, store, clips)
            time_commands(table, store, clips)


if __name__ == "__main__":
    main()
