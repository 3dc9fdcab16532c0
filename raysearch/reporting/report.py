"""One HTML file that tells a sweep's results and needs no network, script or other file."""

import base64
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from raysearch.evaluation.baseline import baseline_name
from raysearch.evaluation.scores import Scores
from raysearch.files import write_atomically
from raysearch.records import Results, TrialRecord
from raysearch.redaction import redact
from raysearch.reporting import tables, wording
from raysearch.reporting.plots import draw_plots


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
    environment.filters["group_by_metrics"] = partial(_by_metrics, sweep_metric=results.sweep.metric)
    sweep = results.sweep
    states: dict[str, Counter[str]] = {}
    for trial in trials:
        states.setdefault(trial.space, Counter())[trial.state.replace("_", " ")] += 1
    page = environment.get_template("report.html.jinja").render(
        results=results,
        sweep=sweep,
        metric=sweep.metric,
        metrics=sweep.task.metrics,
        meaning=wording.meaning(sweep),
        baseline_name=baseline_name(sweep.metric),
        wording=wording,
        tables=tables,
        states=states,
        errors=Counter((trial.space, redact(trial.error)[-400:]) for trial in trials if trial.error).most_common(10),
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


def _by_metrics(
    targets: Iterable[tuple[str, Scores]], sweep_metric: str
) -> Iterable[tuple[tuple[str, ...], list[tuple[str, Scores]]]]:
    """Targets that have the same metrics share a table, with the sweep's metric first."""
    groups = defaultdict(list)
    for name, scores in targets:
        groups[tuple(sorted(scores.values.keys() - {"recall"}, key=lambda name: (name != sweep_metric, name)))].append(
            (name, scores)
        )
    return groups.items()


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float):
        return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
    return str(value)
