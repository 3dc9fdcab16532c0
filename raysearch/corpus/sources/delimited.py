"""CSV and its relatives, where a stray quotation mark must not swallow the rows after it."""

import csv
import io
import re
from collections.abc import Iterator

from raysearch.audio.decode import AUDIO_SUFFIXES
from raysearch.errors import RaysearchError

_AUDIO_NAME = re.compile(rf"\w(?:{'|'.join(map(re.escape, sorted(AUDIO_SUFFIXES)))})\b", re.IGNORECASE)
_MOST_LINES_A_ROW = 200


def delimited_rows(uri: str, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Transcripts are often written with no quoting at all. A line whose quotes do not add up is read that way."""
    lines, at, width = io.StringIO(text, newline="").readlines(), 0, 0
    mark = re.escape(delimiter)
    cell = re.compile(rf' *(?:"((?:[^"]|"")*+)" *(?={mark}|$)|([^{mark}]*))(?:{mark}|$)')

    def is_a_row(line: str) -> bool:
        count = line.count(delimiter) + 1
        return count == width or (count > 1 and any(map(_AUDIO_NAME.search, line.split(delimiter))) and count < width)

    while at < len(lines):
        if len(lines[at]) > csv.field_size_limit():
            raise RaysearchError(
                f"{uri}, row {at + 1} is longer than the limit of {csv.field_size_limit():,} characters."
            )
        cells, used = lines[at].rstrip("\r\n").split(delimiter), 1
        if '"' in lines[at]:
            following = (lines[number] for number in range(at, min(at + _MOST_LINES_A_ROW, len(lines))))
            reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                cells, used = next(reader), reader.line_num
                is_stray = used > 1 and is_a_row(lines[at]) and any(map(is_a_row, lines[at + 1 : at + used]))
            except csv.Error:
                is_stray = True
            if is_stray:
                cells, used = _one_line(cell, lines[at].rstrip("\r\n")), 1
        yield at + 1, cells
        at, width = at + used, max(width, len(cells))


def _one_line(cell: re.Pattern[str], line: str) -> list[str]:
    """Only a cell that is quoted from end to end is unquoted. A lone mark at its start is dropped."""
    matches = [match.groups() for match in cell.finditer(line) if match.start() < len(line)]
    return [
        quoted.replace('""', '"') if bare is None else bare.removeprefix('"') if bare.count('"') == 1 else bare
        for quoted, bare in matches
    ]
