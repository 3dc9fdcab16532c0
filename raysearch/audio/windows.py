"""A recording of any length as windows, read a minute or two at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Self

from raysearch.audio.decode import MAX_CLIP_SECONDS, PastTheEndError, check_length
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.errors import RaysearchError
from raysearch.quantities import seconds_of

Reader = Callable[[float | None, float | None], Waveform]
"""From a start and an end in seconds to that part of a recording, as `decode.load` gives it."""

SHORTEST_WINDOW_S, SHORTEST_HOP_S = 0.1, 0.01
_READ_SAMPLES = 120 * SAMPLE_RATE


@dataclass(frozen=True)
class Windows:
    length: int
    hop: int
    """Both in samples."""

    @classmethod
    def of(cls, window: str | float | None, hop: str | float | None, usual_s: float) -> Self:
        usual_s = min(max(round(usual_s, 1), SHORTEST_WINDOW_S), MAX_CLIP_SECONDS)
        window_s = usual_s if window is None else seconds_of(window, "--window")
        hop_s = window_s if hop is None else seconds_of(hop, "--hop")
        if not SHORTEST_WINDOW_S <= window_s <= MAX_CLIP_SECONDS:
            raise RaysearchError(f"--window: a window lasts {SHORTEST_WINDOW_S} to {MAX_CLIP_SECONDS} s, not {window}.")
        if hop_s < SHORTEST_HOP_S:
            raise RaysearchError(f"--hop: windows start at least {SHORTEST_HOP_S} s apart, not {hop}.")
        return cls(round(window_s * SAMPLE_RATE), round(hop_s * SAMPLE_RATE))

    def over(self, read: Reader, start_s: float | None, end_s: float | None) -> Iterator[tuple[float, Waveform]]:
        """Each with its start. The last may be shorter, and is left out if it would add only a codec's padding."""
        together = max((_READ_SAMPLES - self.length) // self.hop + 1, 1)
        span_s = ((together - 1) * self.hop + self.length) / SAMPLE_RATE
        least = max(self.length - self.hop, 0) + min(SHORTEST_WINDOW_S * SAMPLE_RATE, self.hop / 2)
        for done in count(0, together):
            first_s = (start_s or 0.0) + done * self.hop / SAMPLE_RATE
            last_s = min(first_s + span_s, end_s or math.inf)
            if done and last_s <= first_s:
                return
            try:
                part = read(first_s, last_s)
            except PastTheEndError:
                if done:
                    return
                raise
            for at in range(together):
                window = part[at * self.hop :][: self.length]
                if done + at and len(window) < least:
                    return
                yield first_s + at * self.hop / SAMPLE_RATE, window.copy()  # A view would keep the whole part.


def reader_of(waveform: Waveform) -> Reader:
    """For a recording in memory."""

    def read(start_s: float | None, end_s: float | None) -> Waveform:
        part = waveform[round((start_s or 0) * SAMPLE_RATE) : None if end_s is None else round(end_s * SAMPLE_RATE)]
        check_length(len(part), SAMPLE_RATE)
        return part

    return read
