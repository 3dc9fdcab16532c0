"""Ways to divide a corpus into train, dev and test that keep speakers and identical audio apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from raysearch.corpus.corpus import Corpus, Indices
from raysearch.errors import RaysearchError
from raysearch.tasks import labelled

HELD_OUT_SHARE = 0.2
MAX_OUTER_FOLDS = 1_000


@dataclass(frozen=True, eq=False)
class Partition:
    train: Indices
    dev: Indices
    test: Indices


def given_partition(corpus: Corpus) -> Partition:
    """The corpus's own splits. Only test can hold clips without a target."""
    return Partition(corpus.indices("train"), corpus.indices("dev"), corpus.indices("test"))


def final_partition(corpus: Corpus, seed: int) -> Partition:
    """Every labelled clip in train or dev, for the search that follows a cross-validation."""
    return _with_dev(corpus, _labelled(corpus), np.zeros(0, np.int64), seed)


def outer_partitions(corpus: Corpus, k: int | Literal["loso"], seed: int) -> list[Partition]:
    """Cross-validation over the labelled clips: fold i is test, fold i + 1 is dev and the rest train.

    With two folds, or one a speaker ("loso"), dev is a fifth of what test leaves.
    """
    clips = _labelled(corpus)
    folds = _speaker_folds(corpus, clips) if k == "loso" else _k_folds(corpus, clips, k, seed)
    count = len(folds)
    partitions = []
    for at, test in enumerate(folds):
        if k == "loso" or count == 2:
            partitions.append(_with_dev(corpus, _union(folds[:at] + folds[at + 1 :]), test, seed + at))
        else:
            train = _union([folds[(at + step) % count] for step in range(2, count)])
            partitions.append(Partition(train, folds[(at + 1) % count], test))
    return partitions


def inner_folds(corpus: Corpus, partition: Partition, k: int, seed: int) -> list[Indices]:
    """Up to `k` sets of clips to hold out in turn: dev, then parts of train if that has more than one speaker."""
    count = min(k - 1, len(np.unique(corpus.groups[partition.train])))
    return [partition.dev, *(_divide(corpus, partition.train, [1.0] * count, seed) if count > 1 else ())]


def deal(groups: NDArray[np.int64], strata: NDArray[np.int64], shares: Sequence[float], seed: int) -> NDArray[np.int64]:
    """[clips]: a part for each clip, so that groups stay whole and each part has its share of every class.

    No part is empty if there are as many groups as parts. Unlike scikit-learn's StratifiedGroupKFold, it takes
    unequal shares, and gives a class with a single group to the largest part, which is train.
    """
    _, strata, totals = np.unique(strata, return_inverse=True, return_counts=True)
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    cells, counts = np.unique(group_of * len(totals) + strata, return_counts=True)
    cell_group, cell_stratum = np.divmod(cells, len(totals))
    cell_share = counts / totals[cell_stratum]
    bounds = np.searchsorted(cell_group, np.arange(len(sizes) + 1))

    # Groups that hold much of a class go first, while there is room to make up for them.
    weights = np.bincount(cell_group, cell_share) * np.random.default_rng(seed).uniform(0.5, 1.5, len(sizes))
    wanted = np.asarray(shares)
    filled = np.zeros((len(wanted), len(totals)))
    part_sizes = np.zeros(len(wanted))
    part_of = np.zeros(len(sizes), np.int64)
    for group in np.argsort(-weights, kind="stable"):
        cell = slice(bounds[group], bounds[group + 1])
        held, share = cell_stratum[cell], cell_share[cell]
        # The growth of each part's squared share of the classes. Just under a half favours a part that lacks them.
        cost = (filled[:, held] + 0.45 * share) @ share / wanted
        part = np.lexsort((part_sizes / wanted, cost))[0]
        filled[part, held] += share
        part_sizes[part] += sizes[group]
        part_of[group] = part

    for empty in np.flatnonzero(part_sizes == 0):
        donors = np.flatnonzero(part_of == np.bincount(part_of).argmax())
        if len(donors) > 1:
            part_of[donors[weights[donors].argmin()]] = empty
    return part_of[group_of]


def _divide(corpus: Corpus, clips: Indices, shares: Sequence[float], seed: int) -> list[Indices]:
    groups = corpus.groups[clips]
    if (available := len(np.unique(groups))) < len(shares):
        unit = "speakers" if any(clip.speaker for clip in corpus.clips) else "distinct clips"
        raise RaysearchError(f"Too few {unit} for this --cv: {available} cannot be divided into {len(shares)} parts.")
    parts = deal(groups, corpus.task.strata(corpus.targets[clips]), shares, seed)
    return [clips[parts == part] for part in range(len(shares))]


def _with_dev(corpus: Corpus, clips: Indices, test: Indices, seed: int) -> Partition:
    train, dev = _divide(corpus, clips, [1 - HELD_OUT_SHARE, HELD_OUT_SHARE], seed)
    return Partition(train, dev, test)


def _k_folds(corpus: Corpus, clips: Indices, k: int, seed: int) -> list[Indices]:
    if not 2 <= k <= MAX_OUTER_FOLDS:
        raise RaysearchError(f"--cv takes 2 to {MAX_OUTER_FOLDS:,} folds, or 'loso'; got {k}.")
    given: dict[int, list[int]] = {}
    for at in clips:
        if (fold := corpus.clips[at].fold) is not None:
            given.setdefault(fold, []).append(at)
    if not given:
        return _divide(corpus, clips, [1.0] * k, seed)
    if len(given) != k:
        raise RaysearchError(
            f"--cv {k} does not match the fold column, which holds {len(given)} folds. "
            f"Use --cv {len(given)}, or ignore the column with --fold-column none."
        )
    return [np.array(given[fold], np.int64) for fold in sorted(given)]


def _speaker_folds(corpus: Corpus, clips: Indices) -> list[Indices]:
    if unknown := sum(corpus.clips[at].speaker is None for at in clips):
        raise RaysearchError(
            f"--cv loso needs every clip's speaker, and {unknown} have none. Use --speaker-column or --speaker-pattern."
        )
    groups = corpus.groups[clips]
    speakers = np.unique(groups)
    if not 3 <= len(speakers) <= MAX_OUTER_FOLDS:
        raise RaysearchError(f"--cv loso needs 3 to {MAX_OUTER_FOLDS:,} speakers; this corpus has {len(speakers):,}.")
    return [clips[groups == speaker] for speaker in speakers]


def _labelled(corpus: Corpus) -> Indices:
    return np.flatnonzero(labelled(corpus.targets)).astype(np.int64)


def _union(parts: Sequence[Indices]) -> Indices:
    return np.sort(np.concatenate(parts))
