"""Reads and checks everything that a request names, before Ray starts."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from raysearch.corpus.corpus import Clip, Corpus
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_corpus, read_unlabelled
from raysearch.corpus.splits import Partition, final_partition, given_partition, outer_partitions
from raysearch.errors import RaysearchError, suggest
from raysearch.evaluation.metrics import check_metric, default_metric
from raysearch.families.registry import BUILT_IN
from raysearch.files import file_name
from raysearch.models.bundle import MANIFEST, read_bundle
from raysearch.models.composite import Single, singles
from raysearch.models.evaluate import read_for_task
from raysearch.models.state_file import state_bytes
from raysearch.records import MAIN_FOLD, RESERVED_ROWS
from raysearch.robust.grid import DEFAULT_GRID, Grid
from raysearch.spaces.space import Space
from raysearch.spaces.space_files import built_in_spaces, read_space
from raysearch.sweeps.request import SweepRequest, name_after
from raysearch.sweeps.store import Store


@dataclass(frozen=True)
class Inputs:
    request: SweepRequest
    spaces: list[Space]
    corpus: Corpus
    metric: str
    partitions: dict[str, Partition]
    """By fold. The main one comes first."""
    unlabelled: Sequence[Clip]
    warm_starts: dict[str, Single]
    """By family."""
    grid: Grid
    test_corpora: dict[str, Corpus]

    @property
    def code(self) -> list[Path]:
        return [space.code for space in self.spaces if space.code]

    @property
    def all_clips(self) -> list[Clip]:
        """The corpus's, then the unlabelled ones. Features are shared in this order."""
        return [*self.corpus.clips, *self.unlabelled]

    def identity(self) -> dict[str, Any]:
        """What the trials of a sweep rest on. Built-in spaces go by name, as the sweep keeps its own copy."""
        request, built_in = self.request, built_in_spaces().keys() & self.request.spaces
        named = self.spaces if request.spaces else []
        return {
            "the corpus": [self.corpus.fingerprint, self.corpus.task.positive],
            "a space": {space.name: None if space.name in built_in else space.document() for space in named},
            "--skip-space": sorted(set(request.skip_spaces)),
            "--metric": self.metric,
            "--seed": request.seed,
            "--cv": request.cv,
            "--unlabelled": _digest("".join(clip.digest for clip in self.unlabelled).encode()),
            "--warm-start": {family: _digest(state_bytes(model.state)) for family, model in self.warm_starts.items()},
        }


def read_inputs(request: SweepRequest, store: Store) -> Inputs:
    spaces = read_spaces(request.spaces, request.skip_spaces)
    grid = Grid.read(request.robustness_grid) if request.robustness_grid else DEFAULT_GRID
    corpus = read_corpus(request.data, request.corpus, request.seed, store.cache)
    metric = request.metric or default_metric(corpus.task)
    check_metric(metric, corpus.task)
    columns = ["speaker", *corpus.columns]
    for column in request.breakdown:
        if column not in columns:
            raise RaysearchError(f"--breakdown: the corpus has no column '{column}'. {suggest(column, columns)}")
    return Inputs(
        request=request,
        spaces=spaces,
        corpus=corpus,
        metric=metric,
        partitions=partition(corpus, request),
        unlabelled=_unlabelled(request, corpus, store),
        warm_starts=_warm_starts(request.warm_start, store.workdir, spaces) if request.warm_start else {},
        grid=grid,
        test_corpora=read_test_corpora(request.test_corpora, corpus, store),
    )


def read_spaces(named: Sequence[str], skipped: Sequence[str]) -> list[Space]:
    """The named spaces, or else every family's own, less the skipped ones."""
    wanted = list(dict.fromkeys(named or BUILT_IN))
    spaces = [read_space(name) for name in wanted if name not in skipped]
    names = [space.name for space in spaces]
    files = [file_name(name) for name in names]
    for name in skipped:
        if name not in {*wanted, *names, *BUILT_IN}:
            raise RaysearchError(f"--skip-space: there is no space '{name}' to skip. {suggest(name, wanted)}")
    for name in names:
        if files.count(file_name(name)) > 1:
            raise RaysearchError(f"Two spaces are called '{name}'. A space takes its file's name: rename one.")
        if name in RESERVED_ROWS:
            raise RaysearchError(f"A space cannot be called '{name}': the leaderboard uses that name. Rename its file.")
    spaces = [space for space in spaces if space.name not in skipped]
    if not spaces:
        raise RaysearchError("--skip-space leaves no space to search.")
    return spaces


def partition(corpus: Corpus, request: SweepRequest) -> dict[str, Partition]:
    if request.cv is None:
        return {MAIN_FOLD: given_partition(corpus)}
    outer = outer_partitions(corpus, request.cv, request.seed)
    return {MAIN_FOLD: final_partition(corpus, request.seed)} | {f"fold-{n}": p for n, p in enumerate(outer, 1)}


def read_test_corpora(named: Sequence[str], corpus: Corpus, store: Store) -> dict[str, Corpus]:
    corpora: dict[str, Corpus] = {}
    heard = {clip.sound for clip in corpus.clips} - {""}
    for data in named:
        other = read_for_task(data, corpus.task, CorpusOptions(), store.cache)
        clips = [clip for clip in other.clips if clip.sound not in heard]
        if not clips:
            raise RaysearchError(f"--test-corpus: every clip of {data} is in the sweep's own corpus.")
        name = name_after(data)
        corpora[f"{name}-{len(corpora) + 1}" if name in corpora else name] = replace(other, clips=clips)
    return corpora


def _unlabelled(request: SweepRequest, corpus: Corpus, store: Store) -> list[Clip]:
    """Copies of the corpus's own clips are left out, or dev and test audio could reach training this way."""
    if not request.unlabelled:
        return []
    known = {clip.sound for clip in corpus.clips}
    clips = [clip for clip in read_unlabelled(request.unlabelled, store.cache) if clip.sound not in known]
    if not clips:
        raise RaysearchError(f"--unlabelled: {request.unlabelled} holds no audio that is not already in the corpus.")
    return clips


def _warm_starts(source: str, workdir: Path, spaces: Sequence[Space]) -> dict[str, Single]:
    if (Path(source) / MANIFEST).is_file() or "/" in source:
        folders = [Path(source)]
    else:
        store = Store.existing(workdir, source)
        folders = [store.folder / row.bundle for row in store.results().models if row.kind == "space" and row.bundle]
    offered = reversed(singles(read_bundle(folder).model for folder in folders))
    wanted = {space.family_name for space in spaces if space.family.starts_warm}
    found = {model.recipe.document["family"]: model for model in offered if model.recipe.document["family"] in wanted}
    if not found:
        raise RaysearchError(f"--warm-start: {source} holds no network of a family that this sweep searches.")
    return found


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
