"""What a trial costs beyond its own work, early in a search and at trial 2,000, with MLflow following."""

import json
import tempfile
from pathlib import Path

from benchmarks.harness import parser_with_data, print_row, timed_command
from raysearch.corpus.synthetic import write_synthetic_corpus
from raysearch.search.journal import read_trials

WINDOW = 100
# The tests' toy family fits in under a millisecond and reports once.
SPACE = {"family": "tests.toy_family:FAMILY", "model": {"quality": {"min": 0.0, "max": 1.0}}}


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    count = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "instant.yaml").write_text(json.dumps(SPACE))
        search = (
            "--search-only",
            "--official-dev",
            "--space",
            folder / "instant.yaml",
            "--trials",
            count,
            "--concurrency",
            1,
        )
        timed_command("sweep", write_synthetic_corpus(folder / "corpus"), *search, "--name", "o", "--workdir", folder)
        starts = [trial.started_at for trial in read_trials(folder / "sweeps" / "o")]
    for last in (WINDOW + 10, count):
        seconds = (starts[last - 1] - starts[last - 1 - WINDOW]) / WINDOW
        print_row(f"A trial of one report, at trial {last}", ours=seconds, unit="s", target="under 0.2")


if __name__ == "__main__":
    main()
