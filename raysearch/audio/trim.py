"""Cuts the silence before and after a sound."""

from typing import Any

from raysearch.arrays import cast, library_of, padded
from raysearch.audio.waveform import SAMPLE_RATE, Waveform

SILENT_BELOW_DB = 40
"""Under the loudest tenth of a second."""
_WINDOW = SAMPLE_RATE // 10


def trimmed(waveform: Waveform) -> Waveform:
    """The window slides sample by sample, so zeros added at either end change nothing at all.

    It has no branch on the audio, which an exported model could not keep.
    """
    waveform = padded(waveform, 0, _WINDOW)
    start, end = _span(waveform != 0)
    end = library_of(waveform).where(waveform[start] != 0, end, _WINDOW)  # Silence alone leaves one window.
    heard = cast(padded(waveform[start : end.clip(min=start + _WINDOW)], 1, 0), "float64")
    totals = (heard * heard).cumsum(0)
    energies = totals[_WINDOW:] - totals[:-_WINDOW]
    first, beyond = _span(energies >= energies.max() * 10 ** (-SILENT_BELOW_DB / 10))
    return waveform[start + first : (start + beyond + _WINDOW - 1).clip(max=end)]


def _span(mask: Any) -> tuple[Any, Any]:
    """The first place at which it is true, and one past the last."""
    library = library_of(mask)
    marks = library.asarray(mask, dtype=library.uint8)
    return marks.argmax(0), marks.shape[0] - library.flip(marks, (0,)).argmax(0)
