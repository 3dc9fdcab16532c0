"""The one form in which audio moves through the project."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000

Waveform = NDArray[np.float32]
"""[samples]: mono, at SAMPLE_RATE, full scale 1."""
