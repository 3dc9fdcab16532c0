"""The plots of a sweep, as SVG files that the report embeds and MLflow shows."""

import math
import shutil
import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.ticker import MaxNLocator, NullLocator

from raysearch.evaluation.metrics import sign
from raysearch.files import file_name
from raysearch.records import MAIN_FOLD, Results, TrialRecord
from raysearch.reporting.figures import GREY, STYLE, fitted, legend_below, look, panel
from raysearch.reporting.model_plots import Named, model_figures
from raysearch.reporting.tables import PLOTS_FOLDER, model_plots
from raysearch.reporting.wording import in_words

_MOST_CHANGES = 30


def draw_plots(results: Results, trials: Sequence[TrialRecord], folder: Path) -> None:
    """Replaces the sweep's plots folder. A plot with nothing to show is left out."""
    shutil.rmtree(folder / PLOTS_FOLDER, ignore_errors=True)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        shared = chain(_history(results, trials), _importances(results), _robustness(results), _tradeoffs(results))
        _save(shared, folder / PLOTS_FOLDER)
        for model in results.models:
            _save(
                model_figures(model, results.sweep.task, folder, model is results.winner), folder / model_plots(model)
            )


def _save(figures: Named, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures:
        figure.savefig(folder / f"{name}.svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def _history(results: Results, trials: Sequence[TrialRecord]) -> Named:
    metric, places = results.sweep.ranked_by, {model.name: place for place, model in enumerate(results.models)}
    scored: dict[str, list[TrialRecord]] = {}
    for trial in sorted(trials, key=lambda trial: trial.number):
        if trial.fold == MAIN_FOLD and trial.score is not None and math.isfinite(trial.score):
            scored.setdefault(trial.space, []).append(trial)
    for space, own in scored.items():
        place, (figure, axes) = places.get(space, len(places)), panel(space)
        numbers, scores = np.array([(trial.number, trial.score) for trial in own]).T
        complete, colour = np.array([trial.state == "complete" for trial in own]), look(place)["color"]
        axes.plot(numbers[complete], scores[complete], "o", color=colour, markersize=4)
        axes.plot(numbers[~complete], scores[~complete], "x", color=GREY, markersize=4)
        axes.step(numbers, sign(metric) * np.maximum.accumulate(sign(metric) * scores), where="post", color=colour)
        axes.set(xlabel="trial", ylabel=f"dev {metric}")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        yield f"history-{place:02d}-{file_name(space)}", figure


def _importances(results: Results) -> Named:
    for place, model in enumerate(results.models):
        if any(model.importances.values()):
            names = sorted(model.importances, key=model.importances.__getitem__, reverse=True)[:8]
            figure, axes = panel(model.name, 1.5, left_in=1.9)
            axes.barh(range(len(names)), [model.importances[name] for name in names], color=look(place)["color"])
            axes.set_yticks(range(len(names)), [fitted(name, 26) for name in names])
            axes.set(xlabel="share of the variance", xlim=(0, 1), ylim=(max(len(names), 4) - 0.4, -0.6))
            yield f"importances-{place:02d}-{file_name(model.name)}", figure


def _robustness(results: Results) -> Named:
    """The winner alone. A row's clean score is that of its own clips, which may be a subsample."""
    metric, winner = results.sweep.metric, results.winner
    rows = [row for row in winner.robustness if metric in row.mean and metric in row.clean][:_MOST_CHANGES]
    if not rows:
        return
    figure, axes = panel("The winner under each condition", 0.2 * len(rows) + 0.2, left_in=1.95, legend_lines=3)
    places, (clean, mean) = range(len(rows)), np.array([(row.clean[metric], row.mean[metric]) for row in rows]).T
    axes.hlines(places, clean, mean, color=look(0)["color"], linewidth=1)
    lines = {
        "changed audio": axes.plot(mean, places, linestyle="", markersize=5, **look(0))[0],
        "the same clips, clean": axes.plot(clean, places, "|", color="#1c2430", markersize=9)[0],
    }
    if (guessing := (winner.test or winner.dev).baseline.get(metric)) is not None:
        lines["guessing"] = axes.axvline(guessing, linestyle=":", color=GREY)
    axes.set_yticks(places, [fitted(in_words(row), 29) for row in rows])
    axes.set(xlabel=f"test {metric}", ylim=(len(rows) - 0.4, -0.6))
    axes.locator_params("x", nbins=3)
    legend_below(figure, lines)
    yield "robustness", figure


def _tradeoffs(results: Results) -> Named:
    metric = results.sweep.metric
    models = {place: model for place, model in enumerate(results.models) if model.kind != "selection"}
    costs: dict[str, dict[int, float | None]] = {
        f"dev {metric} when perturbed": {place: model.dev_robust for place, model in models.items()},
        "size (MB)": {place: model.size_bytes and model.size_bytes / 1e6 for place, model in models.items()},
        "latency (ms a clip, one core)": {place: model.latency_ms for place, model in models.items()},
    }
    for at, (label, values) in enumerate(costs.items()):
        known = {place: value for place, value in values.items() if value}
        if len(known) < 2:
            continue
        figure, axes = panel(f"Score against {('robustness', 'size', 'latency')[at]}", legend_lines=len(models))
        lines = {
            models[place].name: axes.plot(value, models[place].dev.values[metric], linestyle="", **look(place))[0]
            for place, value in known.items()
        }
        axes.set(xlabel=label, ylabel=f"dev {metric}")
        if at and max(known.values()) > 100 * min(known.values()):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_locator(NullLocator())
        legend_below(figure, lines)
        yield f"tradeoff-{at}", figure
