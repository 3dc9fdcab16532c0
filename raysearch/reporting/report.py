"""One HTML file that tells a sweep's results and needs no network, script or other file."""

import base64
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from raysearch.evaluation.baseline import baseline_name
from raysearch.evaluation.metrics import metric_names, sign
from raysearch.files import write_atomically
from raysearch.records import Results, TrialRecord
from raysearch.redaction import redact
from raysearch.reporting import tables
from raysearch.reporting.plots import draw_plots

_HELD_OUT = {
    "folds": "every clip of train and dev, each scored by a fit and a choice of trial that did not see its label",
    "dev": "the dev clips, each scored by a fit and a choice of trial that did not see its label",
    "search": "the best trial's own score on the dev clips, which is optimistic because it was picked for that score",
    "seeds": "refits on train, scored on the dev clips",
}
_METRICS = {
    "accuracy": "the share of clips that are right",
    "uar": "unweighted average recall: every class counts the same",
    "f1": "F1, averaged over classes",
    "auc": "area under the ROC curve, averaged over pairs of classes",
    "recall": "recall, averaged over classes",
    "spearman": "Spearman's rank correlation",
    "pearson": "Pearson's correlation",
    "ccc": "the concordance correlation coefficient",
    "mae": "mean absolute error",
    "rmse": "root mean square error",
}


def write_report(results: Results, trials: Sequence[TrialRecord], folder: Path, path: Path) -> None:
    """Draws the plots into the sweep's folder, and writes the report that embeds them to `path`."""
    draw_plots(results, trials, folder)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _cell, "yaml": tables.as_yaml, "columns": tables.columns, "redact": redact}
    sweep = results.sweep
    meaning = _METRICS[sweep.metric]
    if sweep.metric == "recall" and sweep.task.positive is not None:
        meaning = f"recall of the class {sweep.task.positive}"
    states: dict[str, Counter[str]] = {}
    for trial in trials:
        states.setdefault(trial.space, Counter())[trial.state.replace("_", " ")] += 1
    page = environment.get_template("report.html.jinja").render(
        results=results,
        sweep=sweep,
        winner_name=tables.winner_name(results),
        metric=sweep.metric,
        metrics=metric_names(sweep.task),
        meaning=f"{meaning}; {'higher' if sign(sweep.metric) > 0 else 'lower'} is better",
        baseline_name=baseline_name(sweep.metric),
        held_out=_HELD_OUT,
        states=states,
        errors=Counter((trial.space, redact(trial.error)[-400:]) for trial in trials if trial.error).most_common(10),
        conditions=list(dict.fromkeys(row.condition for model in results.models for row in model.robustness)),
        is_subsample=tables.is_subsample,
        plots=_embedded(folder / tables.PLOTS_FOLDER),
        model_plots={model.name: _embedded(folder / tables.model_plots(model)) for model in results.models},
    )
    # A file name that is not valid UTF-8 may be among the skipped clips.
    write_atomically(path, page.encode(errors="replace"))


def _embedded(folder: Path) -> dict[str, str]:
    return {
        file.stem: f"data:image/svg+xml;base64,{base64.b64encode(file.read_bytes()).decode()}"
        for file in sorted(folder.glob("*.svg"))
    }


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float):
        return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
    return str(value)
