"""A table in any format to numbered rows of text."""

import io
import json
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from raysearch.audio import uris
from raysearch.audio.decode import opened
from raysearch.corpus.numbers import to_text
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.sources.delimited import delimited_rows
from raysearch.corpus.sources.kaldi import kaldi_rows
from raysearch.corpus.sources.limits import check_shape, check_size
from raysearch.corpus.sources.parquet import parquet_rows
from raysearch.errors import RaysearchError

MAX_TITLE_ROWS = 50

Row = tuple[int, list[str]]
"""A row's number, as an editor or a spreadsheet shows it, and its trimmed cells."""

Reading = Callable[[], Iterator[Row]]
"""One way to take a file's rows: a delimiter of a text file, or a sheet of a workbook."""

# Pasted and exported text carries these unseen: colour codes, control characters, zero-width spaces, a BOM.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\u200e\u200f\u2060\ufeff]")

WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
KALDI = ".scp"
_OTHER_SPREADSHEETS = (".xls", ".ods", ".numbers")
TABLE_SUFFIXES = frozenset(
    {".csv", ".tsv", ".tab", ".txt", KALDI, *WORKBOOKS, *_PARQUET, *_JSON_LINES, *_OTHER_SPREADSHEETS}
)


def suffix(uri: str) -> str:
    return posixpath.splitext(uris.name(uri))[1].lower()


def readings(uri: str, options: CorpusOptions, cache: Path | None) -> list[Reading]:
    """The ways to read a table. The caller picks the one in which it finds a header."""
    kind = suffix(uri)
    if kind in _OTHER_SPREADSHEETS:
        raise RaysearchError(f"{uri}: {kind} files are not read. Save the sheet as .xlsx or .csv.")
    sources: Sequence[Callable[[], Iterable[tuple[int, Sequence[object]]]]]
    if kind in WORKBOOKS:
        sources = _worksheets(uri, _bytes(uri))
    elif kind in _PARQUET:
        sources = [partial(parquet_rows, uri, cache)]
    elif kind in _JSON_LINES:
        sources = [partial(_json_lines, uri, read_text(uri))]
    elif kind == KALDI:
        sources = [partial(iter, kaldi_rows(uri, options.label_column, read_text))]
    else:
        text = read_text(uri)
        sources = [partial(delimited_rows, uri, text, delimiter) for delimiter in ",;\t|"]
    return [partial(_rows, uri, source) for source in sources]


def _bytes(uri: str) -> bytes:
    with opened(uri) as file:
        check_size(uri, file.seek(0, io.SEEK_END))
        file.seek(0)
        return file.read()


def _rows(uri: str, source: Callable[[], Iterable[tuple[int, Sequence[object]]]]) -> Iterator[Row]:
    """The rows that hold anything, within the limits."""
    rows = cells = 0
    for number, values in source():
        texts = [_as_text(value) for value in values]
        filled = any(texts)
        rows, cells = rows + filled, cells + max(len(texts), 1)
        check_shape(uri, rows - MAX_TITLE_ROWS, cells)
        if filled:
            yield number, texts


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return (value if value.isprintable() else _INVISIBLE.sub("", value)).strip()
    if value is None or value != value:
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return to_text(value) if isinstance(value, float) else str(value)


def read_text(uri: str) -> str:
    from charset_normalizer import from_bytes

    # A tiny sample leaves the choice to what decodes. Judged on all its text, valid UTF-8 can lose to Windows-1252.
    encodings = ["utf_8", "utf_16", "cp1252"]
    match = from_bytes(
        _bytes(uri), steps=1, chunk_size=1, threshold=10, cp_isolation=encodings, preemptive_behaviour=False
    ).best()
    if match is None:
        raise RaysearchError(f"{uri} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match)


def _json_lines(uri: str, text: str) -> Iterator[tuple[int, Sequence[object]]]:
    records = []
    names: dict[str, None] = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise RaysearchError(f"{uri}, row {number}: expected one JSON object on each line (JSON Lines).")
        records.append((number, record))
        names.update(dict.fromkeys(record))
        check_shape(uri, len(records), len(records) * len(names))
    yield 0, list(names)
    for number, record in records:
        yield number, [record.get(name) for name in names]


def _worksheets(uri: str, data: bytes) -> list[Callable[[], Iterable[tuple[int, Sequence[object]]]]]:
    import openpyxl  # type: ignore[import-untyped, unused-ignore]

    # SyntaxError is the base of the XML parsers' errors.
    damage = (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError)
    advice = f"{uri} is not a readable XLSX workbook. Save it again as .xlsx or .csv."
    try:
        check_size(uri, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
    except damage as error:
        raise RaysearchError(advice) from error

    def rows(at: int) -> Iterator[tuple[int, Sequence[object]]]:
        try:
            sheets[at].reset_dimensions()  # Some writers state a wrong size, which would cut the sheet short.
            yield from enumerate(sheets[at].iter_rows(values_only=True), 1)
        except damage as error:
            raise RaysearchError(advice) from error

    return [partial(rows, at) for at in range(len(sheets))]
