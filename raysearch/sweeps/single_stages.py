"""Single stages that run by themselves: shards before a sweep, and robustness after one."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from raysearch.budget.clock import Clock
from raysearch.cluster.fleet import Fleet
from raysearch.cluster.session import connect, local_hardware
from raysearch.corpus.read import read_corpus
from raysearch.corpus.waveforms import keeping_waveforms
from raysearch.errors import RaysearchError
from raysearch.execution.calls import Pool
from raysearch.features.treated import with_copies
from raysearch.models.bundle import read_bundle
from raysearch.models.composite import front_ends
from raysearch.records import MAIN_FOLD, Results
from raysearch.robust.grid import DEFAULT_GRID, Grid
from raysearch.robust.measure import Robustness
from raysearch.search.journal import read_trials
from raysearch.shards.cache import lacking, needed
from raysearch.shards.prepare import Prepared, prepare
from raysearch.sweeps.answer import bundle_path
from raysearch.sweeps.inputs import partition, read_spaces, trained_on
from raysearch.sweeps.outside_audio import read_test_corpora
from raysearch.sweeps.progress import Progress, Watcher
from raysearch.sweeps.publish import publish, save_with_report
from raysearch.sweeps.request import SweepRequest
from raysearch.sweeps.settings import situation_of, suit
from raysearch.sweeps.store import Store
from raysearch.sweeps.stored_corpus import read_for_sweep


def prepare_shards(request: SweepRequest, workdir: Path, watcher: Watcher | None = None) -> tuple[Prepared, list[str]]:
    """What was computed, and a note on each default space that was left out."""
    store = Store(workdir.resolve(), request.name)
    cache = store.cache
    with Progress(request.name, Clock(None), watcher) as progress, ExitStack() as stack:
        progress.stage("corpus")
        spaces = read_spaces(request.spaces, request.skip_spaces)
        if not store.is_running:
            stack.enter_context(keeping_waveforms(store.decoded))
        corpus = read_corpus(request.data, request.corpus, request.seed, cache)
        hardware, fleet, code = local_hardware(), None, [space.code for space in spaces if space.code]
        if hardware.gpus and any(space.wants_gpu for space in spaces):
            fleet = stack.enter_context(Fleet(stack.enter_context(connect(None, code))))
            fleet.begin_proof()
            fleet.await_proof()
            hardware = fleet.hardware
        spaces, notes = suit(
            spaces, situation_of(corpus, hardware, request), may_drop=not request.spaces and len(spaces) > 1
        )
        notes += [*(fleet.notes if fleet else ()), *(skipped.note for skipped in corpus.skipped)]
        wanted = [front_end for space in spaces for front_end in with_copies(space.front_ends(), space.copies)]
        training = trained_on(partition(corpus, request).values())
        if not any(lacking(needed(corpus.clips, wanted, training), cache).values()):
            return prepare(corpus.clips, wanted, cache, trained_on=training), notes
        progress.stage("shards")
        with connect(None, code):
            return prepare(corpus.clips, wanted, cache, progress.advance, fleet, training), notes


def complete_robustness(
    store: Store, data: str | None, grid_file: str | None, test_corpora: Sequence[str], watcher: Watcher | None = None
) -> Results:
    """Measures, with no time limit, what a finished sweep lacks of the grid. `data` is for a corpus that has moved."""
    with store.locked(), Progress(store.name, Clock(None), watcher) as progress:
        settings, results = store.settings(), store.results_with_models()
        if not results.is_finished or results.winner.bundle != bundle_path(MAIN_FOLD, results.winner.name).as_posix():
            raise RaysearchError(f"The sweep '{store.name}' has not finished. Run its command again first.")
        request, code = settings.request, settings.import_families()
        progress.stage("corpus")
        grid_file = grid_file or request.robustness_grid
        grid = Grid.read(grid_file) if grid_file else DEFAULT_GRID
        corpus = read_for_sweep(request.model_copy(update={"data": data or request.data}), store, [])
        if corpus.fingerprint != settings.record.fingerprint:
            raise RaysearchError(f"{data or request.data} is not the corpus that '{store.name}' was run on.")
        others = read_test_corpora(test_corpora or request.test_corpora, corpus, store, results.sweep.notes)
        partitions = partition(corpus, request)
        models = {
            fold: {
                row.name: read_bundle(store.folder / bundle_path(fold, row.name)).model
                for row in results.models
                if fold == MAIN_FOLD or row.predictions
            }
            for fold in partitions
        }
        with connect(None, code) as largest, Fleet(largest, show=progress.wait) as fleet:
            if any(front_end.wants_gpu for front_end in front_ends(models[MAIN_FOLD].values())):
                fleet.begin_proof()
                fleet.await_proof()
            progress.stage("robustness")
            Robustness(Pool(fleet, results.sweep.notes), fleet.hardware, corpus, partitions, models, results).run(
                grid, others
            )
        progress.stage("report")
        save_with_report(store, results, read_trials(store.folder))
        if problem := publish(store):
            results.sweep.notes.append(problem)
        return results
