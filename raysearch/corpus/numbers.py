"""Numbers and times as spreadsheets in any locale write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

from raysearch.errors import RaysearchError

_PLAIN = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"(?P<whole>[+-]?\d{1,3}(?P<mark>[.,' ])\d{3}(?:(?P=mark)\d{3})*)(?:[.,](?P<fraction>\d+))?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)")

_NO_VALUE = frozenset({"", "?", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none"})


def is_no_value(text: str) -> bool:
    """Whether a cell of a numeric column is one of the usual ways to write "missing"."""
    return text.lower() in _NO_VALUE


def to_number(text: str) -> float | None:
    """The value with a decimal point or comma, or None if the text is no finite number."""
    text = _in_ascii(text)
    if _PLAIN.fullmatch(text):
        value = float(text.replace(",", "."))
    elif grouped := _GROUPED.fullmatch(text):
        value = float(f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['fraction'] or 0}")
    else:
        return None
    return value if math.isfinite(value) else None


def to_seconds(text: str) -> float | None:
    """A number, `m:ss` or `h:mm:ss`, or a span as pandas writes it."""
    text = _in_ascii(text)
    if days := re.fullmatch(r"(\d{1,9}) days?", text):
        return int(days[1]) * 86_400.0
    if clock := _CLOCK.fullmatch(text):
        parts = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return sum(part * unit for part, unit in zip(parts, (86_400, 3_600, 60, 1), strict=True))
    return to_number(text)


def to_text(value: float) -> str:
    """The shortest text that reads back as `value`."""
    return repr(value + 0.0).removesuffix(".0")


def refuse_ambiguous(cells: Iterable[tuple[str, str]]) -> None:
    """Stops at `1,234` unless the column's other (place, text) cells show which mark is the decimal one."""
    doubtful: dict[str, tuple[str, str]] = {}
    decimal_marks = set()
    for place, cell in cells:
        text = _in_ascii(cell)
        if _THOUSANDS_OR_DECIMALS.fullmatch(text):
            doubtful.setdefault(text[-4], (place, text))
        elif _PLAIN.fullmatch(text):
            decimal_marks |= set(text) & {".", ","}
    for mark, (place, text) in doubtful.items():
        if mark not in (decimal_marks or {"."}):
            raise RaysearchError(
                f"In {place}, '{text}' could be {text.replace(mark, '')} or {text.replace(mark, '.')}. "
                "Write the column with decimal points and no thousands separators."
            )


def _in_ascii(text: str) -> str:
    """Without typographic minus signs, no-break spaces and full-width digits."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")
