"""The Python API, which mirrors the commands. Each function imports what it needs when it is called."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raysearch.cluster.environment import prepare_environment
from raysearch.errors import RaysearchError, suggest

if TYPE_CHECKING:
    from raysearch.evaluation.scores import Scores
    from raysearch.models.predictor import Predictor
    from raysearch.records import Results
    from raysearch.shards.prepare import Prepared
    from raysearch.sweeps.progress import Watcher
    from raysearch.sweeps.store import Store

Location = str | os.PathLike[str]
DEFAULT_WORKDIR = "raysearch-runs"


def inspect(data: Location, *, seed: int = 0, workdir: Location | None = None, **corpus_options: Any) -> dict[str, Any]:
    """What a sweep would make of a corpus, with what would stop it among the warnings."""
    from raysearch.corpus.read import read_corpus
    from raysearch.evaluation.shortcuts import describe
    from raysearch.sweeps.request import SweepRequest

    request = SweepRequest.parse(data=data, seed=seed, **corpus_options)
    return describe(read_corpus(request.data, request.corpus, seed, _cache_if_any(workdir), strict=False))


def prepare(
    data: Location, *, workdir: Location | None = None, progress: Watcher | None = None, **options: Any
) -> tuple[Prepared, list[str]]:
    """Computes the shards that `sweep` would need with the same options. Also returns notes on what was left out."""
    prepare_environment()
    from raysearch.sweeps.request import SweepRequest
    from raysearch.sweeps.single_stages import prepare_shards

    return prepare_shards(SweepRequest.parse(data=data, **options), workdir_path(workdir), progress)


def sweep(
    data: Location,
    *,
    workdir: Location | None = None,
    progress: Watcher | None = None,
    cluster: Location | None = None,
    address: str | None = None,
    **options: Any,
) -> Results:
    """Runs, resumes or extends a sweep. `options` are the command's, such as `spaces=["transformer"], budget="10m"`.

    With `cluster` or `address` the sweep runs there, and its results are brought to `workdir` when it ends.
    """
    prepare_environment()
    from raysearch.sweeps.request import SweepRequest

    request = SweepRequest.parse(data=data, **options)
    if cluster or address:
        from raysearch.remote.attached import run_remotely

        return run_remotely(request, workdir_path(workdir), Path(cluster) if cluster else None, address)
    from raysearch.remote.storage import storage_for
    from raysearch.sweeps.run import run_sweep

    return run_sweep(
        request, workdir_path(workdir), watcher=progress, backup=storage_for(request, workdir_path(workdir))
    )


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
    progress: Watcher | None = None,
) -> Results:
    """Completes a sweep's robustness grid, or adds the conditions of another `grid` file."""
    prepare_environment()
    from raysearch.sweeps.single_stages import complete_robustness

    moved, grid_file = (os.fspath(path) if path else None for path in (data, grid))
    others = [os.fspath(corpus) for corpus in test_corpora]
    return complete_robustness(open_sweep(name, workdir), moved, grid_file, others, progress)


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
        results = store.results_with_models()
        rows = {row.name: row for row in results.models}
        if model and model not in rows:
            raise RaysearchError(f"The sweep '{source}' has no model '{model}'. {suggest(model, rows)}")
        if not (bundle := rows[model or results.winner.name].bundle):
            raise RaysearchError(f"Until '{source}' has finished, only its leader has a model: {results.winner.name}.")
        try:
            predictor = Predictor(store.folder / bundle, device)
        except (RaysearchError, OSError):
            if store.results() == results:
                raise
        else:
            if store.results() == results:  # Or a running sweep has replaced the bundle during the reading.
                return predictor


def evaluate(
    source: Location,
    data: Location,
    *,
    model: str | None = None,
    workdir: Location | None = None,
    **corpus_options: Any,
) -> tuple[Scores, list[str]]:
    """Scores a model, named as for `load`, on the labelled clips that are new to it. Also returns what was left out."""
    from raysearch.models.evaluate import score_corpus
    from raysearch.sweeps.request import SweepRequest

    request = SweepRequest.parse(data=data, **corpus_options)
    predictor = load(source, model=model, workdir=workdir)
    if predictor.heard is None and not _is_bundle(source):
        from raysearch.sweeps.stored_corpus import heard_by_sweep

        predictor.heard = heard_by_sweep(open_sweep(str(source), workdir))
    return score_corpus(predictor, request.data, request.corpus, request.breakdown, _cache_if_any(workdir))


def workdir_path(workdir: Location | None = None) -> Path:
    return Path(workdir or os.environ.get("RAYSEARCH_WORKDIR") or DEFAULT_WORKDIR).expanduser().resolve()


def open_sweep(name: str, workdir: Location | None = None) -> Store:
    from raysearch.sweeps.store import Store

    return Store.existing(workdir_path(workdir), name)


def _is_bundle(source: Location) -> bool:
    from raysearch.models.bundle import MANIFEST

    return (Path(source) / MANIFEST).exists() or not isinstance(source, str) or os.sep in source


def _cache_if_any(workdir: Location | None) -> Path | None:
    """Commands that only read use a workdir's cache, but make no workdir."""
    from raysearch.sweeps.store import CACHE

    folder = workdir_path(workdir)
    return folder / CACHE if os.access(folder, os.W_OK) else None
