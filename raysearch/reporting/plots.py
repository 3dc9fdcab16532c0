"""The plots of a sweep, as SVG files that the report embeds and MLflow shows."""

import math
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from raysearch.evaluation.metrics import sign
from raysearch.records import MAIN_FOLD, ModelResult, Results, RobustnessRow, TrialRecord
from raysearch.reporting.spreadsheet import read_csv
from raysearch.reporting.tables import PLOTS_FOLDER, is_subsample, model_plots

_STYLE = {
    # Labels are the user's text: never TeX, and set by the browser, which has every script's letters.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "raysearch",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a93a0",
}
_COLOURS = ("#2563eb", "#e8710a", "#0f9d58", "#d93025", "#8e44ad", "#00a3b4", "#795548", "#e0529c")
_MARKERS = "osD^v"
_AMOUNTS = {
    "drop_block": "fraction removed in one block",
    "drop_scattered": "fraction removed, scattered",
    "shorten": "fraction of the clip kept",
    "noise": "noise: SNR (dB)",
    "gain": "gain (dB)",
    "pause": "silence at each end (s)",
    "room": "reverberation time (s)",
}
_HARMLESS_AMOUNTS = {"drop_block": 0.0, "drop_scattered": 0.0, "shorten": 1.0, "gain": 0.0, "pause": 0.0, "room": 0.0}
_WIDTH_IN = 11
_MOST_LABELLED_CLASSES = 30


def draw_plots(results: Results, trials: Sequence[TrialRecord], folder: Path) -> None:
    """Replaces the sweep's plots folder. A plot with nothing to show is left out."""
    shutil.rmtree(folder / PLOTS_FOLDER, ignore_errors=True)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        shared = {
            "history": _history(results, trials),
            "importances": _importances(results),
            "robustness": _robustness(results),
            "tradeoff": _tradeoff(results),
        }
        _save(shared, folder / PLOTS_FOLDER)
        for model in results.models:
            own = {"attention": _attention(model)}
            if results.sweep.task.is_regression:
                own["scatter"] = _scatter(model, folder)
            else:
                own["confusion"] = _confusion(model, results.sweep.task.classes)
            _save(own, folder / model_plots(model))


