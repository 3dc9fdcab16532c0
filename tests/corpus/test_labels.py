from itertools import cycle

import numpy as np
import pytest

from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_corpus
from raysearch.errors import RaysearchError
from raysearch.tasks import Classes, Scale


@pytest.fixture
def labelled(rows, table):
    def read(labels, **options):
        relabelled = [row | {"label": label} for row, label in zip(rows, cycle(labels))]
        return read_corpus(table(relabelled), CorpusOptions(**options))

    return read


@pytest.mark.parametrize(
    "labels",
    [
        ["NA", "None", "null", "01", "1"],
        ["<b>fear</b>", "=1+1", "a/b", "wütend (sehr)", "悲しい"],
        ["怒", "x"],
        ["0", "1", "2"],
        ["01", "02", "05"],
        ["1", "2"],
    ],
)
def test_class_names_stay_as_written(labelled, labels):
    corpus = labelled(labels)
    assert [corpus.task.classes[int(target)] for target in corpus.targets[: len(labels)]] == labels


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (["7,5", "4,25", "6"], [7.5, 4.25, 6]),
        (["1,125", "−0,5", "1e1"], [1.125, -0.5, 10]),
        (["1.125", "2.250", "1,234.5"], [1.125, 2.25, 1234.5]),
        (["1", "2", "3"], [1, 2, 3]),
    ],
)
def test_a_scale_is_read_in_any_locale(labelled, labels, values):
    corpus = labelled(labels)
    assert corpus.task == Scale()
    assert corpus.targets[:3].tolist() == values


def test_whole_numbers_say_how_they_were_taken_and_the_option_changes_it(labelled):
    assert "--task classification" in labelled(["1", "2", "10"]).warnings[0]
    assert "--task regression" in labelled(["0", "1", "2"]).warnings[0]
    assert labelled(["1", "2", "10"], task="classification").task.classes == ("1", "2", "10")
    assert labelled(["0", "1", "2"], task="regression").task.is_regression


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["1,234", "7", "9"], {}, r"row 2 .* could be 1234 or 1\.234"),
        (["1.5", "2.5", "3.5", "4.5", "5.5", "5-6"], {}, "'5-6' of row 7"),
        (["a"], {}, "nothing to learn"),
        (["?"], {}, "No clip has a label"),
        (["calm", "sad"], {"positive": "sadd"}, "Did you mean 'sad'"),
        (["a", "b", "c"], {"positive": "a"}, "--one-vs-rest"),
        (["a", "b", "c"], {"one_vs_rest": "z"}, "no class 'z'"),
    ],
)
def test_labels_that_cannot_be_used_are_explained(labelled, labels, options, message):
    with pytest.raises(RaysearchError, match=message):
        labelled(labels, **options)


def test_a_gap_in_a_scale_is_skipped_by_name(labelled):
    corpus = labelled(["1.5", "2.5", "3.5", "4.5", "5.5", "NA"])
    assert corpus.task.is_regression
    assert [item.reason for item in corpus.skipped] == [f"row {row}: has no label" for row in (13, 19, 25, 31)]


def test_the_positive_class_is_the_smaller_unless_named(labelled):
    assert labelled(["ill", "well", "well"]).task.positive == "ill"
    assert labelled(["ill", "well", "well"], positive="well").task.positive == "well"
    assert labelled(["a", "a", "b"], one_vs_rest="a").task == Classes(("a", "not a"), "a")


def test_classes_that_differ_only_in_case_are_pointed_out(labelled):
    assert "'Sad' and 'sad'" in labelled(["sad", "Sad", "calm"]).warnings[0]


@pytest.mark.parametrize("label", ["?", "", "unheard of"])
def test_test_labels_change_neither_the_task_nor_the_splits(rows, table, label):
    rows = [row | {"split": row["split"].replace("dev", "train")} for row in rows]
    before = read_corpus(table(rows))
    after = read_corpus(table([row | {"label": label} if row["split"] == "test" else row for row in rows]))
    assert after.task == before.task
    assert [clip.split for clip in after.clips] == [clip.split for clip in before.clips]
    assert np.flatnonzero(np.isnan(after.targets)).tolist() == after.indices("test").tolist()
    assert "predictions but no score" in " ".join(after.warnings)


def test_a_class_only_in_train_is_named(rows, table):
    rows[-1]["label"] = "surprise"
    assert any("no clip in dev" in text and "'surprise'" in text for text in read_corpus(table(rows)).warnings)
