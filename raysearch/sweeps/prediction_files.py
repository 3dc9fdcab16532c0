"""A model's predictions as tables: those for the test split, and every held-out clip's by how wrong it is."""

from collections.abc import Iterator

import numpy as np

from raysearch.corpus.corpus import Corpus
from raysearch.models.decisions import Decisions
from raysearch.reporting.spreadsheet import csv_text
from raysearch.tasks import labelled, named_parts


def predictions_csv(corpus: Corpus, decisions: Decisions) -> str:
    """With `score_by`, a row is a unit: `id` is its name, and `path` that of its first clip."""
    clips = [corpus.clips[at] for at in decisions.clips]
    rows = (
        [clip.unit or clip.id, clip.path, clip.speaker, *cells]
        for clip, cells in zip(clips, _judged(corpus, decisions), strict=True)
    )
    return csv_text(["id", "path", "speaker", *_judged_columns(corpus)], rows)


def errors_csv(corpus: Corpus, by_clip: Decisions) -> str:
    """The labelled clips, the most confidently wrong first."""
    targets, cells = corpus.targets[by_clip.clips], list(_judged(corpus, by_clip))
    known = np.flatnonzero(labelled(targets))
    doubt = corpus.task.doubt(targets[known], by_clip.outputs[known])
    times = ["start", "end"] * any(clip.start_s or clip.end_s for clip in corpus.clips)

    def row(at: int, doubt: float) -> list[object]:
        clip = corpus.clips[by_clip.clips[at]]
        return [clip.path, *[clip.start_s, clip.end_s][: len(times)], clip.speaker, clip.split, doubt, *cells[at]]

    rows = (row(known[at], round(float(doubt[at]), 6)) for at in np.argsort(-doubt, kind="stable"))
    return csv_text(["path", *times, "speaker", "split", "doubt", *_judged_columns(corpus)], rows)


def _judged_columns(corpus: Corpus) -> list[str]:
    labels = [f"label({part.name})" for part, single in named_parts(corpus.task) if not single.classes]
    return ["label", *corpus.task.columns, *labels, "right"]


def _judged(corpus: Corpus, decisions: Decisions) -> Iterator[list[object]]:
    """`right` is empty where the label is unknown or a value."""
    task, targets = corpus.task, corpus.targets[decisions.clips]
    known, verdicts = labelled(targets), np.full(len(targets), "", object)
    if (right := task.is_right(targets[known], decisions.ruled[known])) is not None:
        verdicts[known] = np.where(right, "true", "false")
    scales = [part.targets(targets) for part, single in named_parts(task) if not single.classes]
    for at, answer in enumerate(task.answers(decisions.outputs, decisions.ruled)):
        values = [None if np.isnan(of_part[at]) else of_part[at] for of_part in scales]
        yield [task.shown(corpus.clips[decisions.clips[at]].label), *task.cells(answer), *values, verdicts[at]]
