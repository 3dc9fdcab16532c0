"""What a sweep takes in besides its corpus, and how none of that may carry the test clips into a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from raysearch.corpus.corpus import Clip, Corpus
from raysearch.corpus.heard import Heard
from raysearch.corpus.listing import some
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_unlabelled
from raysearch.corpus.recordings import source_name, stem
from raysearch.corpus.splits import Partition
from raysearch.errors import RaysearchError
from raysearch.models.bundle import MANIFEST, read_bundle
from raysearch.models.composite import Single, singles
from raysearch.models.evaluate import read_for_task
from raysearch.spaces.space import Space
from raysearch.sweeps.request import name_after
from raysearch.sweeps.store import Store
from raysearch.sweeps.stored_corpus import heard_by_sweep
from raysearch.tasks.base import Mask


@dataclass(frozen=True)
class WarmStart:
    models: dict[str, Single] = field(default_factory=dict)
    """By family."""
    heard: Heard | None = None


def tested_clips(corpus: Corpus, partitions: Mapping[str, Partition]) -> list[Clip]:
    return [corpus.clips[at] for partition in partitions.values() for at in partition.test]


def read_test_corpora(named: Sequence[str], corpus: Corpus, store: Store, notes: list[str]) -> dict[str, Corpus]:
    corpora: dict[str, Corpus] = {}
    for data in named:
        other = read_for_task(data, corpus.task, CorpusOptions(), store.cache)
        is_shared = Heard.of(corpus.clips).covers(other.clips) | _are_sources(other.clips, corpus.clips)
        clips = _apart(other.clips, is_shared, f"--test-corpus {data}", notes)
        name = name_after(data)
        corpora[f"{name}-{len(corpora) + 1}" if name in corpora else name] = replace(other, clips=clips)
    return corpora


def read_more_audio(data: str, corpus: Corpus, tested: Sequence[Clip], store: Store, notes: list[str]) -> list[Clip]:
    """For `--unlabelled`: without the corpus's own clips, and without the recordings and speakers of dev and test."""
    clips, known = read_unlabelled(data, store.cache), {clip.sound for clip in corpus.clips}
    held_out = [*tested, *(clip for clip in corpus.clips if clip.split == "dev")]
    heard, is_copy = Heard.of(held_out), np.array([clip.sound in known for clip in clips])
    is_source = _are_sources(clips, held_out) | (heard.shares_name(clips) & is_copy.any())
    return _apart(clips, is_copy | is_source | heard.covers(clips), f"--unlabelled {data}", notes)


def read_warm_start(
    source: str, workdir: Path, spaces: Sequence[Space], tested: Sequence[Clip], notes: list[str]
) -> WarmStart:
    store = None if (Path(source) / MANIFEST).is_file() or "/" in source else Store.existing(workdir, source)
    rows = [row for row in store.results().models if row.kind == "space"] if store else []
    folders = [store.folder / row.bundle for row in rows if row.bundle] if store else [Path(source)]
    bundles = [read_bundle(folder) for folder in folders]
    offered = reversed(singles(bundle.model for bundle in bundles))
    wanted = {space.family_name for space in spaces if space.family.starts_warm}
    found = {model.recipe.document["family"]: model for model in offered if model.recipe.document["family"] in wanted}
    if not found:
        raise RaysearchError(f"--warm-start: {source} holds no network of a family that this sweep searches.")
    heard = bundles[0].heard or (heard_by_sweep(store) if store else None)
    if heard is None:
        notes.append(f"{source} is too old to know which clips it learnt from. If it heard these, the scores flatter.")
    elif leaked := [clip for clip, is_heard in zip(tested, heard.covers(tested), strict=True) if is_heard]:
        whose = some(dict.fromkeys(clip.speaker or clip.path for clip in leaked), 3)
        raise RaysearchError(
            f"--warm-start: {source} has heard {len(leaked):,} of the {len(tested):,} test clips, or their speakers or "
            f"recordings ({whose}), so the test score would flatter. Use the same test split, or another model."
        )
    return WarmStart(found, heard)


def _are_sources(clips: Sequence[Clip], slices: Sequence[Clip]) -> Mask:
    """A slice that was resampled or encoded again shows its source only by its name."""
    sources = {source_name(clip, drops_counter) for clip in slices for drops_counter in (False, True)}
    sources -= {stem(clip) for clip in slices}
    return np.array([stem(clip) in sources for clip in clips])


def _apart(clips: Sequence[Clip], is_shared: Mask, option: str, notes: list[str]) -> list[Clip]:
    kept = [clip for clip, shared in zip(clips, is_shared, strict=True) if not shared]
    why = "in the sweep's own corpus, or from the recordings or speakers that are scored there"
    if not kept:
        raise RaysearchError(f"{option}: every clip is {why}.")
    if len(kept) < len(clips):
        notes.append(f"{option}: {len(clips) - len(kept):,} of {len(clips):,} clips were left out. They are {why}.")
    return kept
