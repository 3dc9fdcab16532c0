"""Brings the views of a sweep up to date with its folder: best configurations, the report and MLflow."""

from collections.abc import Sequence

from raysearch.files import file_name, write_atomically
from raysearch.records import Results, TrialRecord
from raysearch.reporting.tables import REPORT_FILE, as_yaml
from raysearch.search.journal import read_trials
from raysearch.sweeps.store import Store
from raysearch.tracking.tracker import Tracker

MLFLOW_TIMEOUT_S = 120.0


def save_results(store: Store, results: Results, trials: Sequence[TrialRecord]) -> None:
    for row in results.models:
        if row.kind == "space" and row.config:
            write_atomically(store.folder / "best" / f"{file_name(row.name)}.yaml", as_yaml(row.config))
    store.save(results)
    if results.winner.bundle:  # `--search-only` is kept quick; `raysearch report` draws one on request.
        from raysearch.reporting.report import write_report

        write_report(results, trials, store.folder, store.folder / REPORT_FILE)


def publish(store: Store) -> str | None:
    """Logs to MLflow whatever it lacks of a sweep. Returns a message if MLflow could not be reached."""
    with Tracker(store.workdir, store.settings().record, store.folder) as tracker:
        for record in read_trials(store.folder):
            tracker.trial(record)
        if store.has_results:
            tracker.results(store.results())
        return tracker.close(MLFLOW_TIMEOUT_S)
