"""Prediction from a bundle. It starts no Ray, and imports only the families that the bundle holds."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raysearch.audio.silence import Levels
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.audio.windows import Windows
from raysearch.corpus.options import CorpusOptions
from raysearch.errors import RaysearchError
from raysearch.features.front_end import Features, FrontEnd
from raysearch.features.threaded import extract_on_cores, one_blas_thread
from raysearch.keywords import CorpusKeywords
from raysearch.models.bundle import read_bundle
from raysearch.models.composite import Composite, Runner
from raysearch.models.decisions import Units
from raysearch.models.familiar import TEXTURE
from raysearch.models.sounds import Audio, OnError, Source, Stretch, sounds, sources
from raysearch.tasks import Answer, Outputs
from raysearch.tasks.base import Mask

_BATCH_AUDIO_S = 300.0
_UNKNOWN_USUAL_S = 3.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prediction:
    path: str
    """For audio that was passed in memory, its position: `0`, `1` and so on. With `score_by`, the unit's name."""
    prediction: Any
    """A class or a value. For several labels a clip it is a list, and for several targets a dictionary."""
    probabilities: dict[str, float] | None
    """By class name; None in a regression task."""
    unfamiliar: bool | None = None
    """Whether the audio is unlike any that the model learnt from. None if the model is too old to tell."""
    start: float | None = None
    """In seconds, for a segment or a window; as is `end`."""
    end: float | None = None
    silent: bool | None = field(default=None, repr=False)
    """For a window: whether it holds no sound. It then has no prediction."""
    clips: int = field(default=1, repr=False)
    """How many it rests on."""
    columns: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The other cells of its row in a table."""

    @property
    def answer(self) -> Answer:
        return Answer(self.prediction, self.probabilities)


class _Judged(NamedTuple):
    stretches: list[Stretch]
    outputs: Outputs
    unfamiliar: Mask
    silent: Mask

    def only(self, kept: Mask) -> "_Judged":
        stretches = [self.stretches[at] for at in np.flatnonzero(kept)]
        return _Judged(stretches, self.outputs[kept], self.unfamiliar[kept], self.silent[kept])


class Predictor:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self.bundle = bundle = read_bundle(folder)
        self.task, self.heard, self.calibration = bundle.task, bundle.heard, bundle.model.calibration
        self.usual_s = bundle.familiar.usual_s if bundle.familiar else _UNKNOWN_USUAL_S
        self._runner, self._front_ends = Runner(bundle.task, device), bundle.front_ends

    def predict(
        self,
        audio: Audio | Sequence[Audio] | ArrayLike,
        rate: float | None = None,
        on_unreadable: OnError = None,
        speakers: str | Sequence[str | None] | None = None,
        *,
        window: str | float | None = None,
        hop: str | float | None = None,
        **corpus: Unpack[CorpusKeywords],
    ) -> list[Prediction]:
        """One prediction a clip or window, in order; or one for each value of the column `score_by`.

        Arrays need their `rate`. Speakers come from a table, or from `speakers`: one name, or one for each item.
        A clip that cannot be read raises AudioError, unless `on_unreadable` takes the error and lets the rest go on.
        """
        windows, options = Windows.of(window, hop, self.usual_s), CorpusOptions.parse(corpus)
        score_by = options.score_by
        if score_by == "speaker":  # It may come from `speakers`, so a table need not name one.
            options = options.model_copy(update={"score_by": None})
        found = sources(audio, rate, options, speakers)
        if score_by and found and not any(_unit(source, score_by) for source in found):
            raise RaysearchError(f"score_by: no clip has a {score_by}. Pass a table with that column, or `speakers`.")
        if self.calibration.adaptation and (unnamed := sum(source.clip.speaker is None for source in found)):
            _log.warning("The model adapts to speakers, but %d clips have none, so expect less of those.", unnamed)
        judged = self._judge(sounds(found, on_unreadable, windows, only_if_long=window is None and hop is None))
        return self._decide(judged, score_by) if judged.stretches else []

    def embed(self, audio: Audio | Sequence[Audio] | ArrayLike, rate: float | None = None) -> NDArray[np.float32]:
        """[clips, dimensions]"""
        return self._run(self._runner.embed, sources(audio, rate, CorpusOptions()))

    def outputs(self, items: Sequence[Audio]) -> Outputs:
        """Each clip's calibrated logits or value, before any speaker or unit is taken into account."""
        return self._run(self._runner.predict, sources(items, None, CorpusOptions()))

    @one_blas_thread()
    def _run(self, method: Callable[[Composite, Features], Outputs], of: Sequence[Source]) -> NDArray[np.float32]:
        results = [self._checked(method, features) for _, features in self._batches(sounds(of), self._front_ends)]
        return np.concatenate(results or [np.empty((0, self.task.outputs), np.float32)])

    def _batches(
        self, heard: Iterable[tuple[Stretch, Waveform]], front_ends: Sequence[FrontEnd]
    ) -> Iterator[tuple[list[tuple[Stretch, Waveform]], Features]]:
        for batch in in_batches(heard, lambda sound: len(sound[1]) / SAMPLE_RATE, _BATCH_AUDIO_S):
            yield batch, extract_on_cores(front_ends, [waveform for _, waveform in batch], self._runner.device)

    @one_blas_thread()
    def _judge(self, heard: Iterable[tuple[Stretch, Waveform]]) -> _Judged:
        familiar, stretches, levels, rejected = self.bundle.familiar, list[Stretch](), list[Levels](), list[bool]()
        outputs = [np.empty((0, self.task.outputs), np.float32)]
        for batch, features in self._batches(heard, [*self._front_ends, *[TEXTURE] * bool(familiar)]):
            stretches += [stretch for stretch, _ in batch]
            levels += [Levels.of(waveform) for _, waveform in batch]
            rejected += familiar.rejects(features[TEXTURE].values).tolist() if familiar else [False] * len(batch)
            outputs.append(self._checked(self._runner.predict, features))
        loudest_db: dict[Source, float] = {}
        for stretch, own in zip(stretches, levels, strict=True):
            loudest_db[stretch.source] = max(loudest_db.get(stretch.source, -math.inf), own.loudest_db)
        silent = np.array(
            [
                each.is_window and own.is_silent(loudest_db[each.source])
                for each, own in zip(stretches, levels, strict=True)
            ],
            bool,
        )
        unfamiliar = np.logical_or(rejected, [own.is_inaudible for own in levels]) | silent
        return _Judged(stretches, np.concatenate(outputs), unfamiliar, silent)

    def _decide(self, judged: _Judged, score_by: str | None) -> list[Prediction]:
        def units_of(stretches: Sequence[Stretch]) -> Units:
            return Units.named([(_unit(s.source, score_by) or s.source) if score_by else None for s in stretches])

        if score_by:  # Silent windows have no say, unless a unit has nothing else.
            units = units_of(judged.stretches)
            judged = judged.only(~judged.silent | (units.share(judged.silent) == 1)[units.of_clip])
        stretches, outputs, unfamiliar, silent = judged
        who = [
            None if is_silent else each.source.clip.speaker for each, is_silent in zip(stretches, silent, strict=True)
        ]
        units, adapted = units_of(stretches), self.calibration.adapted(outputs, who)
        made = self.calibration.rule(self.task, adapted, np.arange(len(stretches)), units if score_by else None)
        answers, strange = self.task.answers(made.outputs, made.ruled), units.share(unfamiliar) > 0.5
        predictions = []
        for first, clips, answer, is_strange in zip(
            made.clips, made.sizes.tolist(), answers, strange.tolist(), strict=True
        ):
            stretch, clip = stretches[first], stretches[first].source.clip
            predictions.append(
                Prediction(
                    (score_by and _unit(stretch.source, score_by)) or clip.path,
                    *(Answer(None, None) if silent[first] else answer),
                    unfamiliar=is_strange or (False if self.bundle.familiar else None),
                    start=None if score_by else stretch.start_s,
                    end=None if score_by else stretch.end_s,
                    silent=bool(silent[first]) if stretch.is_window else None,
                    clips=clips,
                    columns={} if score_by else clip.columns,
                )
            )
        return predictions

    def _checked(self, method: Callable[[Composite, Features], Outputs], features: Features) -> Outputs:
        """The first release's bundles have no digests, so their damage shows only here."""
        folder = self.bundle.folder
        try:
            with np.errstate(all="ignore"):
                result = method(self.bundle.model, features)
        except (ValueError, KeyError, IndexError, RuntimeError) as error:
            raise RaysearchError(f"The model in {folder} cannot be run, and may be damaged: {error}") from error
        if not np.isfinite(result).all():
            raise RaysearchError(f"The model in {folder} gives values that are not numbers. It may be damaged.")
        return result


def in_batches[Item](items: Iterable[Item], seconds: Callable[[Item], float], limit_s: float) -> Iterator[list[Item]]:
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


def _unit(source: Source, score_by: str) -> str | None:
    clip = source.clip
    return clip.unit or {"speaker": clip.speaker, "path": clip.path}.get(score_by)
