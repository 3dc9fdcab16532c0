"""Which clips get one decision together, under `--score-by`."""

import unicodedata
from collections.abc import Iterable

from raysearch.corpus.listing import Listing
from raysearch.corpus.numbers import is_no_value
from raysearch.corpus.sources.columns import IGNORE, plain
from raysearch.errors import RaysearchError, suggest


def name_units(listing: Listing) -> str | None:
    """Gives each entry its unit, and returns the column. A clip with an empty cell is decided by itself."""
    column, entries = listing.options.score_by, listing.entries
    if column is None or column.lower() == IGNORE:
        return None
    if any(entry.unit for entry in entries):  # A table that raysearch wrote.
        return column
    others = {name for entry in entries for name in entry.columns}
    own = column_named(column, others)
    if own is None and plain(column) not in ("speaker", "path", plain(listing.speaker_column)):
        known = ["speaker", "path", *sorted(others)]
        raise RaysearchError(f"--score-by {column}: there is no such column. {suggest(column, known)}")
    for entry in entries:
        if own is not None:
            cell = unicodedata.normalize("NFKC", entry.columns.get(own, "")).strip()
            entry.unit = "" if is_no_value(cell) else cell
        else:
            entry.unit = entry.path if plain(column) == "path" else entry.speaker
    if entries and not any(entry.unit for entry in entries):
        advice = "Fill the column in" if own else "Name the speakers with --speaker-column or --speaker-pattern"
        raise RaysearchError(f"--score-by {column}: no clip has one. {advice}, or add --score-by none.")
    return column


def column_named(wanted: str, columns: Iterable[str]) -> str | None:
    """Spelt as asked or, failing that, nearly so."""
    alike = sorted(name for name in columns if plain(name) == plain(wanted))
    return wanted if wanted in alike else next(iter(alike), None)
