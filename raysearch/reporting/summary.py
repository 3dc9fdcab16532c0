"""A sweep's results in the form that scripts read: what `best --json` prints."""

from typing import Any

from raysearch.records import ModelResult, Results
from raysearch.reporting.tables import winner_name


def summarise(results: Results) -> dict[str, Any]:
    winner, sweep = results.winner, results.sweep
    return {
        "name": sweep.name,
        "metric": sweep.metric,
        "task": sweep.task.kind,
        "outer_folds": sweep.outer_folds,
        "winner": _row(winner) | {"name": winner_name(results)},
        "spaces": {row.name: _row(row) for row in results.models if row.kind == "space"},
        "fusion": [_row(row) for row in results.models if row.kind.endswith("fusion")],
        "verdicts": results.verdicts,
        "advice": results.advice,
        "is_finished": results.is_finished,
        "notes": sweep.notes,
    }


def _row(row: ModelResult) -> dict[str, Any]:
    scored = {"dev": row.dev, "test": row.test}
    return {
        **row.model_dump(mode="json", exclude={"dev", "test", "members", "attention"}),
        **{split: scores.shown if scores else {} for split, scores in scored.items()},
        "members": list(row.members),
        "weights": row.members,
        "details": {
            split: scores.model_dump(mode="json", exclude={"values"}) for split, scores in scored.items() if scores
        },
    }
