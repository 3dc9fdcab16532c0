"""The rows, names and files that MLflow and the report have in common."""

from collections.abc import Mapping
from typing import Any

import yaml

from raysearch.files import file_name
from raysearch.records import ModelResult, Results, RobustnessRow, Table

REPORT_FILE = "report.html"
PLOTS_FOLDER = "plots"


def model_plots(model: ModelResult) -> str:
    """The folder of one model's plots, relative to the sweep's."""
    return f"{PLOTS_FOLDER}/{file_name(model.name)}"


def winner_name(results: Results) -> str:
    """With outer folds the first row stands for the whole procedure, and its one member is the model."""
    winner = results.winner
    return next(iter(winner.members)) if winner.kind == "selection" else winner.name


def winning_model(results: Results) -> ModelResult:
    return results.row(winner_name(results))


def configs_of(results: Results, model: ModelResult) -> dict[str, dict[str, Any]]:
    """Of each trial that the model is made of, the weightiest first. Format 1 kept only each space's best."""
    if model.config:
        return {model.name: model.config}
    best = {row.name: row.config for row in results.models if row.config}
    return model.member_configs or {name: best[name] for name in model.members if name in best}


def as_yaml(config: Mapping[str, Any], is_compact: bool = False) -> str:
    style = None if is_compact else False
    return yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True, default_flow_style=style)


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in nested.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value})
    return flat


def columns(table: Table) -> list[str]:
    return list(dict.fromkeys(column for row in table.rows for column in row))


def figures(model: ModelResult, metric: str) -> dict[str, float]:
    """A model's numbers under the names that every view uses, the sweep's metric first."""
    splits = {split: scores for split, scores in (("dev", model.dev), ("test", model.test)) if scores}
    named = {}
    for split, scores in splits.items():
        name = f"{split}_{metric}"
        if metric not in scores.undefined:
            named[name] = scores.values[metric]
        if metric in scores.intervals:
            named[f"{name}_low"], named[f"{name}_high"] = scores.intervals[metric]
        if metric in scores.baseline:
            named[f"{name}_baseline"] = scores.baseline[metric]
    for split, scores in splits.items():
        named.update({f"{split}_{name}": value for name, value in scores.shown.items() if value is not None})
    for target, own in (model.test or model.dev).targets.items():
        split = "test" if model.test else "dev"
        named.update({f"{split}/{target}/{name}": value for name, value in own.shown.items() if value is not None})
    extras = {
        f"dev_{metric}_perturbed": model.dev_robust,
        "threshold": model.threshold,
        "size_bytes": model.size_bytes,
        "latency_ms": model.latency_ms,
    }
    return named | {name: value for name, value in extras.items() if value is not None}


def leaderboard(results: Results) -> Table:
    rows = [
        {"rank": rank, "name": model.name, "kind": model.kind, **figures(model, results.sweep.metric)}
        for rank, model in enumerate(results.models, 1)
    ]
    return Table(name="leaderboard", title="Leaderboard", rows=rows)


def robustness(results: Results) -> Table:
    metric = results.sweep.metric
    rows = [
        {
            "model": model.name,
            "condition": row.condition,
            "clips": row.clips,
            "repeats": row.repeats,
            f"clean_{metric}": row.clean.get(metric),
            metric: row.mean.get(metric),
            "deviation": row.deviation.get(metric),
        }
        for model in results.models
        for row in model.robustness
    ]
    return Table(name="robustness", title="Robustness", rows=rows)


def is_subsample(model: ModelResult, row: RobustnessRow) -> bool:
    return model.test is not None and row.clips < model.test.clips and not row.condition.startswith("corpus-")