def _save(figures: dict[str, Figure | None], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        if figure is not None:
            figure.savefig(folder / f"{name}.svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def _text(label: str, longest: int = 28) -> str:
    """Short enough to fit, and free of the control characters that XML forbids."""
    label = "".join(letter if letter.isprintable() else " " for letter in label)
    return label if len(label) <= longest else label[: longest - 1] + "…"


def _look(place: int) -> dict[str, Any]:
    return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place // len(_COLOURS) % len(_MARKERS)]}


def _panels(
    count: int, legend: dict[int, str], left_in: float = 0.7, height_in: float = 2.0
) -> tuple[Figure, list[Axes]]:
    """Up to three panels a row, under a legend of leaderboard places. Solving a layout would draw it twice."""
    across = min(count, 3)
    cell_in, row_in, top_in = _WIDTH_IN / max(across, 2), height_in + 0.85, 0.22 * math.ceil(len(legend) / 3)
    total_in = math.ceil(count / across) * row_in + top_in
    figure = Figure(figsize=(_WIDTH_IN, total_in))
    panels = []
    for row, column in (divmod(index, across) for index in range(count)):
        left, bottom = column * cell_in + left_in, total_in - top_in - (row + 1) * row_in + 0.5
        width = cell_in - left_in - 0.2
        panels.append(figure.add_axes((left / _WIDTH_IN, bottom / total_in, width / _WIDTH_IN, height_in / total_in)))
        panels[-1].locator_params(nbins=4)
    if legend:
        handles = [Line2D([], [], **_look(place)) for place in legend]
        figure.legend(handles, [_text(name, 52) for name in legend.values()], loc="upper left", ncols=3, frameon=False)
    return figure, panels


def _history(results: Results, trials: Sequence[TrialRecord]) -> Figure | None:
    metric, places = results.sweep.ranked_by, {model.name: place for place, model in enumerate(results.models)}
    scored: dict[str, list[TrialRecord]] = {}
    for trial in sorted(trials, key=lambda trial: trial.number):
        if trial.fold == MAIN_FOLD and trial.score is not None and math.isfinite(trial.score):
            scored.setdefault(trial.space, []).append(trial)
    if not scored:
        return None
    figure, panels = _panels(len(scored), {})
    for axes, space in zip(panels, sorted(scored, key=lambda space: places.get(space, len(places))), strict=True):
        numbers, scores = np.array([(trial.number, trial.score) for trial in scored[space]]).T
        complete = np.array([trial.state == "complete" for trial in scored[space]])
        colour = _look(places.get(space, len(places)))["color"]
        axes.plot(numbers[complete], scores[complete], "o", color=colour, markersize=4)
        axes.plot(numbers[~complete], scores[~complete], "x", color="#8a93a0", markersize=4)
        axes.step(numbers, sign(metric) * np.maximum.accumulate(sign(metric) * scores), where="post", color=colour)
        axes.set(title=_text(space, 40), xlabel="trial", ylabel=f"dev {metric}")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    return figure


def _importances(results: Results) -> Figure | None:
    models = {place: model for place, model in enumerate(results.models) if model.importances}
    if not models:
        return None
    figure, panels = _panels(len(models), {}, left_in=1.9, height_in=1.5)
    for axes, (place, model) in zip(panels, models.items(), strict=True):
        names = sorted(model.importances, key=model.importances.__getitem__, reverse=True)[:8]
        axes.barh(range(len(names)), [model.importances[name] for name in names], color=_look(place)["color"])
        axes.set_yticks(range(len(names)), [_text(name) for name in names])
        axes.set(title=_text(model.name), xlabel="importance", ylim=(max(len(names), 4) - 0.4, -0.6))
    return figure


def _robustness(results: Results) -> Figure | None:
    metric = results.sweep.metric
    legend: dict[int, str] = {}
    curves: dict[str, dict[int, list[RobustnessRow]]] = {}
    for place, model in enumerate(results.models):
        for row in model.robustness:
            if metric in row.mean:
                # Conditions without an amount share one panel.
                kind = "" if row.amount is None else row.kind
                curves.setdefault(kind, {}).setdefault(place, []).append(row)
                legend.setdefault(place, model.name)
                if is_subsample(model, row):
                    legend[place] = f"{_text(model.name, 30)} (subsample of {row.clips})"
    if not curves:
        return None
    figure, panels = _panels(len(curves), legend)
    for axes, (kind, by_model) in zip(panels, curves.items(), strict=True):
        conditions = list(dict.fromkeys(row.condition for rows in by_model.values() for row in rows))
        for place, rows in by_model.items():
            points = [((row.amount or 0.0) if kind else conditions.index(row.condition), row) for row in rows]
            scores = [(at, row.mean[metric], row.deviation.get(metric, 0.0)) for at, row in points]
            if kind in _HARMLESS_AMOUNTS and metric in rows[0].clean:
                scores.append((_HARMLESS_AMOUNTS[kind], rows[0].clean[metric], 0.0))
            x, mean, deviation = np.array(sorted(scores)).T
            axes.plot(x, mean, linestyle="-" if kind else "", linewidth=1.2, markersize=4, **_look(place))
            # One NaN-separated line draws all of a model's error bars.
            bars = np.stack([mean - deviation, mean + deviation, mean * np.nan], axis=1).ravel()
            axes.plot(x.repeat(3), bars, color=_look(place)["color"], linewidth=0.8)
        axes.set(xlabel=_AMOUNTS.get(kind, _text(kind)), ylabel=f"test {metric}")
        if not kind:
            axes.set_xticks(range(len(conditions)), [_text(name, 48 // len(conditions) + 2) for name in conditions])
            axes.set_xlim(-0.5, len(conditions) - 0.5)
    return figure


def _tradeoff(results: Results) -> Figure | None:
    metric, models = results.sweep.metric, results.models
    changes = [
        {row.condition: row.mean[metric] - row.clean[metric] for row in model.robustness if metric in row.clean}
        for model in models
    ]
    # Means over different conditions would not compare.
    common = [name for name in max(changes, key=len) if all(name in each for each in changes if each)]
    costs: dict[str, list[float | None]] = {}
    if any(model.dev_robust is not None for model in models):
        costs[f"dev {metric} when perturbed"] = [model.dev_robust for model in models]
    elif common:
        means = [float(np.mean([each[name] for name in common])) if each else None for each in changes]
        costs[f"mean change in test {metric} when perturbed"] = means
    scales = {
        "size (MB)": [model.size_bytes / 1e6 if model.size_bytes else None for model in models],
        "latency (ms a clip, one core)": [model.latency_ms or None for model in models],
    }
    costs |= {label: values for label, values in scales.items() if any(values)}
    if not costs or len(models) < 2:
        return None
    figure, panels = _panels(len(costs), {place: model.name for place, model in enumerate(models)})
    for axes, (label, values) in zip(panels, costs.items(), strict=True):
        known = {place: value for place, value in enumerate(values) if value is not None}
        for place, value in known.items():
            axes.plot(value, models[place].dev.values[metric], markersize=7, **_look(place))
        axes.set(xlabel=label, ylabel=f"dev {metric}")
        if label in scales and max(known.values()) > 100 * min(known.values()):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_locator(NullLocator())
    return figure


def _square(title: str, side_in: float = 3.0, margin_in: float = 0.7) -> tuple[Figure, Axes]:
    total_in = side_in + margin_in + 0.35
    figure = Figure(figsize=(total_in, total_in))
    axes = figure.add_axes((margin_in / total_in, margin_in / total_in, side_in / total_in, side_in / total_in))
    axes.set_title(title)
    axes.locator_params(nbins=5)
    return figure, axes


def _confusion(model: ModelResult, classes: Sequence[str]) -> Figure | None:
    counts = np.array((model.test or model.dev).confusion)
    if not counts.size:
        return None
    labels = [_text(name, 18) for name in classes] if len(classes) <= _MOST_LABELLED_CLASSES else []
    title = f"{_text(model.name)}: {'test' if model.test else 'dev'} clips"
    figure, axes = _square(title, max(3.0, 0.3 * len(labels)), 0.6 + 0.075 * max(map(len, labels), default=2))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="predicted", ylabel="true")
    if labels:
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(labels)), labels)
        for true, predicted in np.argwhere(counts):
            colour = "white" if shares[true, predicted] > 0.55 else "#1c2430"
            axes.text(predicted, true, str(counts[true, predicted]), ha="center", va="center", color=colour)
    return figure


def _scatter(model: ModelResult, folder: Path) -> Figure | None:
    if not model.predictions:
        return None
    with (folder / model.predictions).open(newline="", encoding="utf-8") as file:
        pairs = [(float(row["label"]), float(row["prediction"])) for row in read_csv(file) if row["label"].strip("?")]
    points = np.array(pairs).reshape(-1, 2)
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return None
    figure, axes = _square(f"{_text(model.name)}: test clips")
    axes.plot([points.min(), points.max()], [points.min(), points.max()], color="#8a93a0", linewidth=1)
    axes.plot(*points.T, "o", color=_COLOURS[0], alpha=0.35, markersize=4, rasterized=len(points) > 500)
    axes.set(xlabel="label", ylabel="prediction")
    return figure


def _attention(model: ModelResult) -> Figure | None:
    if not model.attention:
        return None
    figure, axes = _square(f"{_text(model.name, 22)}: attention in one clip")
    axes.imshow(np.array(model.attention), cmap="magma", aspect="auto", interpolation="none")
    axes.set(xlabel="frame attended to (brighter is more)", ylabel="query")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return figure
