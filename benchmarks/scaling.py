"""The same search on a tenth of crema-d/emotion.csv and on all of it, as whole processes with empty caches."""

import json
import tempfile
from pathlib import Path

from benchmarks.harness import parser_with_data, print_row, timed_command

SPACE = {"family": "transformer", "model": {"stride": [3, 4]}, "training": {"max_epochs": 3}}


def main() -> None:
    table = parser_with_data(__doc__).parse_args().data / "data/crema-d/emotion.csv"
    header, *rows = table.read_text().splitlines()
    seconds = []
    for every in (10, 1):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            (folder / "part.csv").write_text("\n".join([header, *rows[::every]]))
            (folder / "fixed.yaml").write_text(json.dumps(SPACE))
            search = "--search-only", "--space", folder / "fixed.yaml", "--audio-root", table.parent
            seconds.append(timed_command("sweep", folder / "part.csv", *search, "--workdir", folder)[0])
    tenth_s, whole_s = seconds
    print_row(
        "Ten times the clips", baseline=tenth_s, ours=whole_s, unit="s", ratio=whole_s / tenth_s, target="at most 11"
    )


if __name__ == "__main__":
    main()
