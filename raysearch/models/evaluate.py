"""Scores a model's decisions on the clips of a corpus."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from raysearch.corpus.corpus import Clip, Corpus, Indices
from raysearch.corpus.heard import Heard
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_corpus
from raysearch.errors import RaysearchError
from raysearch.evaluation.assess import assess
from raysearch.evaluation.scores import Scores
from raysearch.models.decisions import Decisions
from raysearch.models.predictor import Predictor
from raysearch.tasks import Task, labelled

MOST_GROUPS = 12
"""A column with no more values than this is broken down without being asked for."""


def score_decisions(
    corpus: Corpus, decisions: Decisions, breakdown: Sequence[str] = (), seed: int = 0, with_intervals: bool = True
) -> Scores:
    targets, groups = corpus.targets[decisions.clips], corpus.groups[decisions.clips]
    columns = _columns(corpus, decisions.clips, breakdown)
    scores = assess(corpus.task, targets, decisions.outputs, groups, columns, seed, decisions.ruled, with_intervals)
    if corpus.score_by:
        scores.score_by, scores.units = corpus.score_by, scores.clips
        scores.clips = int(decisions.sizes[labelled(targets)].sum())
    return scores


def score_corpus(
    predictor: Predictor, data: str, options: CorpusOptions, breakdown: Sequence[str] = (), cache: Path | None = None
) -> tuple[Scores, list[str]]:
    """The scores on another corpus, and a note on each thing that they leave out."""
    options = options.model_copy(update={"score_by": options.score_by or predictor.calibration.rule.score_by})
    corpus = read_for_task(data, predictor.task, options, cache)
    clips = np.flatnonzero(labelled(corpus.targets))
    notes = [*(skipped.note for skipped in corpus.skipped), *corpus.warnings]
    if len(clips) < len(corpus):
        notes.append(f"{len(corpus) - len(clips)} clips are not scored: their label is missing or new to the model.")
    clips = _new_to(predictor.heard, corpus, clips, notes)
    outputs = predictor.outputs([corpus.clips[at] for at in clips.tolist()])
    return score_decisions(corpus, predictor.calibration.decide(corpus, clips, outputs), breakdown), notes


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
    corpus = read_corpus(data, options, cache=cache, for_training=False, like=task)
    if not labelled(corpus.targets).any():
        found = ", ".join(sorted({task.shown(clip.label) for clip in corpus.clips if clip.label})[:10]) or "none"
        classes = ", ".join(task.counts(corpus.targets))
        raise RaysearchError(f"{data} has none of the model's classes ({classes}); it has: {found}.")
    return corpus


def _columns(corpus: Corpus, firsts: Indices, asked: Sequence[str]) -> dict[str, list[str]]:
    """A column's cell for each decision. A unit whose clips differ in it has the cell `(several)`."""
    clips, of_unit = [corpus.clips[at] for at in firsts], defaultdict[str | None, list[Clip]](list)
    for clip in corpus.clips if corpus.score_by else ():
        of_unit[clip.unit].append(clip)

    def cell(first: Clip, name: str) -> str:
        together = of_unit[first.unit] if first.unit else [first]
        cells = {(clip.speaker if name == "speaker" else clip.columns.get(name)) or "" for clip in together}
        return cells.pop() if len(cells) == 1 else "(several)"

    names = dict.fromkeys([*asked, *(name for clip in clips for name in clip.columns)])
    columns = {}
    for name in names:
        values = [cell(clip, name) for clip in clips]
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
