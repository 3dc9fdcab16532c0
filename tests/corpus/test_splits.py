from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from raysearch.corpus.corpus import Clip, Corpus
from raysearch.corpus.splits import deal, final_partition, given_partition, inner_folds, outer_partitions
from raysearch.errors import RaysearchError
from raysearch.tasks import Classes, Scale


def make_corpus(speakers=20, folds=False):
    clips = [
        Clip(
            id=f"{speaker}{label}",
            path="",
            uri="",
            label=label,
            speaker=str(speaker),
            split={0: "test", 1: "dev"}.get(speaker % 5, "train"),
            fold=speaker % 5 + 1 if folds else None,
        )
        for speaker in range(speakers)
        for label in "abc"
    ]
    return Corpus(clips, Classes(("a", "b", "c")))


def as_lists(partition):
    return [part.tolist() for part in (partition.train, partition.dev, partition.test)]


def assert_sound(corpus, partition):
    """Every clip is used once, and no speaker is on two sides."""
    parts = as_lists(partition)
    assert sorted(np.concatenate(parts)) == list(range(len(corpus.clips)))
    assert sum(len(set(corpus.groups[part])) for part in parts) == len(set(corpus.groups))


@pytest.mark.parametrize("k", [2, 3, 5, "loso"])
def test_outer_folds_test_every_clip_once(k):
    corpus = make_corpus()
    partitions = outer_partitions(corpus, k, 0)
    assert len(partitions) == (20 if k == "loso" else k)
    assert sorted(np.concatenate([partition.test for partition in partitions])) == list(range(60))
    for partition in partitions:
        assert_sound(corpus, partition)
        assert k != "loso" or len(partition.dev) == 12


def test_the_fold_column_rotates_test_and_dev():
    corpus = make_corpus(folds=True)
    partitions = outer_partitions(corpus, 5, 0)
    assert as_lists(partitions[0]) == as_lists(given_partition(corpus))
    assert partitions[4].dev.tolist() == partitions[0].test.tolist()
    with pytest.raises(RaysearchError, match="holds 5 folds"):
        outer_partitions(corpus, 3, 0)


def test_folds_that_cannot_be_made_are_refused():
    with pytest.raises(RaysearchError, match="Too few speakers"):
        outer_partitions(make_corpus(4), 5, 0)
    corpus = make_corpus()
    with pytest.raises(RaysearchError, match="needs every clip's speaker"):
        outer_partitions(Corpus([replace(clip, speaker=None) for clip in corpus.clips], corpus.task), "loso", 0)


def test_the_final_partition_learns_from_every_clip():
    corpus = make_corpus()
    partition = final_partition(corpus, 0)
    assert_sound(corpus, partition)
    assert list(map(len, as_lists(partition))) == [48, 12, 0]


@pytest.mark.parametrize(("speakers", "folds"), [(20, 4), (4, 3), (3, 1)])
def test_inner_folds_start_with_the_partition_and_hold_out_each_clip_once(speakers, folds):
    corpus = make_corpus(speakers)
    given = given_partition(corpus)
    inner = inner_folds(corpus, given, 4, 0)
    assert (len(inner), inner[0].tolist()) == (folds, given.dev.tolist())
    assert sorted(clip for fold in inner[1:] for clip in fold) == (given.train.tolist() if folds > 1 else [])
    assert sum(len(set(corpus.groups[fold])) for fold in inner) == len(set(corpus.groups[np.concatenate(inner)]))


def test_blind_clips_change_no_inner_fold_and_join_no_outer_one():
    corpus = make_corpus()
    blind = Corpus([replace(c, label=None) if c.split == "test" else c for c in corpus.clips], corpus.task)
    seen, unseen = ([fold.tolist() for fold in inner_folds(c, given_partition(c), 4, 0)] for c in (corpus, blind))
    assert seen == unseen
    for partition in [*outer_partitions(blind, 4, 0), final_partition(blind, 0)]:
        assert not np.isnan(blind.targets[sum(as_lists(partition), [])]).any()  # noqa: RUF017


@pytest.mark.parametrize("seed", range(5))
def test_dealing_balances_classes_about_as_well_as_scikit_learn(seed):
    random = np.random.default_rng(seed)
    groups, labels = random.geometric(0.03, 600), random.choice(4, 600, p=[0.6, 0.25, 0.1, 0.05])
    ours = deal(groups, labels, [1] * 5, seed)
    theirs = np.zeros(600, int)
    for fold, (_, held) in enumerate(StratifiedGroupKFold(5).split(labels, labels, groups)):
        theirs[held] = fold

    def imbalance(folds):
        return np.std([np.bincount(labels[folds == fold], minlength=4) / np.bincount(labels) for fold in range(5)])

    assert imbalance(ours) < imbalance(theirs) + 0.01
    assert all(len(set(ours[groups == group])) == 1 for group in groups)


@pytest.mark.parametrize("seed", range(5))
def test_a_lone_clip_of_a_class_goes_to_train_and_no_part_is_empty(seed):
    assert deal(np.arange(21), np.array([0.0] * 20 + [1]), [0.6, 0.2, 0.2], seed)[-1] == 0
    assert sorted(deal(np.arange(3), np.arange(3), [0.6, 0.2, 0.2], seed)) == [0, 1, 2]


def test_each_part_of_a_scale_covers_its_range():
    values = np.arange(100.0)
    parts = deal(np.arange(100), Scale().strata(values), [0.8, 0.2], 0)
    assert np.bincount(values[parts == 1].astype(int) // 20).tolist() == [4] * 5
