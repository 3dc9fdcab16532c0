"""What `predict` writes: a table, and Audacity's labels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TextIO

from raysearch.models.predictor import Prediction
from raysearch.reporting.spreadsheet import write_csv
from raysearch.tasks import Task

_FLAGS = {True: "true", False: "false", None: ""}


def write_predictions(file: TextIO, task: Task, predictions: Sequence[Prediction], score_by: str | None) -> None:
    has_times = any(made.start is not None for made in predictions)
    has_windows = any(made.silent is not None for made in predictions)
    header = [score_by or "path", *["start", "end"] * has_times, *task.columns, "unfamiliar"]
    header += ["silent"] * has_windows + ["clips"] * bool(score_by)
    carried = list(dict.fromkeys(name for made in predictions for name in made.columns))
    for name in carried:
        while name in header:
            name = f"input_{name}"
        header.append(name)
    rows = (
        [
            made.path,
            *[made.start, made.end] * has_times,
            *([None] * len(task.columns) if made.silent else task.cells(made.answer)),
            _FLAGS[made.unfamiliar],
            *[_FLAGS[made.silent]] * has_windows,
            *[made.clips] * bool(score_by),
            *map(made.columns.get, carried),
        ]
        for made in predictions
    )
    write_csv(file, header, rows)


def audacity_labels(task: Task, predictions: Sequence[Prediction]) -> str:
    """For one recording. Windows share out their overlap, and neighbours with the same answer become one label."""
    spans = [[made.start or 0.0, made.end or 0.0] for made in predictions]
    are_windows = all(made.silent is not None for made in predictions)
    for earlier, later in pairwise(spans) if are_windows else ():
        if earlier[0] <= later[0] < earlier[1] <= later[1]:
            earlier[1] = later[0] = (later[0] + earlier[1]) / 2
    labels: list[tuple[float, float, str]] = []
    for (start, end), made in zip(spans, predictions, strict=True):
        text = _label(task, made)
        if are_windows and labels and labels[-1][1:] == (start, text):
            start = labels.pop()[0]
        labels.append((start, end, text))
    return "".join(f"{start:.6f}\t{end:.6f}\t{text}\n" for start, end, text in labels)


def _label(task: Task, made: Prediction) -> str:
    if made.silent:
        return "(silence)"
    # A tab or a line break would start another field or label.
    return " ".join([*str(task.cells(made.answer)[0]).split(), *["(unfamiliar)"] * bool(made.unfamiliar)])
