"""Whatever predicts the label without listening: how a clip was recorded, or another column of the table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc

from raysearch.corpus.corpus import Corpus, Indices
from raysearch.corpus.listing import some
from raysearch.corpus.numbers import to_number
from raysearch.evaluation.metrics import measure
from raysearch.tasks import Classes, Outputs, Part, Scale, Targets, labelled, with_tasks

_RANGES = 6
_MOST_VALUES = 1000
_MOST_NUMBERS_AS_NAMES = 12
_LEAST_LEAD = 0.15
"""Of the way from guessing to a perfect score."""
_SIGNIFICANT = 1e-3
_CHANNEL = ("The sample rate", "The codec", "The number of channels", "The bandwidth")
_MOST_IN_A_VERDICT = 3


@dataclass(frozen=True)
class Shortcut:
    name: str
    cells: Sequence[str]
    """Its value, or range of values, for every clip of the corpus."""
    metric: str
    score: float
    guessing: float
    part: Part
    task: Classes | Scale

    @property
    def sentence(self) -> str:
        label = f"'{self.part.name}'" if self.part.name else "the label"
        return f"{self.name} alone predicts {label}: {self.metric} {self.score:.2f}, against {self.guessing:.2f}."


def describe(corpus: Corpus) -> dict[str, Any]:
    """What `inspect --json` prints."""
    summary, found = corpus.summary(), find_shortcuts(corpus)
    summary["shortcuts"] = [
        {"name": s.name, "metric": s.metric, "score": s.score, "guessing": s.guessing} for s in found
    ]
    summary["warnings"] += [f"{shortcut.sentence} A model may learn that instead." for shortcut in found]
    return summary


def find_shortcuts(corpus: Corpus) -> list[Shortcut]:
    """The strongest first. A clip is predicted from the other speakers' clips that have its value."""
    candidates = list(_candidates(corpus))
    found = (shortcut for each in with_tasks(corpus.task) for shortcut in _shortcuts_to(*each, corpus, candidates))
    return sorted(found, key=lambda shortcut: -shortcut.score)


def _shortcuts_to(
    part: Part, task: Classes | Scale, corpus: Corpus, candidates: Sequence[tuple[str, list[str]]]
) -> list[Shortcut]:
    known = np.flatnonzero(labelled(part.targets(corpus.targets)))
    targets, groups, metric = part.targets(corpus.targets)[known], corpus.groups[known], task.default_metric
    if len(np.unique(targets)) < 2:
        return []
    strata = np.unique(targets, return_inverse=True)[1] if task.classes else _ranks(targets)
    guessing, found = 1 / (strata.max() + 1) if task.classes else 0.0, list[Shortcut]()
    for name, cells in candidates:
        names, values = np.unique([cells[at] for at in known], return_inverse=True)
        if not 1 < len(names) <= _MOST_VALUES:
            continue
        score = _held_out_score(task, strata if task.classes else targets, groups, values)
        # No test can vouch for a handful of clips, but recorders have no reason to differ by class.
        is_evident = (name in _CHANNEL and score == 1) or _p_value(groups, strata, values) < _SIGNIFICANT
        is_repeat = any(shortcut.name in _CHANNEL and _same_parts(shortcut.cells, cells) for shortcut in found)
        if score >= guessing + _LEAST_LEAD * (1 - guessing) and is_evident and not (is_repeat and name in _CHANNEL):
            found.append(Shortcut(name, cells, metric, score, guessing, part, task))
    return found


def within_groups(corpus: Corpus, clips: Indices, outputs: Outputs, split: str) -> list[str]:
    """For each strong shortcut, how the winner does on the `clips` where the shortcut cannot help."""
    sentences = []
    for shortcut in find_shortcuts(corpus)[:_MOST_IN_A_VERDICT]:
        task, targets = shortcut.task, shortcut.part.targets(corpus.targets[clips])
        cells, scores = np.array([shortcut.cells[at] for at in clips]), []
        names, counts = np.unique(cells[~np.isnan(targets)], return_counts=True)
        for at in np.argsort(-counts, kind="stable"):
            rows, group = (cells == names[at]) & ~np.isnan(targets), names[at] or "(empty)"
            if np.ptp(targets[rows]):
                chance = f", guessing {1 / len(np.unique(targets[rows])):.2f}" if task.classes else ""
                score = measure(shortcut.metric, task, targets[rows], outputs[rows, shortcut.part.outputs])
                scores.append(f"{score:.2f} for {group} ({counts[at]} clips{chance})")
            else:
                scores.append(f"none for {group} ({counts[at]} clips of one label)")
        sentences.append(
            f"{shortcut.sentence} Within its groups, on {split}, the winner's score is {some(scores, _RANGES)}."
        )
    return sentences


