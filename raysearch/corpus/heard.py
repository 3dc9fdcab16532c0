"""Which clips and speakers a model learnt from, as hashes, so that no score is taken on them."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.traits import SKETCH_BITS
from raysearch.corpus import copies
from raysearch.corpus.corpus import Clip
from raysearch.corpus.recordings import source_name
from raysearch.tasks.base import Mask

Hashes = NDArray[np.uint64]
_LEAST_COPIES = 3
"""One or two clips of unrelated corpora may sound alike by chance."""


@dataclass(frozen=True, eq=False)
class Heard:
    sounds: Hashes
    recordings: Hashes
    """Of the files, and of runs of their samples."""
    sketches: NDArray[np.uint8]
    """[clips, bytes]"""
    names: Hashes
    """Of the speakers, and of the recordings that file names point to."""
    unheard: Hashes
    """The sounds of the corpus's other clips. They too show that a table lists the same corpus."""

    @classmethod
    def of(cls, learnt: Sequence[Clip], others: Sequence[Clip] = ()) -> Self:
        anchors = np.frombuffer(b"".join(clip.traits.anchors for clip in learnt), np.uint64)
        return cls(
            sounds=_hashes(clip.sound for clip in learnt),
            recordings=np.union1d(_hashes(clip.recording for clip in learnt if clip.sound), anchors),
            sketches=np.frombuffer(b"".join(c.traits.sketch for c in learnt), np.uint8).reshape(-1, SKETCH_BITS // 8),
            names=_hashes(_name(clip) for clip in learnt if clip.speaker or clip.origin),
            unheard=_hashes(clip.sound for clip in others),
        )

    def after(self, other: "Heard") -> "Heard":
        """A model that started from another has heard all that that one did."""
        mine, theirs = self.arrays(), other.arrays()
        both = {name: np.unique(np.concatenate([mine[name], theirs[name]]), axis=0) for name in mine}
        return replace(Heard(**both), unheard=self.unheard)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def covers(self, clips: Sequence[Clip]) -> Mask:
        """[clips]: the same audio, a copy of it, another part of its recording, or the same speaker.

        Names count only in a corpus that shares some audio with the model's. A clip that its sweep held out stays so.
        """
        same, held_out = (_among(hashes, (clip.sound for clip in clips)) for hashes in (self.sounds, self.unheard))
        parts, alike = self._shares_recording(clips), self._sounds_alike(clips, copies.SURE_DISTANCE)
        if (same | held_out | parts).any() or alike.sum() >= _LEAST_COPIES:
            alike = self._sounds_alike(clips, copies.COPY_DISTANCE) | self.shares_name(clips)
        return same | ((parts | alike) & ~held_out)

    def shares_name(self, clips: Sequence[Clip]) -> Mask:
        """[clips]: by its speaker, or as a slice of, or the source of, clips that were kept together by name."""
        by_stem = _among(self.names, (f"recording {source_name(clip)}" for clip in clips))
        return _among(self.names, map(_name, clips)) | by_stem

    def _shares_recording(self, clips: Sequence[Clip]) -> Mask:
        anchors, owners = copies.with_owners([clip.traits.anchors for clip in clips])
        found = _among(self.recordings, (clip.recording for clip in clips))
        found[owners[np.isin(anchors, self.recordings)]] = True
        return found

    def _sounds_alike(self, clips: Sequence[Clip], distance: float) -> Mask:
        pairs = copies.similar([*(clip.traits.sketch for clip in clips), *map(bytes, self.sketches)], distance)
        found = np.zeros(len(clips), bool)
        found[pairs[(pairs[:, 0] < len(clips)) & (pairs[:, 1] >= len(clips)), 0]] = True
        return found


def _name(clip: Clip) -> str:
    return f"speaker {clip.speaker}" if clip.speaker else f"recording {source_name(clip, drops_counter=True)}"


def _hash_each(texts: Iterable[str]) -> Hashes:
    """An empty text gives 0."""
    digests = (hashlib.sha256(text.encode()).digest()[:8] if text else bytes(8) for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _hashes(texts: Iterable[str]) -> Hashes:
    return np.unique(_hash_each(filter(None, texts)))


def _among(hashes: Hashes, texts: Iterable[str]) -> Mask:
    return np.isin(_hash_each(texts), hashes)
