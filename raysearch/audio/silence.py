"""Which stretches of a recording hold no sound."""

from typing import NamedTuple, Self

import numpy as np

from raysearch.audio.waveform import SAMPLE_RATE, Waveform

_PIECE_SAMPLES = SAMPLE_RATE // 20
_INAUDIBLE_DB, _FAINT_DB = -70, -55
_STEADY_WITHIN_DB = 6
_BACKGROUND_BELOW_DB = 20


class Levels(NamedTuple):
    """In dB of full scale, over twentieths of a second."""

    loudest_db: float
    quiet_db: float
    """A tenth of the stretch is quieter."""

    @classmethod
    def of(cls, waveform: Waveform) -> Self:
        pieces = max(len(waveform) // _PIECE_SAMPLES, 1)
        powers = np.sort(waveform[: len(waveform) // pieces * pieces].reshape(pieces, -1).var(axis=1))
        return cls(*(10 * np.log10(powers[[-1, pieces // 10]] + 1e-20)).tolist())

    @property
    def is_inaudible(self) -> bool:
        return self.loudest_db < _INAUDIBLE_DB

    def is_silent(self, recordings_loudest_db: float) -> bool:
        """A hum or hiss is silence too if it is faint, or far below the rest. A quiet voice is not: it is unsteady."""
        is_background = self.loudest_db < max(_FAINT_DB, recordings_loudest_db - _BACKGROUND_BELOW_DB)
        return self.is_inaudible or (is_background and self.loudest_db - self.quiet_db < _STEADY_WITHIN_DB)
