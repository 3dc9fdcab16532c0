"""What a leaderboard row is worth once it may adapt to each speaker."""

from dataclasses import replace

import numpy as np

from raysearch.corpus.corpus import Corpus, Indices
from raysearch.models.adaptation import Adaptation
from raysearch.selection.candidates import Row
from raysearch.selection.folds import Folds
from raysearch.tasks import named_parts

_LEAST_GAIN = 0.02


def obstacle(corpus: Corpus, clips: Indices) -> str | None:
    """Why these clips cannot teach a model to adapt, if they cannot."""
    if named_parts(corpus.task):
        return "it works on one label a clip"
    labels: dict[str | None, list[float]] = {}
    for clip in clips:
        labels.setdefault(corpus.clips[clip].speaker, []).append(corpus.targets[clip])
    labels.pop(None, None)
    if not labels:
        return "the corpus names no speakers. Give --speaker-column or --speaker-pattern"
    if 2 * sum(len(own) for own in labels.values() if len(set(own)) > 1) < len(clips):
        return "most speakers have only one label, so whatever sets a speaker apart may be the label itself"
    return None


def adapted(folds: Folds, row: Row) -> Row:
    """Each block of speakers is adapted by what the others showed."""
    clips, outputs = len(row.outputs), row.outputs.copy()

    def fitted_without(block: int) -> Adaptation:
        rows = np.flatnonzero(folds.without_each_block[block, :clips])
        rows = rows if len(rows) else np.arange(clips)
        return Adaptation.fit(folds.task, folds.targets[rows], row.outputs[rows], folds.groups[rows])

    for at, block in enumerate(folds.blocks):
        if block.fold < folds.depth(outputs):
            outputs[block.rows] = fitted_without(at)(row.outputs[block.rows], folds.groups[block.rows].tolist())
    score = row.score + folds.score(outputs) - folds.score(row.outputs)
    return replace(row, outputs=outputs, score=score, adaptation=fitted_without(-1))


def clear_gain(folds: Folds, row: Row) -> float | None:
    """What adapting would add to the score, if that is over 2% of it and over its jackknife error."""
    before, after = (folds.scores_without_each_block(each.outputs) for each in (row, adapted(folds, row)))
    gains = after - before
    without = gains[: sum(block.fold < folds.depth(row.outputs) for block in folds.blocks)]
    error = np.sqrt((len(without) - 1) * without.var())
    return float(gains[-1]) if gains[-1] > max(_LEAST_GAIN * abs(before[-1]), error) else None
