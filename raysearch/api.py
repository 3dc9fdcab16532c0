"""The Python API, which mirrors the commands. Each function imports what it needs when it is called."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from raysearch.cluster.environment import prepare_environment
from raysearch.errors import RaysearchError
from raysearch.keywords import CorpusKeywords, Location

if TYPE_CHECKING:
    from pandas import DataFrame

    from raysearch.evaluation.scores import Scores
    from raysearch.exporting.onnx_file import Exported
    from raysearch.models.predictor import Predictor
    from raysearch.shards.prepare import Prepared
    from raysearch.sweeps.outcome import Outcome
    from raysearch.sweeps.progress import Watcher
    from raysearch.sweeps.store import Store

Space = Location | Mapping[str, Any]
"""A built-in name, a file, or what such a file would hold."""
DEFAULT_WORKDIR = "raysearch-runs"
_NOT_OF_A_REQUEST = ("data", "workdir", "cluster", "address", "progress")


def inspect(
    data: Location | DataFrame, *, seed: int = 0, workdir: Location | None = None, **corpus: Unpack[CorpusKeywords]
) -> dict[str, Any]:
    """What a sweep would make of a corpus, with what would stop it among the warnings."""
    from raysearch.corpus.read import read_corpus
    from raysearch.evaluation.shortcuts import describe
    from raysearch.sweeps.in_memory import request_for

    with request_for(data, {"seed": seed, **corpus}) as request:
        return describe(read_corpus(request.data, request.corpus, seed, _cache_if_any(workdir), strict=False))


def prepare(
    data: Location | DataFrame,
    *,
    spaces: Space | Sequence[Space] | None = None,
    skip_spaces: Sequence[str] | None = None,
    trials: int | None = None,
    budget: str | float | None = None,
    cv: int | Literal["loso"] | None = None,
    seed: int = 0,
    augment: bool = True,
    workdir: Location | None = None,
    progress: Watcher | bool | None = True,
    **corpus: Unpack[CorpusKeywords],
) -> tuple[Prepared, list[str]]:
    """Computes the shards that `sweep` would need with the same options. Also returns notes on what was left out."""
    options = {name: value for name, value in locals().items() if name not in (*_NOT_OF_A_REQUEST, "corpus")}
    prepare_environment()
    from raysearch.sweeps.in_memory import request_for
    from raysearch.sweeps.single_stages import prepare_shards

    with request_for(data, options | corpus) as request, _watcher(progress) as watcher:
        return prepare_shards(request, workdir_path(workdir), watcher)


def sweep(
    data: Location | DataFrame,
    *,
    spaces: Space | Sequence[Space] | None = None,
    skip_spaces: Sequence[str] | None = None,
    name: str | None = None,
    trials: int | None = None,
    budget: str | float | None = None,
    metric: str | None = None,
    min_sensitivity: float | None = None,
    max_latency: str | float | None = None,
    max_size: str | float | None = None,
    seed: int = 0,
    concurrency: int | None = None,
    cv: int | Literal["loso"] | None = None,
    search_only: bool = False,
    official_dev: bool = False,
    augment: bool = True,
    select_robust: bool = False,
    adapt_to_speaker: bool = False,
    breakdown: Sequence[str] | None = None,
    unlabelled: Location | None = None,
    test_corpora: Sequence[Location] | None = None,
    warm_start: Location | None = None,
    robustness_grid: Location | None = None,
    path_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    speaker_column: str | None = None,
    split_column: str | None = None,
    fold_column: str | None = None,
    start_column: str | None = None,
    end_column: str | None = None,
    label_separator: str | None = None,
    task: Literal["classification", "regression"] | None = None,
    positive: str | None = None,
    one_vs_rest: str | None = None,
    label_pattern: str | None = None,
    speaker_pattern: str | None = None,
    audio_root: Location | None = None,
    layout: str | None = None,
    subset: str | None = None,
    score_by: str | None = None,
    allow_speaker_overlap: bool = False,
    workdir: Location | None = None,
    storage: Location | None = None,
    cluster: Location | None = None,
    address: str | None = None,
    progress: Watcher | bool | None = True,
) -> Outcome:
    """Runs, resumes or extends a sweep. The keywords are the command's options, such as `budget="10m"`.

    With `cluster` or `address` the sweep runs there, and its results are brought to `workdir` when it ends.
    `progress` is shown on standard error, unless it is False or a function that takes each status.
    """
    options = {name: value for name, value in locals().items() if name not in _NOT_OF_A_REQUEST}
    prepare_environment()
    from raysearch.sweeps.in_memory import request_for
    from raysearch.sweeps.outcome import Outcome

    folder = workdir_path(workdir)
    with request_for(data, options, keep_in=folder / "inputs") as request:
        if cluster or address:
            from raysearch.remote.attached import run_remotely

            show = partial(print, end="", file=sys.stderr, flush=True) if progress is True else lambda text: None
            ended = run_remotely(request, folder, Path(cluster) if cluster else None, address, show)
        else:
            from raysearch.remote.storage import storage_for
            from raysearch.sweeps.run import run_sweep

            with _watcher(progress) as watcher:
                ended = run_sweep(request, folder, watcher=watcher, backup=storage_for(request, folder))
    return Outcome.of(open_sweep(request.name, folder), ended)


def results(name: str, *, workdir: Location | None = None) -> Outcome:
    """What `sweep` returned, or the standings of a sweep that has not finished."""
    from raysearch.sweeps.outcome import Outcome

    store = open_sweep(name, workdir)
    return Outcome.of(store, store.results())


def list_sweeps(*, workdir: Location | None = None) -> DataFrame:
    """The workdir's sweeps side by side, the latest first."""
    from pandas import DataFrame

    from raysearch.sweeps.overview import COLUMNS, overview

    return DataFrame(overview(workdir_path(workdir)), columns=list(COLUMNS))


