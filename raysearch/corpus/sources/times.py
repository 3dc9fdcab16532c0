"""A table's times: which columns hold them, in what unit, and whether they apply to the files at all."""

import re
from collections.abc import Mapping, Sequence

from raysearch.audio.decode import AudioError, load
from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.corpus.listing import Entry
from raysearch.corpus.numbers import is_no_value, to_seconds
from raysearch.errors import RaysearchError

TIMES = ("start", "end", "duration", "shifted")
"""`shifted` is Raven's: where a selection starts in its own file, if `start` counts through several files."""

_SAMPLED_ROWS = 20
_SAME_LENGTH_S = 0.06
_MOSTLY = 0.8


def unit_s(name: str) -> float:
    """From a column's plain name."""
    if re.search(r"(samples?|frames?)$", name):
        raise RaysearchError(f"The column '{name}' counts samples or frames. Give segments in seconds or milliseconds.")
    return 1e-3 if re.search(r"(ms|msecs?|millis|millisecs?|milliseconds)$", name) else 1.0


def segment(place: str, cells: Mapping[str, str], units_s: Mapping[str, float]) -> tuple[float | None, float | None]:
    """The start and the end, from a row's cells by role."""
    start, end, duration, shifted = (
        _seconds(place, role, cells[role], units_s[role]) if role in units_s else None for role in TIMES
    )
    if duration is not None:
        end = (start or 0.0) + duration
    if shifted is not None:
        return shifted, None if end is None else round(shifted + end - (start or 0.0), 6)
    return start, end


def are_already_cut(entries: Sequence[Entry]) -> bool:
    """Whether each file is as long as its segment, so that the times say where it lay in some other recording."""
    telling = [entry for entry in entries if entry.end_s and (entry.start_s or 0) > 2 * _SAME_LENGTH_S]
    if not telling or len({entry.uri for entry in entries}) < _MOSTLY * len(entries):
        return False
    sampled, cut = telling[:: len(telling) // _SAMPLED_ROWS + 1], []
    for entry in sampled:
        length_s = (entry.end_s or 0) - (entry.start_s or 0)
        try:
            cut.append(abs(len(load(entry.uri, 0, length_s + 1)) / SAMPLE_RATE - length_s) <= _SAME_LENGTH_S)
        except AudioError:
            continue
    return bool(cut) and sum(cut) >= _MOSTLY * len(cut)


def _seconds(place: str, role: str, text: str, unit: float) -> float | None:
    if is_no_value(text):
        return None
    seconds = to_seconds(text)
    if seconds is None:
        raise RaysearchError(
            f"{place}: the {role} '{text}' is not a time. Write seconds or h:mm:ss, "
            "or add --start-column none if the columns do not mark segments."
        )
    return round(seconds * unit, 6)
