"""From whatever a user passes to `predict` to waveforms, one clip or window at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from raysearch.audio.decode import AudioError, TooLongError, decode, from_array, load
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.audio.windows import Reader, Windows, reader_of
from raysearch.corpus.corpus import Clip
from raysearch.corpus.data_frames import as_table, is_data_frame
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import list_audio
from raysearch.errors import RaysearchError

Audio = str | os.PathLike[str] | bytes | tuple[ArrayLike, float] | Clip
"""A file, folder or table; the content of an audio file; or samples and their rate."""

OnError = Callable[[AudioError], object] | None


@dataclass(frozen=True, eq=False)
class Source:
    """One file, segment or array. Audio in memory is named by its position."""

    clip: Clip
    content: bytes | tuple[ArrayLike, float] | None = None

    def reader(self) -> Reader:
        if self.content is None:
            return partial(load, self.clip.uri)
        return (
            partial(decode, self.content) if isinstance(self.content, bytes) else reader_of(from_array(*self.content))
        )


class Stretch(NamedTuple):
    """What one prediction is about. A whole file has no times."""

    source: Source
    start_s: float | None = None
    end_s: float | None = None
    is_window: bool = False


def sources(
    audio: Any, rate: float | None, options: CorpusOptions, speakers: str | Sequence[str | None] | None = None
) -> list[Source]:
    items = _items(audio, rate)
    speakers = [speakers] * len(items) if speakers is None or isinstance(speakers, str) else speakers
    if len(speakers) != len(items):
        raise RaysearchError(f"There are {len(speakers)} speakers for {len(items)} items: give one name, or one each.")
    found = []
    for at, (item, speaker) in enumerate(zip(items, speakers, strict=True)):
        if isinstance(item, bytes | tuple):
            found.append(Source(Clip(str(at), str(at), "", speaker=speaker), item))
        elif isinstance(item, str | os.PathLike | Clip) or is_data_frame(item):
            clips = [item] if isinstance(item, Clip) else _listed(item, options)
            found += [Source(clip if speaker is None else replace(clip, speaker=speaker)) for clip in clips]
        else:
            raise RaysearchError(f"Item {at} is a {type(item).__name__}, not a path, bytes or samples with a rate.")
    return found


def sounds(
    of: Sequence[Source], on_unreadable: OnError = None, windows: Windows | None = None, only_if_long: bool = False
) -> Iterator[tuple[Stretch, Waveform]]:
    """Without `windows`, a source past the limit for a clip cannot be read."""
    for source in of:
        try:
            yield from _sounds_of(source, windows, only_if_long)
        except AudioError as error:
            if on_unreadable is None:
                raise
            on_unreadable(error)


def _sounds_of(source: Source, windows: Windows | None, only_if_long: bool) -> Iterator[tuple[Stretch, Waveform]]:
    read, start_s, end_s = source.reader(), source.clip.start_s, source.clip.end_s
    if windows is None or only_if_long:
        try:
            whole = read(start_s, end_s)
        except TooLongError:
            if windows is None:
                raise
        else:
            is_segment = start_s is not None or end_s is not None
            times = (start_s or 0.0, end_s or _end_s(start_s or 0.0, whole)) if is_segment else (None, None)
            yield Stretch(source, *times), whole
            return
    for first_s, window in windows.over(read, start_s, end_s):
        yield Stretch(source, round(first_s, 4), _end_s(first_s, window), is_window=True), window


def _end_s(start_s: float, waveform: Waveform) -> float:
    return round(start_s + len(waveform) / SAMPLE_RATE, 4)


def _listed(item: Any, options: CorpusOptions) -> list[Clip]:
    with as_table(item, options) as table:
        return list_audio([table.path], table.options)


def _items(audio: Any, rate: float | None) -> list[Any]:
    if is_data_frame(audio):
        return [audio]
    is_one = isinstance(audio, str | os.PathLike | bytes | Clip) or hasattr(audio, "shape")
    is_pair = isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], int | float | np.number)
    items = [audio] if is_one or is_pair else list(audio)
    arrays = [hasattr(item, "shape") and not is_data_frame(item) for item in items]
    if any(arrays) and rate is None:
        raise RaysearchError("An array of samples needs its rate: pass rate=16000, or a (samples, rate) pair.")
    return [(item, rate) if is_array else item for item, is_array in zip(items, arrays, strict=True)]
