"""Brings the views of a sweep up to date with its folder: the report and MLflow."""

from collections.abc import Sequence

from raysearch.records import Results, TrialRecord
from raysearch.reporting.tables import REPORT_FILE
from raysearch.search.journal import read_trials
from raysearch.sweeps.store import Store
from raysearch.tracking.tracker import Tracker

MLFLOW_TIMEOUT_S = 120.0


def save_with_report(store: Store, results: Results, trials: Sequence[TrialRecord]) -> None:
    """For results whose bundles are on disk already."""
    from raysearch.reporting.report import write_report

    store.save(results)
    write_report(results, trials, store.folder, store.folder / REPORT_FILE)


def publish(store: Store) -> str | None:
    """Logs to MLflow whatever it lacks of a sweep. Returns a message if MLflow could not be reached."""
    with Tracker(store.workdir, store.settings().record, store.folder) as tracker:
        for record in read_trials(store.folder):
            tracker.trial(record)
        if store.has_results:
            tracker.results(store.results())
        return tracker.close(MLFLOW_TIMEOUT_S)
