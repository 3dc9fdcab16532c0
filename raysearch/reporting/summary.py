"""A sweep's results in the form that scripts read: what `best --json` prints."""

import statistics
from typing import Any

from raysearch.evaluation.metrics import sign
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
        "usage": results.usage and results.usage.model_dump(),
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


def on_robustness(results: Results) -> list[str]:
    """The winner's losses, over the conditions that were measured on the most clips."""
    metric = results.sweep.metric
    rows = [row for row in results.winner.robustness if row.kind != "corpus"]
    if not rows:
        return []
    clips = max(row.clips for row in rows)
    losses = {r.condition: sign(metric) * (r.clean[metric] - r.mean[metric]) for r in rows if r.clips == clips}
    worst = max(losses, key=losses.__getitem__)
    if len(losses) == 1:
        return [f"On {clips:,} test clips under {worst}, the winner's loss of {metric} is {losses[worst]:.3f}."]
    return [
        f"On {clips:,} perturbed test clips, the winner's mean loss of {metric} over {len(losses)} conditions is "
        f"{statistics.fmean(losses.values()):.3f}, and its worst is {losses[worst]:.3f}, under {worst}."
    ]
