"""The stages of a sweep, in order. Each does only what its folder still lacks."""

import shutil
import time
from contextlib import ExitStack
from pathlib import Path

from raysearch.budget.clock import Clock
from raysearch.cluster.session import connect
from raysearch.records import Results
from raysearch.remote.storage import Storage
from raysearch.robustness.measure import Robustness
from raysearch.search.journal import read_trials
from raysearch.search.study import Study
from raysearch.shards.prepare import prepare
from raysearch.sweeps.inputs import read_inputs
from raysearch.sweeps.progress import Progress, Watcher
from raysearch.sweeps.publish import MLFLOW_TIMEOUT_S, publish, save_results
from raysearch.sweeps.request import SweepRequest
from raysearch.sweeps.searching import search
from raysearch.sweeps.selection import select
from raysearch.sweeps.settings import asks_for_more, check_same_sweep, located, resolve
from raysearch.sweeps.state import Sweep
from raysearch.sweeps.store import Store
from raysearch.sweeps.testing import drop_outdated, final_models, search_results, test_results
from raysearch.tracking.tracker import Tracker


def run_sweep(
    request: SweepRequest,
    workdir: Path,
    address: str | None = None,
    watcher: Watcher | None = None,
    started_at: float | None = None,
) -> Results:
    """Runs, resumes or extends a sweep. The budget counts from `started_at`."""
    store = Store(workdir.resolve(), request.name)
    clock = Clock(request.budget_s, request.search_only, started_at=started_at or time.time())
    with store.locked(), ExitStack() as stack:
        storage = Storage(store, request.storage) if request.storage else None
        if storage:
            storage.catch_up()
            stack.enter_context(storage.following())
        progress = stack.enter_context(Progress(request.name, clock, watcher))
        progress.stage("corpus")
        inputs = read_inputs(request, store)
        if _failed_outright(store):  # Nothing is lost, and the user may have mended a space or a family since.
            shutil.rmtree(store.folder)
        settings = store.settings() if store.has_begun else None
        if settings:
            check_same_sweep(settings, inputs)
            status = store.status()
            if status.state == "finished" and not asks_for_more(request, settings.request):
                return _with_note(store.results(), publish(store))
            # The stages after the search are done again, so only the time before them has been used up.
            clock.spent_before_s = status.searched_s if settings.request.budget_s else 0.0
            settings.request = located(request)

        progress.stage("starting Ray")
        with connect(address, inputs.code) as hardware:
            settings = settings or resolve(inputs, hardware)
            progress.store, progress.status.metric = store, inputs.metric
            progress.stage("shards")  # Marks the sweep as running before its stored request changes.
            store.save(settings)
            tracker = stack.enter_context(Tracker(store.workdir, settings.record, store.folder))
            sweep = Sweep(store, settings, inputs, hardware, clock, progress)
            front_ends = [front_end for space in sweep.spaces for front_end in space.front_ends()]
            clips = [*inputs.corpus.clips, *inputs.unlabelled]
            prepare(clips, list(dict.fromkeys(front_ends)), store.cache, progress.advance, hardware.gpus)
            studies = search(sweep, tracker.trial, is_embedded=address is None)
            progress.end_search()
            results = search_results(sweep, studies) if request.search_only else _after_search(sweep, studies)
            progress.stage("report")
            results.sweep = results.sweep.model_copy(
                update={"notes": [*results.sweep.notes, *dict.fromkeys(sweep.notes)]}
            )
            save_results(store, results, [record for study in studies for record in study.records])
            tracker.results(results)
        if not request.search_only:
            drop_outdated(store.folder, results, list(inputs.partitions))
        shutil.rmtree(store.scratch, ignore_errors=True)
        if storage:
            storage.drop_checkpoints()
        return _with_note(results, tracker.close(MLFLOW_TIMEOUT_S))


def _failed_outright(store: Store) -> bool:
    return store.status().state == "failed" and all(trial.score is None for trial in read_trials(store.folder))


def _after_search(sweep: Sweep, studies: list[Study]) -> Results:
    inputs = sweep.inputs
    sweep.clock.allow_for_later_stages()
    selections = select(sweep, studies)
    results = test_results(sweep, studies, selections)
    stage = Robustness(sweep.pool, sweep.hardware, sweep.corpus, inputs.partitions, final_models(selections), results)
    stage.run(inputs.grid, inputs.test_corpora, sweep.clock.robustness_deadline())
    return results


def _with_note(results: Results, note: str | None) -> Results:
    if note:
        results.sweep.notes.append(note)
    return results