def best(name: str, *, workdir: Location | None = None) -> dict[str, Any]:
    """The leaderboard and the best configurations, as `best --json` prints them."""
    from raysearch.reporting.summary import summarise

    return summarise(open_sweep(name, workdir).results())


def robustness(
    name: str,
    *,
    workdir: Location | None = None,
    data: Location | None = None,
    grid: Location | None = None,
    test_corpora: Sequence[Location] = (),
    progress: Watcher | bool | None = True,
) -> Outcome:
    """Completes a sweep's robustness grid, or adds the conditions of another `grid` file."""
    prepare_environment()
    from raysearch.sweeps.outcome import Outcome
    from raysearch.sweeps.single_stages import complete_robustness

    moved, grid_file = (os.fspath(path) if path else None for path in (data, grid))
    others = [os.fspath(corpus) for corpus in test_corpora]
    store = open_sweep(name, workdir)
    with _watcher(progress) as watcher:
        return Outcome.of(store, complete_robustness(store, moved, grid_file, others, watcher))


def report(name: str, *, workdir: Location | None = None, output: Location | None = None) -> Path:
    """Writes a sweep's report as one HTML file, and returns its path."""
    from raysearch.reporting.report import write_report
    from raysearch.reporting.tables import REPORT_FILE
    from raysearch.search.journal import read_trials

    store = open_sweep(name, workdir)
    path = Path(output) if output else store.folder / REPORT_FILE
    write_report(store.results(), read_trials(store.folder), store.folder, path)
    return path


def load(
    source: Location, *, model: str | None = None, workdir: Location | None = None, device: str = "cpu"
) -> Predictor:
    """A bundle's folder; or a sweep's winner, or its leaderboard row `model`."""
    from raysearch.models.predictor import Predictor

    if _is_bundle(source):
        if model:
            raise RaysearchError("A bundle holds one model: --model picks from a sweep's leaderboard.")
        return Predictor(Path(source), device)
    store = open_sweep(str(source), workdir)
    store.settings().import_families()
    while True:
        standings = store.results_with_models()
        if not (bundle := standings.row(model).bundle):
            raise RaysearchError(
                f"Until '{source}' has finished, only its leader has a model: {standings.winner.name}."
            )
        try:
            predictor = Predictor(store.folder / bundle, device)
        except (RaysearchError, OSError):
            if store.results() == standings:
                raise
        else:
            if store.results() == standings:  # Or a running sweep has replaced the bundle during the reading.
                if predictor.bundle.familiar is None:
                    predictor.usual_s = standings.sweep.corpus["seconds"]["median"]
                return predictor


def evaluate(
    source: Location,
    data: Location | DataFrame,
    *,
    model: str | None = None,
    breakdown: Sequence[str] | None = None,
    workdir: Location | None = None,
    **corpus: Unpack[CorpusKeywords],
) -> tuple[Scores, list[str]]:
    """Scores a model, named as for `load`, on the labelled clips that are new to it. Also returns what was left out."""
    from raysearch.models.evaluate import score_corpus
    from raysearch.sweeps.in_memory import request_for

    predictor = load(source, model=model, workdir=workdir)
    if predictor.heard is None and not _is_bundle(source):
        from raysearch.sweeps.stored_corpus import heard_by_sweep

        predictor.heard = heard_by_sweep(open_sweep(str(source), workdir))
    with request_for(data, {"breakdown": breakdown, **corpus}) as request:
        return score_corpus(predictor, request.data, request.corpus, request.breakdown, _cache_if_any(workdir))


def export(
    source: Location, output: Location, *, model: str | None = None, int8: bool = False, workdir: Location | None = None
) -> Exported:
    """Writes a model, named as for `load`, as one ONNX file."""
    bundle = load(source, model=model, workdir=workdir).bundle
    from raysearch.sweeps.exports import export_bundle

    return export_bundle(
        bundle, Path(output), int8, None if _is_bundle(source) else open_sweep(str(source), workdir), model
    )


def register(name: str, *, model: str | None = None, workdir: Location | None = None) -> str:
    """Puts a row of a sweep's leaderboard in MLflow's model registry, and returns its URI there."""
    from raysearch.sweeps.publish import register_row

    return register_row(open_sweep(name, workdir), model)


def workdir_path(workdir: Location | None = None) -> Path:
    return Path(workdir or os.environ.get("RAYSEARCH_WORKDIR") or DEFAULT_WORKDIR).expanduser().resolve()


def open_sweep(name: str, workdir: Location | None = None) -> Store:
    from raysearch.sweeps.store import Store

    return Store.existing(workdir_path(workdir), name)


def _watcher(progress: Watcher | bool | None) -> AbstractContextManager[Watcher | None]:
    from raysearch.sweeps.watching import watching

    return watching() if progress is True else nullcontext(progress or None)


def _is_bundle(source: Location) -> bool:
    from raysearch.models.bundle import MANIFEST

    return (Path(source) / MANIFEST).exists() or not isinstance(source, str) or os.sep in source


def _cache_if_any(workdir: Location | None) -> Path | None:
    """Commands that only read use a workdir's cache, but make no workdir."""
    from raysearch.sweeps.store import CACHE

    folder = workdir_path(workdir)
    return folder / CACHE if os.access(folder, os.W_OK) else None
