"""Scores a model's outputs on the clips of a corpus."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from raysearch.corpus.corpus import Clip, Corpus, Indices
from raysearch.corpus.heard import Heard
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_corpus
from raysearch.corpus.task import Outputs, Task
from raysearch.errors import RaysearchError
from raysearch.evaluation.assess import assess
from raysearch.evaluation.scores import Scores
from raysearch.models.predictor import Predictor

MOST_GROUPS = 12
"""A column with no more values than this is broken down without being asked for."""


def score_clips(
    corpus: Corpus, clips: Indices, outputs: Outputs, breakdown: Sequence[str] = (), seed: int = 0
) -> Scores:
    columns = _columns([corpus.clips[at] for at in clips], breakdown)
    return assess(corpus.task, corpus.targets[clips], outputs, corpus.groups[clips], columns, seed)


def score_corpus(
    predictor: Predictor, data: str, options: CorpusOptions, breakdown: Sequence[str] = (), cache: Path | None = None
) -> tuple[Scores, list[str]]:
    """The scores on another corpus, and a note on each thing that they leave out."""
    corpus = read_for_task(data, predictor.task, options, cache)
    clips = np.flatnonzero(~np.isnan(corpus.targets))
    notes = [*(skipped.note for skipped in corpus.skipped), *corpus.warnings]
    if len(clips) < len(corpus):
        notes.append(f"{len(corpus) - len(clips)} clips are not scored: their label is missing or new to the model.")
    clips = _new_to(predictor.heard, corpus, clips, notes)
    _, outputs = predictor.outputs([corpus.clips[at] for at in clips.tolist()])
    return score_clips(corpus, clips, outputs, breakdown), notes


def _new_to(heard: Heard | None, corpus: Corpus, clips: Indices, notes: list[str]) -> Indices:
    if heard is None:
        notes.append("The model is too old to know which clips it learnt from. If they are here, the score flatters.")
        return clips
    is_heard = heard.covers(corpus.clips)[clips]
    why = "the model learnt from them, or from their speakers or recordings"
    if is_heard.all():
        raise RaysearchError(f"None of the {len(clips):,} labelled clips can be scored: {why}. Use other speakers.")
    if is_heard.any():
        notes.append(f"{is_heard.sum():,} of {len(clips):,} clips were left out: {why}.")
    elif heard.shares_name([clip for clip in corpus.clips if clip.speaker]).any():
        notes.append("Some speakers' names are known to the model, but no audio is: they were taken for other people.")
    return clips[~is_heard]


def read_for_task(data: str, task: Task, options: CorpusOptions, cache: Path | None = None) -> Corpus:
    """A corpus whose targets follow a model's classes. Labels that the model does not know count as withheld."""
    options = options.model_copy(update={"task": task.kind})
    corpus = replace(read_corpus(data, options, cache=cache, for_training=False), task=task)
    if np.isnan(corpus.targets).all():
        found = ", ".join(sorted({clip.label for clip in corpus.clips if clip.label})[:10]) or "none"
        raise RaysearchError(
            f"{data} has none of the model's classes ({', '.join(corpus.task.classes)}); it has: {found}."
        )
    return corpus


def _columns(clips: Sequence[Clip], asked: Sequence[str]) -> dict[str, list[str]]:
    names = dict.fromkeys([*asked, *(name for clip in clips for name in clip.columns)])
    columns = {}
    for name in names:
        values = [(clip.speaker if name == "speaker" else clip.columns.get(name)) or "" for clip in clips]
        distinct = len(set(values))
        if name in asked:
            columns[name] = _quartiles(values) if distinct > MOST_GROUPS and name != "speaker" else values
        elif 1 < distinct <= MOST_GROUPS:
            columns[name] = values
    return columns


def _quartiles(values: list[str]) -> list[str]:
    """Numbers, such as ages, as four ranges. Text stays as it is."""
    try:
        numbers = np.array([float(value.replace(",", ".")) if value else np.nan for value in values])
    except ValueError:
        return values
    edges = np.unique(np.nanquantile(numbers, [0, 0.25, 0.5, 0.75, 1]))
    ranges = np.clip(np.searchsorted(edges, numbers) - 1, 0, len(edges) - 2)
    return [f"{edges[at]:g} to {edges[at + 1]:g}" if value else "" for at, value in zip(ranges, values, strict=True)]
