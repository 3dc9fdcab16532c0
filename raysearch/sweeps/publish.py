"""Brings the views of a sweep up to date with its folder: the report and MLflow."""

from collections.abc import Sequence

from filelock import FileLock

from raysearch.errors import RaysearchError
from raysearch.records import Results, TrialRecord
from raysearch.redaction import redact
from raysearch.reporting.tables import REPORT_FILE
from raysearch.search.journal import read_trials
from raysearch.sweeps.store import Store
from raysearch.tracking import connection
from raysearch.tracking.tracker import TIMEOUT_S, Tracker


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
        return tracker.close()


def register_row(store: Store, model: str | None) -> str:
    results = store.results_with_models()
    if not results.is_finished:
        raise RaysearchError(f"The sweep '{results.sweep.name}' has not finished, so its models may yet change.")
    row = results.row(model)
    store.settings().import_families()
    try:
        client = connection.connect(store.workdir)
        from raysearch.tracking.mirror import Mirror

        with FileLock(store.folder / connection.WRITER_LOCK, timeout=TIMEOUT_S):
            return Mirror(client, store.workdir, results.sweep, store.folder).register(results, row)
    except RaysearchError:
        raise
    except Exception as error:  # Outages, full disks and locked databases each have their own.
        where = connection.tracking_uri(store.workdir)
        raise RaysearchError(redact(f"MLflow at {where} could not register {row.name}: {error}")) from None
