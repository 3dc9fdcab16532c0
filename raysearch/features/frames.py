"""The features of many clips of unequal length, in one array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Frames:
    """`values` may be shared, read-only memory that also holds other clips: reach it through `starts`."""

    values: NDArray[np.float32]  # [frames, dimensions]
    starts: NDArray[np.int64]  # [clips]
    lengths: NDArray[np.int64]  # [clips], each at least 1

    @classmethod
    def of(cls, clips: Sequence[NDArray[np.float32]]) -> Self:
        lengths = np.array([len(clip) for clip in clips], dtype=np.int64)
        return cls(np.concatenate(clips, dtype=np.float32), np.cumsum(lengths) - lengths, lengths)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after the other, in a new array."""
        offsets = np.cumsum([0, *(len(part.values) for part in parts)])
        starts = np.concatenate([part.starts + offset for part, offset in zip(parts, offsets, strict=False)])
        return cls(np.concatenate([part.values for part in parts]), starts, np.concatenate([p.lengths for p in parts]))

    @property
    def dimensions(self) -> int:
        return int(self.values.shape[1])

    def take(self, clips: NDArray[np.int64]) -> Self:
        """Some of the clips, without copying their frames."""
        return type(self)(self.values, self.starts[clips], self.lengths[clips])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, clip: int) -> NDArray[np.float32]:
        start = self.starts[clip]
        return self.values[start : start + self.lengths[clip]]

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        return (self[clip] for clip in range(len(self)))
