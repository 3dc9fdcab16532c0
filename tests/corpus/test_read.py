import shutil
from unittest import mock

import numpy as np
import pytest
import soundfile

from raysearch.corpus import probe
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import list_audio, read_corpus, read_unlabelled
from raysearch.corpus.synthetic import write_synthetic_corpus
from raysearch.corpus.write import write_table
from raysearch.errors import RaysearchError


def splits_by(corpus, key):
    found = {}
    for clip in corpus.clips:
        found.setdefault(getattr(clip, key), set()).add(clip.split)
    return found


@pytest.mark.parametrize("kept", [(), ("train",), ("train", "test"), ("train", "dev")])
def test_missing_splits_are_made_with_speakers_apart(rows, table, kept):
    rows = [row | {"split": row["split"] if row["split"] in kept else "train" * bool(kept)} for row in rows]
    corpus = read_corpus(table(rows))
    assert corpus.summary()["splits"] == {"train": 18, "dev": 6, "test": 6}
    assert all(len(splits) == 1 for splits in splits_by(corpus, "speaker").values())
    assert all(c.split == r["split"] for c, r in zip(corpus.clips, rows, strict=True) if r["split"] in ("dev", "test"))


def test_made_splits_follow_the_seed(rows, table):
    first, again, other = (read_corpus(table(rows, without=["split"]), seed=seed).fingerprint for seed in (0, 0, 1))
    assert first == again != other


def test_folds_give_the_splits_when_there_are_none(rows, table):
    corpus = read_corpus(
        table([row | {"fold": f"fold{at // 6 + 8}"} for at, row in enumerate(rows)], without=["split"])
    )
    assert [clip.split for clip in corpus.clips] == [row["split"] for row in rows]


@pytest.mark.parametrize("without", [["split"], ["split", "speaker"]])
def test_identical_audio_stays_in_one_made_split(rows, table, record, without):
    for at in range(5):  # Other formats, so that only the samples are the same.
        rows[3 * at]["path"] = record(f"copy{at}.flac", sound=rows[15 + 3 * at]["path"])
    for seed in range(5):
        splits = splits_by(read_corpus(table(rows, without=without), seed=seed), "sound")
        assert [len(each) for each in splits.values()] == [1] * 25


def test_audio_that_repeats_across_given_splits_and_labels_is_named(rows, table, record):
    record(rows[0]["path"], sound=rows[-1]["path"])
    labels, splits = read_corpus(table(rows)).warnings
    assert "audio/s0_calm.wav (calm) = audio/s9_sad.wav (sad)" in labels
    assert "audio/s0_calm.wav (test) = audio/s9_sad.wav (train)" in splits


def test_a_speaker_in_two_splits_is_refused_unless_allowed(rows, table):
    rows[0]["split"] = "train"
    path = table(rows)
    with pytest.raises(RaysearchError, match=r"s0 \(train and test\).*--allow-speaker-overlap"):
        read_corpus(path)
    assert "s0" in read_corpus(path, strict=False).warnings[0]
    assert "s0" in read_corpus(path, CorpusOptions(allow_speaker_overlap=True)).warnings[0]


def test_two_speakers_are_split_by_clip_only_if_allowed(rows, table):
    path = table([row | {"speaker": at % 2} for at, row in enumerate(rows)], without=["split"])
    with pytest.raises(RaysearchError, match="Too few speakers"):
        read_corpus(path)
    assert len(read_corpus(path, CorpusOptions(allow_speaker_overlap=True)).indices("dev")) == 6


def test_an_unknown_split_is_named_with_its_row(rows, table):
    rows[3]["split"] = "tset"
    with pytest.raises(RaysearchError, match="'tset' of row 5"):
        read_corpus(table(rows))


def test_a_silent_clip_is_kept_with_a_warning(tmp_path, rows, table):
    soundfile.write(tmp_path / rows[0]["path"], np.zeros(100), 16_000)
    corpus = read_corpus(table(rows))
    assert (len(corpus.clips), corpus.warnings) == (30, ["Silent clips, which were kept: audio/s0_calm.wav."])


