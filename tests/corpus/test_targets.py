"""Several labels a clip, several targets, and the units of --score-by, as tables give them."""

import numpy as np
import pandas as pd
import pytest

import raysearch
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_corpus
from raysearch.corpus.write import write_table
from raysearch.errors import RaysearchError
from raysearch.tasks import Classes, Scale, Tags


@pytest.fixture(scope="module")
def frame(synthetic):
    table = pd.read_csv(synthetic)[["path", "label", "speaker"]].rename(columns={"speaker": "Patient ID"})
    voice = table["Patient ID"].str[-2:].astype(int)
    return table.assign(
        path=[str(synthetic.parent / path) for path in table["path"]],
        age=(20 + 3 * voice).where(voice != 3),
        sex=np.where(voice % 2, "f", "m"),
        home=voice // 2,
        town=np.where(voice // 2 % 2, "north", "south"),
        signs=[["cough; wheeze", "wheeze;cough;", "cough", "", "?", "snore"][at % 6] for at in range(len(table))],
    )


@pytest.fixture
def read(frame, tmp_path):
    frame.to_csv(tmp_path / "table.csv", index=False)
    return lambda **options: read_corpus(tmp_path / "table.csv", CorpusOptions(**options))


def test_a_cell_lists_any_number_of_labels_and_a_question_mark_withholds_them(read):
    corpus = read(label_column="signs", label_separator=";", allow_speaker_overlap=True)
    assert corpus.task == Tags(("cough", "snore", "wheeze"), ";")
    np.testing.assert_array_equal(corpus.targets[:5], [[1, 0, 1], [1, 0, 1], [1, 0, 0], [0, 0, 0], [np.nan] * 3])
    assert any("count as having none" in warning for warning in corpus.warnings)


def test_each_label_column_is_read_as_its_own_kind_and_a_gap_loses_no_clip(read, frame):
    corpus = read(label_column=["age", "Sex"])
    assert [type(target.task) for target in corpus.task.targets] == [Scale, Classes]
    np.testing.assert_array_equal(corpus.targets, np.c_[frame["age"], frame["sex"] == "m"])
    assert "sex" not in corpus.columns


def test_a_unit_of_several_speakers_stays_in_one_split(read, frame):
    corpus = read(label_column="town", score_by="home")
    assert len({(clip.unit, clip.split) for clip in corpus.clips}) == len(set(corpus.groups)) == frame["home"].nunique()


@pytest.mark.parametrize("column", ["speaker", "patient id"])
def test_the_speakers_column_scores_by_speaker_under_either_name(read, column):
    assert all(clip.unit == clip.speaker for clip in read(label_column="sex", score_by=column).clips)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score_by": "speaker"}, "one label for each speaker"),
        ({"score_by": "hom"}, "Did you mean 'home'"),
        ({"label_column": ["age", "sax"]}, "no further column 'sax'. Did you mean 'sex'"),
        ({"label_column": ["age", "AGE"]}, "each once"),
        ({"label_column": ["age", "sex"], "positive": "f"}, "--positive is for one label"),
        ({"label_column": ["age", "sex"], "task": "regression"}, "The column 'sex'"),
        ({"label_column": ["age", "signs"]}, "hold several labels"),
    ],
)
def test_what_cannot_be_meant_is_refused(read, options, message):
    with pytest.raises(RaysearchError, match=message):
        read(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"label_column": ["age", "sex"], "score_by": "speaker"},
        {"label_column": "signs", "label_separator": ";", "allow_speaker_overlap": True},
    ],
)
def test_the_table_that_goes_to_a_cluster_reads_back_the_same(read, tmp_path, options):
    corpus = read(**options)
    write_table(corpus, tmp_path / "sent.csv", lambda clip: clip.uri)
    back = read_corpus(tmp_path / "sent.csv")
    assert (back.task, back.fingerprint, back.score_by) == (corpus.task, corpus.fingerprint, corpus.score_by)


def test_a_data_frame_may_hold_lists_and_keep_its_paths_in_the_index(frame):
    listed = frame.assign(label=[[sex, "any"][: 1 + at % 2] for at, sex in enumerate(frame["sex"])]).set_index("path")
    found = raysearch.inspect(listed)
    assert (found["task"], set(found["classes"]), found["clips"]) == ("multilabel", {"f", "m", "any"}, len(frame))
