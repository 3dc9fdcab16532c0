"""Another front end's view of clips that are first perturbed for training, or trimmed of their silence."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.trim import trimmed
from raysearch.audio.waveform import Waveform
from raysearch.features.front_end import FrontEnd, Signals
from raysearch.seeds import seed_of


@dataclass(frozen=True)
class Treated(FrontEnd):
    inner: FrontEnd
    trim: bool
    copy: int = 0
    """Which perturbed copy of each clip, from 1; or 0 for the clip itself."""

    @property
    def key(self) -> str:
        return f"{'trimmed' if self.trim else 'whole'}{self.revision}-copy{self.copy}-{self.inner.key}"

    @property
    def step(self) -> float | None:
        return self.inner.step

    @property
    def wants_gpu(self) -> bool:  # type: ignore[override]
        return self.inner.wants_gpu

    @property
    def gflop_a_second(self) -> float:
        return self.inner.gflop_a_second

    @property
    def needs(self) -> tuple[str, ...]:
        return self.inner.needs

    @property
    def packed_bytes(self) -> dict[str, int]:
        return self.inner.packed_bytes

    def extract(self, signals: Signals) -> list[NDArray[np.float32]]:
        key = Treated, self.trim, self.copy
        if key not in signals.shared:
            signals.shared[key] = Signals([self._treat(waveform) for waveform in signals.waveforms], signals.device)
        return self.inner.extract(signals.shared[key])

    def pack(self, folder: Path) -> None:
        self.inner.pack(folder)

    def unpacked(self, folder: Path) -> Self:
        return replace(self, inner=self.inner.unpacked(folder))

    def _treat(self, waveform: Waveform) -> Waveform:
        if self.copy:
            from raysearch.audio.augment import augmented  # Prediction needs no SciPy.

            # Seeded by the sound, so that a copy is the same in every batch, for every front end and every sweep.
            waveform = augmented(waveform, seed_of(zlib.crc32(waveform.tobytes()), self.copy))
        return trimmed(waveform) if self.trim else waveform


def treated(front_end: FrontEnd, trim: bool, copy: int = 0) -> FrontEnd:
    return Treated(front_end, trim, copy) if trim or copy else front_end


def copy_of(front_end: FrontEnd, copy: int) -> FrontEnd:
    """The same view of another copy."""
    return treated(bare(front_end), is_trimmed(front_end), copy)


def with_copies(front_ends: Sequence[FrontEnd], copies: int) -> list[FrontEnd]:
    return [copy_of(front_end, copy) for copy in range(copies + 1) for front_end in front_ends]


def copy_number(front_end: FrontEnd) -> int:
    return front_end.copy if isinstance(front_end, Treated) else 0


def is_trimmed(front_end: FrontEnd) -> bool:
    return isinstance(front_end, Treated) and front_end.trim


def bare(front_end: FrontEnd) -> FrontEnd:
    return front_end.inner if isinstance(front_end, Treated) else front_end