def test_the_cache_spares_decoding_until_a_file_changes(tmp_path, rows, table, record):
    def read():
        with mock.patch.object(probe, "examine", wraps=probe.examine) as decoding:
            return read_corpus(table(rows), cache=tmp_path / "cache").clips, len(decoding.call_args_list)

    first, count = read()
    assert (count, read()) == (30, (first, 0))
    record(rows[0]["path"], sound="new take")
    edited, count = read()
    assert count == 1
    assert [a.digest == b.digest for a, b in zip(first, edited, strict=True)] == [False] + [True] * 29


def test_a_copy_has_the_same_fingerprint_and_ids(tmp_path, tmp_path_factory, rows, table):
    original = read_corpus(table([*rows, rows[0]]))
    copy = read_corpus(shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "data") / "table.csv")
    assert copy.fingerprint == original.fingerprint
    assert [clip.id for clip in copy.clips] == [clip.id for clip in original.clips]
    assert len({clip.id for clip in copy.clips}) == 31


@pytest.mark.parametrize("choice", [{"task": "regression"}, {"task": "classification"}, {"one_vs_rest": "2"}])
def test_a_written_table_reads_back_as_the_same_corpus(tmp_path, rows, table, choice):
    rows = [row | {"code": at % 3, "start": 0.005, "end": ""} for at, row in enumerate(rows)]
    options = CorpusOptions(label_column="code", split_column="none", **choice)
    corpus = read_corpus(table([*rows, rows[0] | {"path": "gone.wav"}]), options, seed=3)
    write_table(corpus, tmp_path / "shipped/corpus.csv", lambda clip: f"{clip.digest}.bin")
    for clip in corpus.clips:
        shutil.move(clip.uri, tmp_path / f"shipped/{clip.digest}.bin")
    for given in (None, options):
        back = read_corpus(tmp_path / "shipped/corpus.csv", given)
        assert (back.fingerprint, back.task, back.skipped) == (corpus.fingerprint, corpus.task, corpus.skipped)
        assert [(c.id, c.path, c.columns) for c in back.clips] == [(c.id, c.path, c.columns) for c in corpus.clips]


def test_a_corpus_for_scoring_may_have_one_class_and_gets_no_splits(rows, table):
    corpus = read_corpus(table(rows[::3], without=["split"]), for_training=False)
    assert (corpus.task.classes, len(corpus.indices("test"))) == (("calm",), 10)


def test_files_folders_and_tables_are_listed_without_labels(tmp_path, rows, table, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips = list_audio(["absent.wav", "audio", table(rows[:1], without=["label"])])
    assert [clip.path for clip in clips] == ["absent.wav", *(row["path"] for row in rows), rows[0]["path"]]
    assert clips[-1].uri == str(tmp_path / rows[0]["path"])


def test_unlabelled_audio_is_probed_and_its_skipped_files_are_logged(tmp_path, rows, table, caplog):
    (tmp_path / rows[0]["path"]).write_bytes(b"")
    clips = read_unlabelled(table(rows))
    assert len({clip.digest for clip in clips}) == 29
    assert {(clip.label, clip.seconds) for clip in clips} == {(None, 0.02)}
    assert rows[0]["path"] in caplog.text


def test_a_table_and_a_folder_are_read_from_s3(tmp_path, rows, table, monkeypatch):
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    from pyarrow import fs

    for name, value in {"EC2_METADATA_DISABLED": "true", "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    local = read_corpus(table(rows[-3:], name="manifest.csv"), for_training=False)
    server.start()
    try:
        query = f"?region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"
        store, _ = fs.FileSystem.from_uri(f"s3://corpora{query}&allow_bucket_creation=true")
        store.create_dir("corpora")
        for name in ["manifest.csv", *(row["path"] for row in rows[-3:])]:
            with store.open_output_stream(f"corpora/my data/{name}") as file:
                file.write((tmp_path / name).read_bytes())
        for key in ("my data/manifest.csv", "my data/"):
            assert read_corpus(f"s3://corpora/{key}{query}", for_training=False).fingerprint == local.fingerprint
        with pytest.raises(RaysearchError, match="file not found"):
            read_corpus(f"s3://corpora/absent.csv{query}")
    finally:
        server.stop()


def test_the_synthetic_corpus_is_seeded_and_reads_without_a_warning(tmp_path):
    first, again = (read_corpus(write_synthetic_corpus(tmp_path / name)) for name in "ab")
    assert first.fingerprint == again.fingerprint
    assert (len(first.clips), first.summary()["speakers"], len(first.task.classes), first.warnings) == (120, 12, 3, [])
