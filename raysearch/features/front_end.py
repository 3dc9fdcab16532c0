"""What every front end is: frozen settings and one `extract`."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.waveform import Waveform
from raysearch.features.frames import Frames

if TYPE_CHECKING:
    from torch import Tensor

Traceable = Callable[["Tensor"], "Tensor"]
"""From one clip's samples to its [frames, dimensions], in torch alone, with no branch on its length."""


@dataclass(frozen=True)
class Signals:
    """A batch of waveforms, and the work on it that front ends share."""

    waveforms: Sequence[Waveform]
    device: str = "cpu"
    shared: dict[Hashable, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FrontEnd(ABC):
    revision: ClassVar[int] = 1
    """Raise it whenever `extract` changes its result, so that no stale shard is read."""
    wants_gpu: ClassVar[bool] = False

    @abstractmethod
    def extract(self, signals: Signals) -> list[NDArray[np.float32]]:
        """One finite [frames, dimensions] array a clip, whatever else is in the batch."""

    def traceable(self) -> Traceable | None:
        """What `extract` does, in a form that can be exported; or None."""
        return None

    @property
    def step(self) -> float | None:
        """If set, a power of two, and every value is a 16-bit whole number of it. Shards are then half the size."""
        return None

    @property
    def gflop_a_second(self) -> float:
        """Of audio, for one that `wants_gpu`. It is too slow to load for a timing, as the others get."""
        return 0.0

    @property
    def values_a_clip(self) -> int:
        """Likewise, how many it gives."""
        return 0

    @property
    def key(self) -> str:
        settings = {item.name: getattr(self, item.name) for item in fields(self) if item.compare}
        digest = hashlib.sha256(json.dumps([self.revision, settings], sort_keys=True).encode())
        return f"{type(self).__name__.lower()}-{digest.hexdigest()[:16]}"

    @property
    def needs(self) -> tuple[str, ...]:
        """The packages that `extract` imports, beyond those that every model needs."""
        return ()

    @property
    def packed_bytes(self) -> dict[str, int]:
        """The size of what `pack` writes, by a name that front ends with the same files share."""
        return {}

    def pack(self, folder: Path) -> None:  # noqa: B027
        """Writes into a bundle whatever files `extract` needs on another machine."""

    def unpacked(self, folder: Path) -> Self:
        """An equal front end that reads what `pack` wrote."""
        return self


Features = Mapping[FrontEnd, Frames]
"""The same clips, in the same order, through several front ends."""


def extract(front_ends: Iterable[FrontEnd], waveforms: Sequence[Waveform], device: str = "cpu") -> Features:
    """The one path from audio to a model's input, for shards, robustness and prediction alike."""
    signals = Signals(waveforms, device)
    return {front_end: Frames.of(front_end.extract(signals)) for front_end in dict.fromkeys(front_ends)}
