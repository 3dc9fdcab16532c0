"""CSV whose text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

# Leading apostrophes are part of the pattern so that removing the guard is never ambiguous.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[-+=@＝＋－＠])")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Open `file` with `newline=""`."""
    plain = csv.writer(file, lineterminator="\n")
    # The writer quotes only its own line ending, but a spreadsheet also starts a row at a bare carriage return.
    quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for block in ([header], rows):
        for row in block:
            cells = [_guard(cell) for cell in row]
            (quoted if any("\r" in cell for cell in cells) else plain).writerow(cells)


def csv_text(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    write_csv(text, header, rows)
    return text.getvalue()


def read_csv(file: TextIO) -> Iterator[dict[str, str]]:
    """The rows of what `write_csv` wrote, by column name and with the text as it was."""
    rows = ([_unguard(cell) for cell in row] for row in csv.reader(file))
    header = next(rows, [])
    return (dict(zip(header, row, strict=True)) for row in rows)


def _guard(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
