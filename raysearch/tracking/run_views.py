"""What each MLflow run should hold, worked out from the records alone."""

import hashlib
import json
import math
import re
import textwrap
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from raysearch.files import file_digest, file_name
from raysearch.records import MAIN_FOLD, ModelResult, Results, SweepRecord, Table, TrialRecord
from raysearch.redaction import redact
from raysearch.reporting import tables
from raysearch.reporting.spreadsheet import csv_text
from raysearch.reporting.wording import how_to_load, made_of, on_screening

DESCRIPTION_TAG = "mlflow.note.content"
SUMMARY_KEY = "summary"
_LONGEST_VALUE = 5000
_SEE_ARTIFACTS = "\n\nEvery configuration is under Artifacts."
_STATUS = {
    "complete": "FINISHED",
    "pruned": "FINISHED",
    "out_of_time": "KILLED",
    "lost": "KILLED",
    "over_limit": "KILLED",
}


@dataclass
class RunView:
    key: str
    """Names the run within its sweep, whatever id MLflow gives it."""
    name: str
    tags: dict[str, str]
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """By name, (step, value) in order of step."""
    artifacts: dict[str, str | Path] = field(default_factory=dict)
    """By path in the run: text, or a file to copy."""
    status: str = "FINISHED"
    started_at: float | None = None
    ended_at: float | None = None
    bundle: Path | None = None

    def digest(self) -> str:
        shown = (self.name, self.tags, self.params, self.metrics, self.artifacts, self.status)
        digest = hashlib.sha256(repr(shown).encode())
        for file in [*self.artifacts.values(), *(sorted(self.bundle.rglob("*")) if self.bundle else ())]:
            if isinstance(file, Path) and file.is_file():
                digest.update(file_digest(file).encode())
        return digest.hexdigest()[:16]


def space_key(space: str) -> str:
    return f"space:{space}"


def trial_view(sweep: SweepRecord, trial: TrialRecord) -> RunView:
    score_name = f"dev_{sweep.ranked_by}"
    metrics = {
        # The score is the best of its curve, not the last, so they cannot share a name.
        f"{name}_curve" if name == score_name else _key(name): points
        for name, curve in trial.curves.items()
        if (points := sorted(point for point in curve if math.isfinite(point[1])))
    }
    metrics |= _single({score_name: trial.score, "seconds": trial.seconds, "progress": trial.progress})
    tags = {"kind": "trial", "space": trial.space, "fold": trial.fold, "state": trial.state}
    tags |= _texts({"node": trial.node or None, "error": trial.error})
    fold = "" if trial.fold == MAIN_FOLD else f"-{trial.fold}"
    return RunView(
        key=f"trial:{trial.space}:{trial.fold}:{trial.number}",
        name=f"{trial.space}{fold}-trial-{trial.number:03d}",
        tags=tags,
        params=_texts(tables.flatten({**trial.config, "chosen": trial.chosen})),
        metrics=metrics,
        status=_STATUS.get(trial.state, "FAILED"),
        started_at=trial.started_at,
        ended_at=trial.started_at + trial.seconds,
    )


def space_view(sweep: SweepRecord, space: str, started_at: float | None = None) -> RunView:
    """The parent of a space's trials, while the space has no best model."""
    tags = {"kind": "space", "space": space, "winner": "false", **provenance(sweep)}
    return RunView(space_key(space), space, tags | _texts({"family": sweep.families.get(space)}), started_at=started_at)


def model_view(results: Results, model: ModelResult, folder: Path) -> RunView:
    sweep = results.sweep
    if model.kind == "space":
        view = space_view(sweep, model.name)
    else:
        view = RunView(f"fusion:{model.name}", model.name, {"kind": model.kind, **provenance(sweep)})
    view.tags |= {
        "winner": str(model is results.winner).lower(),
        "rank": f"{results.models.index(model) + 1:02d}",
        "dev_measured_on": model.held_out,
        DESCRIPTION_TAG: _describe(results, model),
    }
    settings = {**(model.config or {}), "chosen": model.chosen, "best_trial": model.trial, "weight": model.members}
    view.params = _texts(tables.flatten(settings))
    stressed = {f"robustness/{row.condition}/{sweep.metric}": row.mean.get(sweep.metric) for row in model.robustness}
    view.metrics = _single({**tables.figures(model, sweep.metric), **stressed})
    view.artifacts["scores.json"] = model.model_dump_json(indent=1, include={"dev", "test", "robustness"})
    view.artifacts |= _configs(results, tables.winning_model(results) if model.kind == "selection" else model)
    if model.errors:
        view.artifacts["errors.csv"] = folder / model.errors
    if model.predictions:
        view.artifacts["predictions.csv"] = folder / model.predictions
    if _is_reported(results):
        view.artifacts |= _plots(folder / tables.model_plots(model))
    return view


