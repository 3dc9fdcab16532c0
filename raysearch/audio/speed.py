"""A clip played faster or slower."""

import numpy as np
import soxr

from raysearch.audio.waveform import SAMPLE_RATE, Waveform


def at_speed(waveform: Waveform, speed: float) -> Waveform:
    """Pitch and formants move with it, as in another voice."""
    return soxr.resample(np.pad(waveform, (0, 2)), round(speed * SAMPLE_RATE), SAMPLE_RATE, "MQ")
