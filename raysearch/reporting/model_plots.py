"""The plots of one model's predictions."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysearch.evaluation.scores import Scores
from raysearch.records import ModelResult
from raysearch.reporting.figures import GREY, WIDTH_IN, fitted, legend_below, look, panel
from raysearch.reporting.spreadsheet import read_csv
from raysearch.tasks import Tags, Task, with_tasks

_MOST_LABELLED_CLASSES = 30
_MOST_TAGS_DRAWN = 30
_SQUARE_IN = 2.6

Named = Iterator[tuple[str, Figure]]


def model_figures(model: ModelResult, task: Task, folder: Path, is_winner: bool) -> Named:
    """Of several targets, only the winner has a plot for each."""
    scores, split = model.test or model.dev, "test" if model.test else "dev"
    if isinstance(task, Tags):
        yield from _tags(scores, split)
    for part, single in () if isinstance(task, Tags) else with_tasks(task):
        own = scores.targets.get(part.name) if part.name else scores
        if own is None or (part.name and not is_winner):
            continue
        title, number = (
            (f"{fitted(part.name, 20)}, on {split}", f"-{part.column}") if part.name else (f"On {split}", "")
        )
        if own.confusion:
            yield f"confusion{number}", _confusion(np.array(own.confusion), single.classes, title)
        if own.curves and is_winner:
            yield from ((name + number, figure) for name, figure in _curves(own, title))
        if not single.classes and model.predictions and len(points := _points(folder / model.predictions, part.name)):
            yield f"scatter{number}", _scatter(points, title)
    if model.attention:
        yield "attention", _attention(np.array(model.attention))


def _confusion(counts: np.ndarray, classes: Sequence[str], title: str) -> Figure:
    labels = [fitted(name, 14) for name in classes] if len(classes) <= _MOST_LABELLED_CLASSES else []
    margin_in = 0.5 + 0.07 * max(map(len, labels), default=2)
    width_in = max(WIDTH_IN, margin_in + 0.2 * len(labels))
    figure, axes = panel(title, width_in - margin_in - 0.15, margin_in, 0.8 * margin_in + 0.1, width_in=width_in)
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


def _curves(scores: Scores, title: str) -> Named:
    curves, blue, unit = scores.curves, look(0)["color"], {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
    figure, axes = panel(f"{title}: ROC curve", _SQUARE_IN, legend_lines=2)
    (chance,) = axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.plot(*np.array(curves["roc"]).T, color=blue)
    (chosen,) = axes.plot(1 - scores.values["specificity"], scores.values["sensitivity"], "o", color=blue)
    axes.set(xlabel="1 - specificity", ylabel="sensitivity", **unit)
    legend_below(figure, {"the model's decisions": chosen, "guessing": chance})
    yield "roc", figure

    figure, axes = panel(f"{title}: precision and recall", _SQUARE_IN, legend_lines=2)
    axes.step(*np.array(curves["precision_recall"]).T, where="pre", color=blue)
    chance = axes.axhline(curves["precision_recall"][-1][1], linestyle=":", color=GREY)
    axes.set(xlabel="recall (sensitivity)", ylabel="precision", **unit)
    legend_below(figure, {"guessing": chance})
    yield "precision_recall", figure

    figure, axes = panel(f"{title}: reliability", _SQUARE_IN, legend_lines=2)
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    names = {"reliability": "in these cases", "reliability_balanced": "if both classes were as common"}
    lines = {
        names[key]: axes.plot(*np.array(curves[key]).T, markersize=4, **look(at))[0] for at, key in enumerate(names)
    }
    axes.set(xlabel="predicted probability", ylabel="share that is positive", **unit)
    legend_below(figure, lines)
    yield "reliability", figure


def _tags(scores: Scores, split: str) -> Named:
    known = {name: own for name, own in scores.targets.items() if "auc" in own.intervals}
    names = sorted(known, key=lambda name: known[name].values["auc"])[:_MOST_TAGS_DRAWN]
    if names:
        figure, axes = panel(f"On {split}, the hardest labels first", 0.2 * len(names) + 0.3, left_in=1.4)
        axes.hlines(range(len(names)), *np.array([known[name].intervals["auc"] for name in names]).T, color=GREY)
        axes.plot([known[name].values["auc"] for name in names], range(len(names)), linestyle="", **look(0))
        axes.set_yticks(range(len(names)), [fitted(name, 18) for name in names])
        axes.set(xlabel="auc, with its 95% interval", ylim=(len(names) - 0.4, -0.6))
        yield "tags", figure


def _points(predictions: Path, target: str) -> np.ndarray:
    """[clips, 2]: each label and its prediction."""
    label, prediction = (f"{column}({target})" if target else column for column in ("label", "prediction"))
    with predictions.open(newline="", encoding="utf-8") as file:
        pairs = [(float(row[label]), float(row[prediction])) for row in read_csv(file) if row[label].strip("?")]
    points = np.array(pairs).reshape(-1, 2)
    return points[np.isfinite(points).all(axis=1)]


def _scatter(points: np.ndarray, title: str) -> Figure:
    figure, axes = panel(title, _SQUARE_IN)
    axes.plot([points.min(), points.max()], [points.min(), points.max()], color=GREY, linewidth=1)
    axes.plot(*points.T, linestyle="", alpha=0.35, markersize=4, rasterized=len(points) > 500, **look(0))
    axes.set(xlabel="label", ylabel="prediction")
    return figure


def _attention(weights: np.ndarray) -> Figure:
    figure, axes = panel("Attention in one clip", _SQUARE_IN)
    axes.imshow(weights, cmap="magma", aspect="auto", interpolation="none")
    axes.set(xlabel="frame attended to (brighter is more)", ylabel="query")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return figure
