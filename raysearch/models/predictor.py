"""Prediction from a bundle. It starts no Ray, and imports only the families that the bundle holds."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raysearch.audio.decode import AudioError, decode, from_array, load
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.corpus.corpus import Clip
from raysearch.corpus.read import list_audio
from raysearch.corpus.task import Outputs, Task
from raysearch.errors import RaysearchError
from raysearch.evaluation.metrics import probabilities
from raysearch.features.front_end import Features, extract
from raysearch.models.bundle import read_bundle
from raysearch.models.composite import Composite, Runner, front_ends

Audio = str | os.PathLike[str] | bytes | tuple[ArrayLike, float] | Clip
"""A file, folder or table; the content of an audio file; or samples and their rate."""

OnError = Callable[[AudioError], object] | None
Item = TypeVar("Item")
_BATCH_AUDIO_S = 300.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prediction:
    path: str
    """For audio that was passed in memory, its position: `0`, `1` and so on."""
    prediction: str | float
    probabilities: dict[str, float] | None
    """By class name; None in a regression task."""


class _Sound(NamedTuple):
    path: str
    speaker: str | None
    waveform: Waveform


class Predictor:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        bundle = read_bundle(folder)
        self.task, self.heard, self._model, self._folder = bundle.task, bundle.heard, bundle.model, folder
        self._runner = Runner(bundle.task, device)
        self._front_ends = [front_end.unpacked(folder) for front_end in front_ends([bundle.model])]

    def predict(
        self,
        audio: Audio | Sequence[Audio] | ArrayLike,
        rate: float | None = None,
        on_unreadable: OnError = None,
        speakers: str | Sequence[str | None] | None = None,
    ) -> list[Prediction]:
        """One prediction a clip, in order. Arrays of samples need their `rate`.

        A clip that cannot be read raises AudioError, unless `on_unreadable` takes the error and lets the rest go on.
        A model that adapts to speakers takes them from a table, or from `speakers`: one name, or one for each item.
        """
        return predictions_from(self.task, *self.outputs(_items(audio, rate), on_unreadable, speakers))

    def embed(self, audio: Audio | Sequence[Audio] | ArrayLike, rate: float | None = None) -> NDArray[np.float32]:
        """[clips, dimensions]"""
        return self._run(self._runner.embed, _sounds(_items(audio, rate)))[1]

    def outputs(
        self, items: Sequence[Audio], on_unreadable: OnError = None, speakers: str | Sequence[str | None] | None = None
    ) -> tuple[list[str], Outputs]:
        """Each clip's path, and its calibrated logits or value."""
        named, outputs = self._run(self._runner.predict, _sounds(items, on_unreadable, speakers))
        calibration, who = self._model.calibration, [speaker for _, speaker in named]
        if calibration.adaptation and None in who:
            _log.warning(
                "The model adapts to speakers, but %d clips have none, so expect less of those.", who.count(None)
            )
        return [path for path, _ in named], calibration.adapted(outputs, who)

    def _run(
        self, method: Callable[[Composite, Features], NDArray[np.float32]], sounds: Iterable[_Sound]
    ) -> tuple[list[tuple[str, str | None]], NDArray[np.float32]]:
        """Also gives each clip's path and speaker."""
        named, results = [], []
        for batch in in_batches(sounds, lambda sound: len(sound.waveform) / SAMPLE_RATE, _BATCH_AUDIO_S):
            named += [(sound.path, sound.speaker) for sound in batch]
            features = extract(self._front_ends, [sound.waveform for sound in batch], self._runner.device)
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


def predictions_from(task: Task, paths: Sequence[str], outputs: Outputs) -> list[Prediction]:
    if task.is_regression:
        return [Prediction(path, round(float(value), 6), None) for path, (value,) in zip(paths, outputs, strict=True)]
    return [
        Prediction(path, task.classes[shares.argmax()], dict(zip(task.classes, shares.round(6).tolist(), strict=True)))
        for path, shares in zip(paths, probabilities(outputs), strict=True)
    ]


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


def _items(audio: Any, rate: float | None) -> list[Any]:
    is_one = isinstance(audio, str | os.PathLike | bytes | Clip) or hasattr(audio, "shape")
    is_pair = isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], int | float | np.number)
    items = [audio] if is_one or is_pair else list(audio)
    if any(hasattr(item, "shape") for item in items) and rate is None:
        raise RaysearchError("An array of samples needs its rate: pass rate=16000, or a (samples, rate) pair.")
    return [(item, rate) if hasattr(item, "shape") else item for item in items]


def _sounds(
    items: Sequence[Audio], on_unreadable: OnError = None, speakers: str | Sequence[str | None] | None = None
) -> Iterator[_Sound]:
    speakers = [speakers] * len(items) if speakers is None or isinstance(speakers, str) else speakers
    if len(speakers) != len(items):
        raise RaysearchError(f"There are {len(speakers)} speakers for {len(items)} items: give one name, or one each.")
    for at, (item, speaker) in enumerate(zip(items, speakers, strict=True)):
        if isinstance(item, bytes):
            yield _Sound(str(at), speaker, decode(item))
        elif isinstance(item, tuple):
            yield _Sound(str(at), speaker, from_array(*item))
        elif isinstance(item, str | os.PathLike | Clip):
            for clip in [item] if isinstance(item, Clip) else list_audio([os.fspath(item)]):
                try:
                    yield _Sound(
                        clip.path,
                        clip.speaker if speaker is None else speaker,
                        load(clip.uri, clip.start_s, clip.end_s),
                    )
                except AudioError as error:
                    if on_unreadable is None:
                        raise
                    on_unreadable(error)
        else:
            raise RaysearchError(f"Item {at} is a {type(item).__name__}, not a path, bytes or samples with a rate.")