def _candidates(corpus: Corpus) -> Iterator[tuple[str, list[str]]]:
    clips = corpus.clips
    yield _CHANNEL[0], [f"{clip.traits.rate} Hz" for clip in clips]
    yield _CHANNEL[1], [clip.traits.codec for clip in clips]
    yield _CHANNEL[2], [str(clip.traits.channels) for clip in clips]
    yield _CHANNEL[3], [f"{clip.traits.bandwidth_hz} Hz" for clip in clips]
    yield "The duration", _in_ranges([round(clip.seconds, 2) for clip in clips], " s")
    yield "The level", _in_ranges([clip.traits.level_db for clip in clips], " dB")
    for column in corpus.columns:
        cells = [clip.columns.get(column, "") for clip in clips]
        numbers = {cell: to_number(cell) for cell in set(cells) - {""}}
        if len(numbers) > _MOST_NUMBERS_AS_NAMES and None not in numbers.values():
            cells = _in_ranges([numbers.get(cell) for cell in cells])
        yield f"The column '{column}'", [cell[:100] for cell in cells]


def _in_ranges(numbers: Sequence[float | None], unit: str = "") -> list[str]:
    values = np.array(numbers, np.float64)
    known = values[~np.isnan(values)]
    ranks = _ranks(known)
    names = {rank: f"{known[ranks == rank].min():g} to {known[ranks == rank].max():g}{unit}" for rank in set(ranks)}
    cells = iter(ranks)
    return ["" if number is None else names[next(cells)] for number in numbers]


def _ranks(values: Targets) -> Indices:
    """Into equally full ranges. A value on which an edge falls is a range of its own if it is common."""
    edges = np.quantile(values, np.linspace(0, 1, _RANGES + 1)[1:-1])
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_common = counts[kinds] > len(values) / _RANGES / 2
    below, upto = np.searchsorted(edges, values, "left"), np.searchsorted(edges, values, "right")
    return np.unique(below + np.where(is_common, upto, below), return_inverse=True)[1].astype(np.int64)


def _held_out_score(task: Classes | Scale, targets: Any, groups: Indices, values: Indices) -> float:
    cell_keys, cells = np.unique(groups * (values.max() + 1) + values, return_inverse=True)
    of_cell = cell_keys % (values.max() + 1)

    def among_others(amounts: Any) -> Any:
        """[cells]: the sum over the clips that have the cell's value, outside its group."""
        return np.bincount(values, amounts)[of_cell] - np.bincount(cells, amounts)

    if isinstance(task, Scale):
        others = among_others(np.ones(len(targets)))
        means = np.where(others > 0, among_others(targets) / np.maximum(others, 1), targets.mean())
        return measure("spearman", task, targets, means[cells, None])
    best, picks = np.full(len(of_cell), 1e-12), np.full(len(of_cell), -1)
    for label, count in enumerate(np.bincount(targets)):
        shares = among_others(targets == label) / count
        picks[shares > best], best = label, np.maximum(best, shares)
    hits = np.where(picks[cells] < 0, 1 / (targets.max() + 1), picks[cells] == targets)
    return float(np.mean(np.bincount(targets, hits) / np.bincount(targets)))


def _p_value(groups: Indices, strata: Indices, values: Indices) -> float:
    """Pearson's test of independence. A speaker counts once for each pair of label and value."""
    shape = [int(each.max()) + 1 for each in (groups, strata, values)]
    table = np.bincount(np.unique(np.ravel_multi_index((groups, strata, values), shape)) % (shape[1] * shape[2]))
    table = np.pad(table, (0, shape[1] * shape[2] - len(table))).reshape(shape[1:])
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(chdtrc((shape[1] - 1) * (shape[2] - 1), (np.square(table - expected) / expected).sum()))


def _same_parts(first: Sequence[str], second: Sequence[str]) -> bool:
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))
