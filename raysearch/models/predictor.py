"""Prediction from a bundle. It starts no Ray, and imports only the families that the bundle holds."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raysearch.audio.decode import AudioError, decode, from_array, load
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.corpus.corpus import Clip
from raysearch.corpus.data_frames import as_table, is_data_frame
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import list_audio
from raysearch.errors import RaysearchError
from raysearch.features.front_end import Features, extract
from raysearch.models.bundle import read_bundle
from raysearch.models.composite import Composite, Runner, front_ends
from raysearch.models.decisions import Units
from raysearch.tasks import Answer, Outputs

Audio = str | os.PathLike[str] | bytes | tuple[ArrayLike, float] | Clip
"""A file, folder or table; the content of an audio file; or samples and their rate."""

OnError = Callable[[AudioError], object] | None
Item = TypeVar("Item")
_BATCH_AUDIO_S = 300.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prediction:
    path: str
    """For audio that was passed in memory, its position: `0`, `1` and so on. With `score_by`, the unit's name."""
    prediction: Any
    """A class or a value. For several labels a clip it is a list, and for several targets a dictionary."""
    probabilities: dict[str, float] | None
    """By class name; None in a regression task."""
    clips: int = field(default=1, repr=False)
    """How many it rests on."""

    @property
    def answer(self) -> Answer:
        return Answer(self.prediction, self.probabilities)


class _Named(NamedTuple):
    path: str
    speaker: str | None
    unit: str | None = None


_Sound = tuple[_Named, Waveform]


class Predictor:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        bundle = read_bundle(folder)
        self.task, self.heard, self._model, self._folder = bundle.task, bundle.heard, bundle.model, folder
        self.calibration = bundle.model.calibration
        self._runner = Runner(bundle.task, device)
        self._front_ends = [front_end.unpacked(folder) for front_end in front_ends([bundle.model])]

    def predict(
        self,
        audio: Audio | Sequence[Audio] | ArrayLike,
        rate: float | None = None,
        on_unreadable: OnError = None,
        speakers: str | Sequence[str | None] | None = None,
        score_by: str | None = None,
    ) -> list[Prediction]:
        """One prediction a clip, in order; or one for each value of the column `score_by`. Arrays need their `rate`.

        A clip that cannot be read raises AudioError, unless `on_unreadable` takes the error and lets the rest go on.
        Speakers come from a table, or from `speakers`: one name, or one for each item.
        """
        named, outputs = self._run(
            self._runner.predict, _sounds(_items(audio, rate), on_unreadable, speakers, score_by)
        )
        who = [clip.speaker for clip in named]
        if self.calibration.adaptation and None in who:
            _log.warning(
                "The model adapts to speakers, but %d clips have none, so expect less of those.", who.count(None)
            )
        names = [clip.unit or (clip.speaker if score_by == "speaker" else None) for clip in named]
        if score_by and named and not any(names):
            raise RaysearchError(f"score_by: no clip has a {score_by}. Pass a table with that column, or `speakers`.")
        units = Units.named(names) if score_by else None
        made = self.calibration.rule(self.task, self.calibration.adapted(outputs, who), np.arange(len(named)), units)
        return [
            Prediction((score_by and names[first]) or named[first].path, *answer, clips)
            for first, clips, answer in zip(
                made.clips, made.sizes.tolist(), self.task.answers(made.outputs, made.ruled), strict=True
            )
        ]

    def embed(self, audio: Audio | Sequence[Audio] | ArrayLike, rate: float | None = None) -> NDArray[np.float32]:
        """[clips, dimensions]"""
        return self._run(self._runner.embed, _sounds(_items(audio, rate)))[1]

    def outputs(self, items: Sequence[Audio]) -> Outputs:
        """Each clip's calibrated logits or value, before any speaker or unit is taken into account."""
        return self._run(self._runner.predict, _sounds(items))[1]

    def _run(
        self, method: Callable[[Composite, Features], NDArray[np.float32]], sounds: Iterable[_Sound]
    ) -> tuple[list[_Named], NDArray[np.float32]]:
        named, results = list[_Named](), []
        for batch in in_batches(sounds, lambda sound: len(sound[1]) / SAMPLE_RATE, _BATCH_AUDIO_S):
            named += [names for names, _ in batch]
            features = extract(self._front_ends, [waveform for _, waveform in batch], self._runner.device)
            results.append(self._checked(method, features))
        return named, np.concatenate(results or [np.empty((0, self.task.outputs), np.float32)])

    def _checked(self, method: Callable[[Composite, Features], Outputs], features: Features) -> Outputs:
        """The first release's bundles have no digests, so their damage shows only here."""
        try:
            with np.errstate(all="ignore"):
                result = method(self._model, features)
        except (ValueError, KeyError, IndexError, RuntimeError) as error:
            raise RaysearchError(f"The model in {self._folder} cannot be run, and may be damaged: {error}") from error
        if not np.isfinite(result).all():
            raise RaysearchError(f"The model in {self._folder} gives values that are not numbers. It may be damaged.")
        return result


def in_batches(items: Iterable[Item], seconds: Callable[[Item], float], limit_s: float) -> Iterator[list[Item]]:
    """Runs of items that each hold about `limit_s` of audio, so that memory stays bounded."""
    batch: list[Item] = []
    held_s = 0.0
    for item in items:
        batch.append(item)
        held_s += seconds(item)
        if held_s >= limit_s:
            yield batch
            batch, held_s = [], 0.0
    if batch:
        yield batch


def _listed(item: Any, options: CorpusOptions) -> list[Clip]:
    with as_table(item, options) as table:
        return list_audio([table.path], table.options)


def _items(audio: Any, rate: float | None) -> list[Any]:
    if is_data_frame(audio):
        return [audio]
    is_one = isinstance(audio, str | os.PathLike | bytes | Clip) or hasattr(audio, "shape")
    is_pair = isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], int | float | np.number)
    items = [audio] if is_one or is_pair else list(audio)
    if any(hasattr(item, "shape") for item in items) and rate is None:
        raise RaysearchError("An array of samples needs its rate: pass rate=16000, or a (samples, rate) pair.")
    return [(item, rate) if hasattr(item, "shape") else item for item in items]


def _sounds(
    items: Sequence[Audio],
    on_unreadable: OnError = None,
    speakers: str | Sequence[str | None] | None = None,
    score_by: str | None = None,
) -> Iterator[_Sound]:
    # A speaker may come from `speakers`, so a table need not name one.
    options = CorpusOptions(score_by=None if score_by == "speaker" else score_by)
    speakers = [speakers] * len(items) if speakers is None or isinstance(speakers, str) else speakers
    if len(speakers) != len(items):
        raise RaysearchError(f"There are {len(speakers)} speakers for {len(items)} items: give one name, or one each.")
    for at, (item, speaker) in enumerate(zip(items, speakers, strict=True)):
        if isinstance(item, bytes):
            yield _Named(str(at), speaker), decode(item)
        elif isinstance(item, tuple):
            yield _Named(str(at), speaker), from_array(*item)
        elif isinstance(item, str | os.PathLike | Clip) or is_data_frame(item):
            for clip in [item] if isinstance(item, Clip) else _listed(item, options):
                try:
                    named = _Named(clip.path, clip.speaker if speaker is None else speaker, clip.unit)
                    yield named, load(clip.uri, clip.start_s, clip.end_s)
                except AudioError as error:
                    if on_unreadable is None:
                        raise
                    on_unreadable(error)
        else:
            raise RaysearchError(f"Item {at} is a {type(item).__name__}, not a path, bytes or samples with a rate.")
