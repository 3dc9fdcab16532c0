"""Reads and checks everything that a request names, before Ray starts."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from raysearch.corpus.corpus import Clip, Corpus, Indices
from raysearch.corpus.heard import Heard
from raysearch.corpus.probe import Prober, on_threads
from raysearch.corpus.splits import Partition, final_partition, given_partition, outer_partitions
from raysearch.corpus.waveforms import waveform_of
from raysearch.errors import RaysearchError, suggest
from raysearch.evaluation.metrics import check_metric
from raysearch.families.registry import BUILT_IN
from raysearch.features.gauge import Gauge
from raysearch.files import file_name
from raysearch.limits import Cost
from raysearch.models.familiar import FAMILIAR_BYTES, TEXTURE
from raysearch.models.state_file import state_bytes
from raysearch.records import MAIN_FOLD, RESERVED_ROWS
from raysearch.robust.grid import DEFAULT_GRID, Grid
from raysearch.selection.speakers import obstacle
from raysearch.spaces.space import Space
from raysearch.spaces.space_files import built_in_spaces, read_space
from raysearch.sweeps.outside_audio import WarmStart, read_more_audio, read_test_corpora, read_warm_start, tested_clips
from raysearch.sweeps.request import SweepRequest
from raysearch.sweeps.store import Store
from raysearch.sweeps.stored_corpus import read_for_sweep
from raysearch.tasks import Task, named_parts

_PROBE_RANKS = (0.85, 0.9, 0.95)


@dataclass(frozen=True)
class Inputs:
    request: SweepRequest
    spaces: list[Space]
    corpus: Corpus
    metric: str
    partitions: dict[str, Partition]
    """By fold. The main one comes first."""
    unlabelled: Sequence[Clip]
    warm_start: WarmStart
    grid: Grid
    test_corpora: dict[str, Corpus]
    notes: list[str]

    @property
    def code(self) -> list[Path]:
        return [space.code for space in self.spaces if space.code]

    @property
    def all_clips(self) -> list[Clip]:
        """The corpus's, then the unlabelled ones. Features are shared in this order."""
        return [*self.corpus.clips, *self.unlabelled]

    @cached_property
    def trained_on(self) -> Indices:
        return trained_on(self.partitions.values())

    @cached_property
    def heard(self) -> dict[str, Heard]:
        """What each outer fold's models learn from."""
        by_fold = {}
        for fold, partition in self.partitions.items():
            learnt = [self.corpus.clips[at] for at in (*partition.train, *partition.dev)]
            heard = Heard.of([*learnt, *self.unlabelled], [self.corpus.clips[at] for at in partition.test])
            by_fold[fold] = heard.after(self.warm_start.heard) if self.warm_start.heard else heard
        return by_fold

    @cached_property
    def probes(self) -> list[int]:
        """The long training clips on which --max-latency is timed."""
        by_length = sorted(self.partitions[MAIN_FOLD].train.tolist(), key=lambda at: self.corpus.clips[at].seconds)
        return [by_length[int(rank * len(by_length))] for rank in _PROBE_RANKS if self.request.limits.is_timed]

    @cached_property
    def gauge(self) -> Gauge:
        clips, limits = [self.corpus.clips[at] for at in self.probes], self.request.limits
        gauge = Gauge(limits, [waveform_of(clip) for clip in clips])
        hashes = sum(array.nbytes for array in self.heard[MAIN_FOLD].arrays().values())
        # The check for unfamiliar audio runs at every prediction, and about as much again goes around it.
        common = Cost(hashes + FAMILIAR_BYTES, 2 * gauge.seconds(TEXTURE))
        if excess := limits.excess({"bundle": common}):
            raise RaysearchError(f"No model of this corpus can meet the limit: whatever its family, {excess}.")
        return replace(gauge, common={"bundle": common})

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
            "--no-augment": None if request.augment else True,
            "--cv": request.cv,
            "--max-latency": request.max_latency_s,
            "--max-size": request.max_size_bytes,
            "--unlabelled": _digest("".join(clip.digest for clip in self.unlabelled).encode()),
            "--warm-start": {family: _digest(state_bytes(m.state)) for family, m in self.warm_start.models.items()},
        }


def read_inputs(
    request: SweepRequest, store: Store, prober: Callable[[list[Path]], Prober] = lambda code: on_threads
) -> Inputs:
    """`prober` is told where the code of the user's own families lies, in case it has to start Ray."""
    spaces = read_spaces(request.spaces, request.skip_spaces)
    grid = Grid.read(request.robustness_grid) if request.robustness_grid else DEFAULT_GRID
    notes: list[str] = []
    corpus = read_for_sweep(request, store, notes, prober([space.code for space in spaces if space.code]))
    metric = request.metric or _default_metric(request, corpus.task, store)
    check_metric(metric, corpus.task)
    if request.min_sensitivity and corpus.task.positive is None:
        raise RaysearchError("--min-sensitivity needs two classes. To look for one of several, add --one-vs-rest.")
    for space in spaces if named_parts(corpus.task) else ():
        if not space.family.learns_several:
            raise RaysearchError(f"The family of the space '{space.name}' learns only one label a clip.")
    columns = ["speaker", *corpus.columns]
    for column in request.breakdown:
        if column not in columns:
            raise RaysearchError(f"--breakdown: the corpus has no column '{column}'. {suggest(column, columns)}")
    partitions = partition(corpus, request)
    if request.adapt_to_speaker and (reason := obstacle(corpus, trained_on(partitions.values()))):
        raise RaysearchError(f"--adapt-to-speaker cannot be used: {reason}.")
    tested, more, warm = tested_clips(corpus, partitions), request.unlabelled, request.warm_start
    return Inputs(
        request=request,
        spaces=spaces,
        corpus=corpus,
        metric=metric,
        partitions=partitions,
        unlabelled=read_more_audio(more, corpus, tested, store, notes) if more else [],
        warm_start=read_warm_start(warm, store.workdir, spaces, tested, notes) if warm else WarmStart(),
        grid=grid,
        test_corpora=read_test_corpora(request.test_corpora, corpus, store, notes),
        notes=notes,
    )


def _default_metric(request: SweepRequest, task: Task, store: Store) -> str:
    """A threshold will move the decisions, so what counts is how well a model orders the clips."""
    if store.has_begun and (stored := store.settings()).request.metric is None:
        return stored.record.metric if stored.record.metric in task.metrics else task.default_metric
    return "auc" if request.min_sensitivity and task.positive else task.default_metric


def read_spaces(named: Sequence[str], skipped: Sequence[str]) -> list[Space]:
    """The named spaces, or else every family's own, less the skipped ones."""
    # Without `pretrained`, nothing may be downloaded.
    default = [name for name in BUILT_IN if name != "finetune" or "pretrained" not in skipped]
    wanted = list(dict.fromkeys(named or default))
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


def trained_on(partitions: Iterable[Partition]) -> Indices:
    """The clips that some fit learns from. No other gets a perturbed copy."""
    return np.unique(np.concatenate([clips for each in partitions for clips in (each.train, each.dev)]))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
