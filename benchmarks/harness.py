"""What the benchmarks share: their `--data` option, their output, and timing a command."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


def parser_with_data(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    data = os.environ.get("RAYSEARCH_TEST_DATA")
    parser.add_argument("--data", type=_folder, default=data, required=not data, help="the folder that holds data/")
    return parser


def _folder(text: str) -> Path:
    if not Path(text, "data").is_dir():
        raise argparse.ArgumentTypeError(f"'{text}' holds no data/ folder; see docs/accuracy.md for the corpora")
    return Path(text).resolve()


def print_row(work: str, **figures: Any) -> None:
    rounded = {name: round(value, 3) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps({"work": work} | rounded), flush=True)


def timed(*arguments: object) -> tuple[float, str]:
    """The wall time and the output of a whole Python process."""
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began, done.stdout


def timed_command(*arguments: object) -> tuple[float, str]:
    return timed("-m", "raysearch", *arguments)