def summary_view(results: Results, folder: Path) -> RunView:
    """The run that a newcomer opens first: the winner, with everything that compares the models."""
    winner = results.winner
    view = model_view(results, winner, folder)
    view.key, view.name = SUMMARY_KEY, f"winner: {tables.winner_name(results)}"
    view.tags = {
        "kind": "summary",
        "rank": "00",
        "dev_measured_on": winner.held_out,
        "trials": str(sum(model.trials for model in results.models if model.kind == "space")),
        **provenance(results.sweep),
        DESCRIPTION_TAG: _describe(results, winner, [*results.verdicts, *on_screening(results)], _loading(results)),
    }
    for table in (tables.leaderboard(results), tables.robustness(results)):
        if table.rows:
            view.artifacts[f"{table.name}.csv"] = _csv(table)
    view.artifacts |= {f"tables/{file_name(table.name)}.csv": _csv(table) for table in results.tables}
    for model in results.models:
        if model.kind == "space" and model.config:
            view.artifacts[f"configs/{file_name(model.name)}.yaml"] = tables.as_yaml(model.config)
    if _is_reported(results) and (folder / tables.REPORT_FILE).exists():
        view.artifacts |= {tables.REPORT_FILE: folder / tables.REPORT_FILE, **_plots(folder / tables.PLOTS_FOLDER)}
    view.bundle = folder / winner.bundle if winner.bundle else None
    return view


def leaderboard_view(sweep: SweepRecord) -> str:
    """A saved view of MLflow's runs table: the models in order of rank, then the trials, with their scores."""
    columns = [f"metrics.`{split}_{sweep.metric}`" for split in ("dev", "test")] + [
        f"tags.`{tag}`" for tag in ("dev_measured_on", "kind", "state")
    ]
    state = {"orderByKey": "tags.`rank`", "orderByAsc": True, "selectedColumns": columns}
    return json.dumps({"name": "Leaderboard", "createdAt": round(1000 * time.time()), "state": json.dumps(state)})


def provenance(sweep: SweepRecord) -> dict[str, str]:
    facts = {"data": sweep.data, "fingerprint": sweep.fingerprint, "seed": sweep.seed, "metric": sweep.metric}
    return _texts(tables.flatten({**facts, "version": sweep.versions}))


def _is_reported(results: Results) -> bool:
    """A search alone draws nothing, so any report in its folder describes earlier results."""
    return any(model.test or model.bundle for model in results.models)


def _plots(folder: Path) -> dict[str, str | Path]:
    return {f"{tables.PLOTS_FOLDER}/{file.name}": file for file in sorted(folder.glob("*.svg"))}


def _configs(results: Results, model: ModelResult) -> dict[str, str | Path]:
    configs = tables.configs_of(results, model)
    if model.config or not configs:
        return {"best_config.yaml": tables.as_yaml(model.config)} if model.config else {}
    first, summary = next(iter(configs)), {"kind": model.kind, "weights": model.members, "chosen": model.chosen}
    remark = f"# This is only {first!r}, one member of a fusion. See fusion.yaml, and members/ for the others.\n"
    return {
        "best_config.yaml": remark + tables.as_yaml(configs[first]),
        "fusion.yaml": tables.as_yaml(summary | {"members": configs}),
        **{f"members/{file_name(name)}.yaml": tables.as_yaml(config) for name, config in configs.items()},
    }


def _loading(results: Results) -> list[str]:
    if not results.winner.bundle:
        return []
    served = f'mlflow.pyfunc.load_model("models:/{results.sweep.name}@winner")  # By its name under Models.'
    return ["To use it:", textwrap.indent(f"{how_to_load(results)}\n{served}", "    ")]


def _describe(results: Results, model: ModelResult, sentences: Iterable[str] = (), code: Iterable[str] = ()) -> str:
    """Markdown for the run's first page: the scores, what the model is made of, and as many configurations as fit."""
    metric = results.sweep.metric
    scores = f"dev {metric} {model.dev.values[metric]:.3f}"
    if model.test:
        scores += f", test {metric} {model.test.values[metric]:.3f} on {model.test.counted}"
    lines = [f"{model.name}: {scores}.", *sentences]
    if model.kind == "selection":
        model = tables.winning_model(results)
        lines.append(f"Test scores pool each outer fold's own winner. On all the clips, {model.name} won.")
    text = "\n\n".join([*map(_literal, [lines[0], made_of(model), *lines[1:]]), *code])
    for name, config in tables.configs_of(results, model).items():
        shown = textwrap.indent(tables.as_yaml(config, is_compact=True), "    ")
        if len(longer := f"{text}\n\n{_literal(name)}:\n\n{shown}") > _LONGEST_VALUE - len(_SEE_ARTIFACTS):
            return text[: _LONGEST_VALUE - len(_SEE_ARTIFACTS)] + _SEE_ARTIFACTS
        text = longer
    return text


def _literal(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[^\w .,:-]|_", lambda match: f"&#{ord(match[0])};", text)


def _csv(table: Table) -> str:
    header = tables.columns(table)
    return csv_text(header, ([row.get(column) for column in header] for row in table.rows))


def _key(name: str) -> str:
    """MLflow takes few characters in a key, and nothing that reads as a relative path."""
    return "/".join(part.lstrip(".") or "_" for part in re.sub(r"[^\w ./-]", "_", name)[:240].split("/"))


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {_key(name): redact(str(value))[:_LONGEST_VALUE] for name, value in values.items() if value is not None}


def _single(values: Mapping[str, float | None]) -> dict[str, list[tuple[int, float]]]:
    finite = {name: value for name, value in values.items() if value is not None and math.isfinite(value)}
    return {_key(name): [(0, float(value))] for name, value in finite.items()}
