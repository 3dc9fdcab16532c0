"""Another front end's view of clips that are first padded with silence, as the attention paper's are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raysearch.arrays import padded
from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.features.front_end import FrontEnd, Signals, Traceable


@dataclass(frozen=True)
class Padded(FrontEnd):
    """A clip shorter than `seconds` is centred in silence; a longer one is left whole."""

    inner: FrontEnd
    seconds: float

    @property
    def key(self) -> str:
        return f"padded{self.revision}-{self._samples}-{self.inner.key}"

    @property
    def step(self) -> float | None:
        return self.inner.step

    @property
    def _samples(self) -> int:
        return round(self.seconds * SAMPLE_RATE)

    def extract(self, signals: Signals) -> list[NDArray[np.float32]]:
        return self.inner.extract(Signals([self._centred(waveform) for waveform in signals.waveforms], signals.device))

    def traceable(self) -> Traceable | None:
        inner = self.inner.traceable()
        return inner and (lambda samples: inner(self._centred(samples)))

    def _centred(self, samples: Any) -> Any:
        missing = max(0, self._samples - samples.shape[0])
        return padded(samples, missing // 2, missing - missing // 2)
