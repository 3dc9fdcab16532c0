"""A workdir's sweeps, side by side."""

from pathlib import Path
from typing import Any

from raysearch.errors import RaysearchError
from raysearch.redaction import redact
from raysearch.reporting.tables import winner_name
from raysearch.sweeps.store import SETTINGS, Store

COLUMNS = (
    *("name", "state", "data", "clips", "metric", "winner", "dev", "test", "test_low", "test_high"),
    *("score_by", "outer_folds", "trials", "seconds", "fingerprint", "error"),
)


def overview(workdir: Path) -> list[dict[str, Any]]:
    """The latest first. One that cannot be read is listed with its error."""
    files = sorted(workdir.glob(f"sweeps/*/{SETTINGS}"), key=lambda path: -path.stat().st_mtime)
    return [
        dict.fromkeys(COLUMNS) | {"name": path.parent.name} | _facts(Store(workdir, path.parent.name)) for path in files
    ]


def _facts(store: Store) -> dict[str, Any]:
    try:
        record, status = store.settings().record, store.live_status()
        results = store.results() if store.has_results else None
    except (RaysearchError, OSError) as error:
        return {"state": "unreadable", "error": str(error)}
    facts = record.model_dump(include={"metric", "outer_folds", "fingerprint"}) | {
        "state": status.state,
        "data": redact(record.data),
        "clips": record.corpus.get("clips"),
        "score_by": record.corpus.get("score_by"),
        "trials": sum(space.trials for space in status.spaces.values()),
        "seconds": round(status.spent_s),
        "error": status.error,
    }
    if results:
        winner, metric = results.winner, record.metric
        facts |= {"winner": winner_name(results), "dev": winner.dev.shown[metric]}
        if winner.test:
            low, high = winner.test.intervals.get(metric, (None, None))
            facts |= {"test": winner.test.shown[metric], "test_low": low, "test_high": high}
    return facts
