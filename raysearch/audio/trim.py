"""Cuts the silence before and after a sound."""

import numpy as np

from raysearch.audio.waveform import SAMPLE_RATE, Waveform

SILENT_BELOW_DB = 40
"""Under the loudest tenth of a second."""
_WINDOW = SAMPLE_RATE // 10


def trimmed(waveform: Waveform) -> Waveform:
    """The window slides sample by sample, so zeros added at either end change nothing at all."""
    sound = np.trim_zeros(waveform)
    if len(sound) <= _WINDOW:
        return sound if len(sound) else np.zeros(_WINDOW, np.float32)
    totals = np.concatenate([[0], np.cumsum(np.square(sound, dtype=np.float64))])
    energies = totals[_WINDOW:] - totals[:-_WINDOW]
    first, last = np.flatnonzero(energies >= energies.max() * 10 ** (-SILENT_BELOW_DB / 10))[[0, -1]]
    return sound[first : last + _WINDOW]
