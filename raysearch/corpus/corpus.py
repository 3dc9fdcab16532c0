"""A corpus as the rest of the project sees it, whatever it was read from."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.traits import Traits
from raysearch.tasks import Scale, Targets, Task, labelled, named_parts

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)

Indices = NDArray[np.int64]
"""Positions in `Corpus.clips`, ascending."""


@dataclass(frozen=True, slots=True)
class Clip:
    id: str
    """Unique in its corpus, and the same wherever the corpus is copied."""
    path: str
    """As the user would recognise it."""
    uri: str
    """Absolute: pass it to `audio.decode.load` with `start_s` and `end_s`."""
    start_s: float | None = None
    end_s: float | None = None
    digest: str = ""
    """A hash of the file's content and the segment. Empty until the clip is probed."""
    seconds: float = 0.0
    label: str | None = None
    """None where it is withheld. JSON in a task of several parts."""
    speaker: str | None = None
    split: Split | None = None
    """Every clip of a `Corpus` has one."""
    fold: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The table's other columns."""
    sound: str = ""
    """A hash of the decoded samples, equal for the same audio in different files. Empty for silence."""
    recording: str = ""
    """A hash of the whole file's content."""
    origin: str = ""
    """Shared by the slices and copies of one recording, where no speaker holds them together."""
    traits: Traits = field(default_factory=Traits)
    unit: str | None = None
    """Shared by the clips that get one decision, under `--score-by`."""


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str

    @property
    def note(self) -> str:
        return f"Skipped {self.path}: {self.reason}"


@dataclass(frozen=True)
class Corpus:
    clips: Sequence[Clip]
    task: Task
    skipped: Sequence[Skipped] = ()
    warnings: Sequence[str] = ()
    understood: Mapping[str, str] = field(default_factory=dict)
    """Sentences on how the `source`, the `labels` and the `splits` were read."""
    score_by: str | None = None

    def __len__(self) -> int:
        return len(self.clips)

    @cached_property
    def targets(self) -> Targets:
        """NaN for a withheld label, and for a test clip whose class train and dev lack."""
        return self.task.encode([clip.label for clip in self.clips])

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """[clips]: clips that must stay on one side of a split share a number."""
        return group_clips(self.clips)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the audio, labels, speakers and splits, but not with where the files lie."""
        rows = [(clip.digest, clip.label, clip.speaker, clip.split, clip.fold) for clip in self.clips]
        units = [[clip.unit for clip in self.clips]] if self.score_by else []
        return hashlib.sha256(json.dumps([self.task.kind, rows, *units]).encode()).hexdigest()[:16]

    @cached_property
    def columns(self) -> list[str]:
        """The names of the table's other columns."""
        return list(dict.fromkeys(name for clip in self.clips for name in clip.columns))

    def indices(self, split: Split) -> Indices:
        return np.flatnonzero([clip.split == split for clip in self.clips]).astype(np.int64)

    def summary(self) -> dict[str, Any]:
        """What was understood, as plain JSON values."""
        seconds = [clip.seconds for clip in self.clips]
        by_split = {split: [clip for clip in self.clips if clip.split == split] for split in SPLITS}
        values = self.targets[labelled(self.targets)]
        return {
            "clips": len(self.clips),
            "task": self.task.kind,
            "speakers": _count_speakers(self.clips),
            "classes": self._count_classes(self.clips),
            "positive": self.task.positive,
            "scale": _spread(values) if isinstance(self.task, Scale) and len(values) else None,
            "targets": {part.name: single.kind for part, single in named_parts(self.task)},
            "score_by": self.score_by,
            "units": len({clip.unit or clip.id for clip in self.clips}) if self.score_by else None,
            "blind": sum(clip.label is None for clip in self.clips),
            "splits": {split: len(clips) for split, clips in by_split.items()},
            "speakers_by_split": {split: _count_speakers(clips) for split, clips in by_split.items()},
            "classes_by_split": {split: self._count_classes(clips) for split, clips in by_split.items()},
            "folds": len({clip.fold for clip in self.clips} - {None}),
            "seconds": {"total": round(sum(seconds), 3), **_spread(seconds or [0.0])},
            "sample_rates": _tally(clip.traits.rate for clip in self.clips),
            "codecs": _tally(clip.traits.codec for clip in self.clips),
            "level_db": _spread([clip.traits.level_db for clip in self.clips] or [0.0]),
            "columns": self.columns,
            "understood": dict(self.understood),
            "fingerprint": self.fingerprint,
            "skipped": [{"path": item.path, "reason": item.reason} for item in self.skipped],
            "warnings": list(self.warnings),
        }

    def _count_classes(self, clips: Sequence[Clip]) -> dict[str, int]:
        return self.task.counts(self.task.encode([clip.label for clip in clips]))


def group_clips(clips: Sequence[Clip], by_speaker: bool = True) -> NDArray[np.int64]:
    """[clips]: numbers from 0 that join the clips of one speaker, recording or unit, and those with identical audio."""
    speakers = [(clip.speaker or "") * by_speaker for clip in clips]
    origins = ["" if speaker else clip.origin for clip, speaker in zip(clips, speakers, strict=True)]
    units = [clip.unit or "" for clip in clips]
    ties = [pairs_sharing(keys) for keys in (speakers, origins, [clip.sound for clip in clips], units)]
    return components(len(clips), np.concatenate(ties))


def pairs_sharing(keys: Iterable[str]) -> NDArray[np.int64]:
    """[pairs, 2]: each position, with the first that has its key. An empty key joins nothing."""
    first_with: dict[str, int] = {}
    pairs = [(first, at) for at, key in enumerate(keys) if key and (first := first_with.setdefault(key, at)) != at]
    return np.array(pairs, np.int64).reshape(-1, 2)


def components(count: int, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """[count]: numbers from 0, in order of first appearance, that are equal for whatever the pairs connect."""
    parent = list(range(count))

    def root(at: int) -> int:
        while parent[at] != at:
            parent[at] = parent[parent[at]]
            at = parent[at]
        return at

    for first, second in pairs.tolist():
        earlier, later = sorted((root(first), root(second)))
        parent[later] = earlier
    return np.unique([root(at) for at in range(count)], return_inverse=True)[1].astype(np.int64)


def _tally(values: Iterable[object]) -> dict[str, int]:
    return dict(Counter(map(str, values)).most_common())


def _count_speakers(clips: Sequence[Clip]) -> int:
    return len({clip.speaker for clip in clips} - {None})


def _spread(values: Sequence[float] | Targets) -> dict[str, float]:
    low, median, high = (round(float(value), 6) for value in np.quantile(values, [0, 0.5, 1]))
    return {"min": low, "median": median, "max": high}
