"""The stages of a sweep, in order. Each does only what its folder still lacks."""

import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from raysearch.audio import uris
from raysearch.budget.clock import Clock
from raysearch.cluster.fleet import Fleet
from raysearch.cluster.session import connect
from raysearch.corpus.waveforms import keeping_waveforms
from raysearch.records import MAIN_FOLD, Results
from raysearch.robust.measure import Robustness
from raysearch.search.journal import read_trials
from raysearch.shards.probing import prober
from raysearch.shards.shared import SharedFeatures
from raysearch.sweeps.answer import save_answer
from raysearch.sweeps.fits import Checkpoints
from raysearch.sweeps.inputs import read_inputs
from raysearch.sweeps.leaderboard import best_trials, leaderboard
from raysearch.sweeps.next_steps import advise, on_few_speakers
from raysearch.sweeps.progress import Progress, Watcher
from raysearch.sweeps.publish import publish, save_with_report
from raysearch.sweeps.request import SweepRequest
from raysearch.sweeps.searching import Search
from raysearch.sweeps.selection import as_asked, final_rows
from raysearch.sweeps.settings import asks_for_more, check_same_sweep, continued, resolve
from raysearch.sweeps.store import CACHE, Store, SweepSettings
from raysearch.sweeps.sweep import Sweep
from raysearch.sweeps.testing import test_results
from raysearch.tracking.tracker import Tracker


class Backup(Protocol):
    """A copy of the sweep's folder that is kept elsewhere."""

    def following(self) -> AbstractContextManager[None]: ...
    def checkpoint_uri(self, key: str) -> str: ...
    def drop_checkpoints(self) -> None: ...


def run_sweep(
    request: SweepRequest,
    workdir: Path,
    address: str | None = None,
    watcher: Watcher | None = None,
    started_at: float | None = None,
    backup: Backup | None = None,
) -> Results:
    """Runs, resumes or extends a sweep. The budget counts from `started_at`."""
    store = Store(workdir.resolve(), request.name)
    clock = Clock(request.budget_s, request.search_only, started_at=started_at or time.time())
    with store.driving(), ExitStack() as stack:
        if backup:
            stack.enter_context(backup.following())
        if address is None:
            stack.enter_context(keeping_waveforms(store.decoded))
        progress = stack.enter_context(Progress(request.name, clock, watcher))
        progress.stage("corpus")
        inputs = read_inputs(
            request, store, lambda code: prober(lambda: stack.enter_context(connect(address, code)), address)
        )
        if _failed_outright(store):  # Nothing is lost, and the user may have mended a space or a family since.
            shutil.rmtree(store.folder)
        stored = store.settings() if store.has_begun else None
        if stored:
            check_same_sweep(stored, inputs)
            status = store.status()
            if status.state == "finished" and not asks_for_more(request, stored.request):
                return _with_note(store.results(), publish(store))
            # The stages after the search are done again, so only the time before them has been used up.
            clock.resume(status.searched_s if stored.request.budget_s else 0.0, stored.request.search_only)

        progress.stage("starting Ray")
        neighbours, shards = store.neighbours if address else lambda: 0, _shard_cache(request, store, address)
        with (
            connect(address, inputs.code) as largest,
            Fleet(largest, clock.end - time.time(), neighbours, progress.wait) as fleet,
            SharedFeatures(inputs.all_clips, inputs.trained_on, shards, store.scratch) as features,
        ):

            @contextmanager
            def searching(settings: SweepSettings) -> Iterator[tuple[Sweep, Search, Tracker]]:
                progress.store, progress.status.metric = store, settings.record.ranked_by
                progress.tick(force=True)  # Marks the sweep as running before its stored request changes.
                store.save(settings)
                with Tracker(store.workdir, settings.record, store.folder) as tracker:
                    sweep = Sweep(store, settings, inputs, fleet, features, clock, progress, notes)
                    yield sweep, Search(sweep, _checkpoints(store, backup, address), tracker.trial), tracker

            notes, on_cpus = list(inputs.notes), [space for space in inputs.spaces if not space.wants_gpu]
            if len(on_cpus) < len(inputs.spaces):
                fleet.begin_proof()
            if fleet.awaits_gpu_worker and on_cpus and not stored:
                with searching(stored := resolve(inputs, fleet.hardware, on_cpus)) as (_, search, _):
                    search.run_meanwhile()
            fleet.want(0)
            fleet.await_proof()
            if stored:
                settings = continued(stored, inputs, fleet.hardware, clock.spent_before_s)
            else:
                settings = resolve(inputs, fleet.hardware, inputs.spaces)
            sweep, search, tracker = stack.enter_context(searching(settings))
            search.run()
            notes += fleet.remarks()
            results = _search_results(sweep, search) if request.search_only else _after_search(sweep, search)
            tracker.results(store.results())
        shutil.rmtree(store.scratch, ignore_errors=True)
        if backup:
            backup.drop_checkpoints()
        return _with_note(results, tracker.close())


def _shard_cache(request: SweepRequest, store: Store, address: str | None) -> str:
    """A cluster's workers write to a store themselves. A plain path is on the head alone, as its own cache is."""
    if address and request.storage and uris.is_remote(request.storage):
        return uris.join(request.storage, CACHE)
    return str(store.cache)


def _failed_outright(store: Store) -> bool:
    return store.status().state == "failed" and all(trial.score is None for trial in read_trials(store.folder))


def _checkpoints(store: Store, backup: Backup | None, address: str | None) -> Checkpoints:
    if address is None:
        return lambda key: str(store.scratch / "checkpoints" / key)
    return backup.checkpoint_uri if backup else None


def _search_results(sweep: Sweep, search: Search) -> Results:
    main = search.evidence[MAIN_FOLD]
    results = Results(sweep=sweep.settings.record.model_copy(deep=True), models=[], usage=sweep.fleet.usage())
    if sweep.inputs.request.official_dev:
        results.models = best_trials(main)
        sweep.notes.append("Each score is the best of many on the same dev clips, so expect less on new ones.")
    else:
        rows = as_asked(sweep, main.outer, main.outer.rows)
        results.models, results.advice = leaderboard(main, rows, sweep.assess), advise(sweep, search, rows[0].name)
    results.sweep.notes += dict.fromkeys(sweep.notes)
    if sweep.store.has_results and sweep.store.results().winner.bundle:
        results.sweep.notes.append("`best` and `predict` keep the earlier models. Drop --search-only to renew them.")
    else:
        save_answer(sweep, results, {}, {})
    return results


def _after_search(sweep: Sweep, search: Search) -> Results:
    inputs = sweep.inputs
    rankings = {fold: final_rows(sweep, evidence) for fold, evidence in search.evidence.items()}
    advice = advise(sweep, search, rankings[MAIN_FOLD][0].name)
    results, models, texts = test_results(sweep, search.evidence, rankings)
    results.advice = advice + on_few_speakers(results)
    results.sweep.notes += dict.fromkeys(sweep.notes)
    save_answer(sweep, results, models, texts)

    sweep.progress.stage("robustness")
    stage = Robustness(sweep.pool, sweep.hardware, sweep.corpus, inputs.partitions, models, results)
    stage.run(inputs.grid, inputs.test_corpora, sweep.clock.robustness_deadline())
    sweep.progress.stage("report")
    results.usage = sweep.fleet.usage()
    results.sweep.notes = list(dict.fromkeys([*results.sweep.notes, *sweep.notes]))
    save_with_report(sweep.store, results, search.records)
    return results


def _with_note(results: Results, note: str | None) -> Results:
    if note:
        results.sweep.notes.append(note)
    return results
