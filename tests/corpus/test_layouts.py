"""Corpora as they are downloaded or exported: each is read rightly, or stops and says why."""

import io
import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from raysearch.audio.decode import load
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import list_audio, read_corpus
from raysearch.errors import RaysearchError
from raysearch.evaluation.shortcuts import describe

CLIPS = [(f"s{speaker}{label}", f"s{speaker}", label) for speaker in range(5) for label in ("calm", "sad")]
SPLIT_OF = {"s0": "test", "s1": "dev"}
GIVEN = {name: SPLIT_OF.get(speaker, "train") for name, speaker, _ in CLIPS}


@pytest.fixture
def read(tmp_path):
    def run(files=None, data=".", **options):
        for name, lines in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("\n".join(lines) + "\n")
        return read_corpus(tmp_path / data, CorpusOptions(**options), strict=False)

    return run


def splits(corpus):
    return {clip.uri.rsplit("/")[-1].removesuffix(".wav"): clip.split for clip in corpus.clips}


def of_split(split):
    return [clip for clip in CLIPS if GIVEN[clip[0]] == split]


@pytest.mark.parametrize(
    ("table", "audio", "listed"),
    [
        ("{split}.csv", "wav/{name}.wav", "wav/{name}.wav"),
        ("labels/{split}_emotions.csv", "audio/{speaker}/{name}.wav", "{name}"),
        ("{split}/metadata.csv", "{split}/{name}.wav", "{name}.wav"),
        ("data/{split}/labels.csv", "clips/{name}.wav", "/home/them/corpus/clips/{name}.wav"),
    ],
)
def test_a_table_for_each_split_is_found_with_its_audio(read, record, table, audio, listed):
    files = {"README.txt": ["A corpus."], "speakers.csv": ["speaker,age", "s0,30"]}
    for name, speaker, label in CLIPS:
        where = {"name": name, "speaker": speaker, "split": GIVEN[name]}
        record(audio.format(**where))
        files.setdefault(table.format(**where), ["file,speaker,emotion"]).append(
            f"{listed.format(**where)},{speaker},{label}"
        )
    corpus = read(files)
    assert (splits(corpus), corpus.task.classes, corpus.skipped) == (GIVEN, ("calm", "sad"), [])


def test_a_test_table_without_labels_is_blind_and_a_broken_one_stops(read, record):
    train = ["path,label", *(f"{record(name + '.wav')},{label}" for name, _, label in CLIPS[2:])]
    corpus = read({"train.csv": train, "test.csv": ["path", record("a.wav"), record("b.wav")]})
    assert [clip.label for clip in corpus.clips if clip.split == "test"] == [None, None]
    with pytest.raises(RaysearchError, match=r"test\.csv, row 2"):
        read({"test.csv": ["path", "a.wav,x,y"]})


def test_two_tables_that_disagree_are_both_offered(read, record):
    files = {
        f: ["path,label", *(f"{record(c[0] + '.wav')},{c[at]}" for c in CLIPS)]
        for f, at in (("a.csv", 1), ("b.csv", 2))
    }
    with pytest.raises(RaysearchError, match=r"a\.csv, b\.csv"):
        read(files)


def test_a_table_and_folders_that_disagree_are_both_offered(read, record):
    rows = [f"{record(f'{label}/{name}.wav')},{speaker < 's2'}" for name, speaker, label in CLIPS]
    with pytest.raises(RaysearchError, match=r"--layout tables.*--layout folders"):
        read({"notes.csv": ["path,label", *rows]})
    assert [read(layout=layout).task.classes for layout in ("tables", "folders")] == [
        ("False", "True"),
        ("calm", "sad"),
    ]


def test_files_of_one_name_are_told_apart_by_the_row_or_not_at_all(read, record):
    for folder in ("x/calm", "x/sad"):
        record(f"{folder}/1.wav")
    corpus = read({"t.csv": ["path,label", "1.wav,calm", "1.wav,sad"]}, "t.csv")
    assert [clip.uri.split("/")[-2] for clip in corpus.clips] == ["calm", "sad"]
    with pytest.raises(RaysearchError, match=r"could be x/calm/1\.wav or x/sad/1\.wav"):
        read({"t.csv": ["path,label", "1.wav,a"]}, "t.csv")


def test_one_lost_file_is_not_replaced_by_its_namesake_elsewhere(read, record):
    record("old/lost.wav")
    rows = [f"{record(name + '.wav')},{label}" for name, _, label in CLIPS]
    assert [item.path for item in read({"t.csv": ["path,label", *rows, "lost.wav,sad"]}, "t.csv").skipped] == [
        "lost.wav"
    ]


def test_split_lists_divide_class_folders(read, record):
    paths = {name: record(f"{label}/{name}.wav") for name, _, label in CLIPS}
    lists = {
        "testing_list.txt": [paths[c[0]] for c in of_split("test")],
        "lists/val.lst": [c[0] for c in of_split("dev")],
    }
    assert splits(read(lists)) == GIVEN
    with pytest.raises(RaysearchError, match="in both"):
        read({"train.txt": list(paths.values())})


@pytest.mark.parametrize("shape", ["{speaker}/{label}/{name}.wav", "{label}/{speaker}/{name}.wav"])
def test_numbered_folders_above_or_below_the_classes_are_speakers(read, record, shape):
    for name, speaker, label in CLIPS:
        record(shape.format(name=name, speaker=speaker, label=label))
    assert sorted((clip.speaker, clip.label) for clip in read().clips) == [clip[1:] for clip in CLIPS]


def test_two_levels_of_words_are_both_offered(read, record):
    for speaker in ("ann", "bo", "cy"):
        for label in ("calm", "sad"):
            record(f"{speaker}/{label}/1.wav")
    with pytest.raises(RaysearchError, match="class/speaker or --layout speaker/class"):
        read()
    assert read(layout="speaker/class").task.classes == ("calm", "sad")


def test_fold_folders_are_folds_and_not_classes(read, record):
    for name, speaker, label in CLIPS:
        record(f"fold{speaker[1]}/{label}/{name}.wav")
    assert (read().task.classes, read().summary()["folds"]) == (("calm", "sad"), 5)


def test_kaldi_folders_give_segments_speakers_labels_and_splits(read, record):
    files = {}
    for split in ("train", "dev", "test"):
        clips = of_split(split)
        speakers = sorted({speaker for _, speaker, _ in clips})
        files[f"data/{split}/wav.scp"] = [f"{s} {record(f'wav/{s}.wav', seconds=1)}" for s in speakers]
        files[f"data/{split}/segments"] = [
            f"{n} {s} {'0 0.25' if label == 'calm' else '0.5 -1'}" for n, s, label in clips
        ]
        files[f"data/{split}/utt2spk"] = [f"{name} {speaker}" for name, speaker, _ in clips]
        files[f"data/{split}/utt2emo"] = [f"{name} {label}" for name, _, label in clips]
        files[f"data/{split}/text"] = [f"{name} some words" for name, _, _ in clips]
    found = sorted((clip.speaker, clip.label, clip.split, clip.seconds) for clip in read(files).clips)
    assert found == [(s, label, GIVEN[name], 0.25 if label == "calm" else 0.5) for name, s, label in CLIPS]
    assert len(read(data="data/train")) == 6
    with pytest.raises(RaysearchError, match="none is run"):
        read({"data/train/wav.scp": ["s2 sox wav/s2.wav -t wav - |"]})


def test_parquet_with_embedded_audio_keeps_its_samples_splits_and_class_names(read, record, tmp_path):
    names = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["calm", "sad"]}}}})}
    (tmp_path / "hub/data").mkdir(parents=True)
    for split, file in (("train", "train"), ("dev", "validation"), ("test", "test")):
        rows = [
            {
                "audio": {"bytes": (tmp_path / record(f"{name}.wav")).read_bytes(), "path": f"{name}.wav"},
                "label": int(label == "sad"),
            }
            for name, _, label in of_split(split)
        ]
        for at, shard in enumerate((rows[:1], rows[1:])):
            table = pa.Table.from_pylist(shard).replace_schema_metadata(names)
            pq.write_table(table, tmp_path / f"hub/data/{file}-0000{at}-of-00002.parquet")
    corpus = read(data="hub")
    assert sorted((c.path, c.label, c.split) for c in corpus.clips) == [
        (f"{n}.wav", label, GIVEN[n]) for n, _, label in CLIPS
    ]
    for clip in list_audio([tmp_path / "hub/data/train-00001-of-00002.parquet"]):
        np.testing.assert_array_equal(load(clip.uri), load(str(tmp_path / clip.path)))


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize(
    "texts", [('"Wait', 'He said "fine".'), ('"Wait', 'fine"'), ("", '"never closed'), ('"Go" he said', '5" tall')]
)
def test_a_stray_quote_swallows_nothing(read, record, delimiter, texts):
    said = {1: texts[0], 4: texts[1]}
    rows = [delimiter.join([record(c[0] + ".wav"), said.get(at, "plain"), c[2]]) for at, c in enumerate(CLIPS)]
    corpus = read({"t.csv": [delimiter.join(["path", "sentence", "label"]), *rows]}, "t.csv")
    assert [clip.label for clip in corpus.clips] == [label for _, _, label in CLIPS]


def test_a_quoted_note_may_still_run_over_several_lines(read, record):
    corpus = read(
        {"t.csv": ["path,label,note", f'{record("a.wav")},calm,"one,', 'two"', f"{record('b.wav')},sad,"]}, "t.csv"
    )
    assert ([clip.columns["note"] for clip in corpus.clips], corpus.skipped) == (["one,\ntwo", ""], [])


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("Begin Time (s),End Time (s)", "0.5,0.75", {}),
        ("segment_start_ms,segment_end_ms", "500,750", {}),
        ("tmin,tmax", "0.5,0.75", {}),
        ("Begin Time (s),End Time (s),File Offset (s)", "60.5,60.75,0.5", {}),
        ("start,end", "0 days 00:00:00.500000,0 days 00:00:00.750000", {}),
        ("von,bis", "0.5,0.75", {"start_column": "von", "end_column": "bis"}),
    ],
)
def test_times_are_found_under_their_usual_names_or_named(read, record, header, cells, options):
    (clip,) = read(
        {"t.csv": [f"path,label,{header}", f"{record('a.wav', seconds=1)},x,{cells}"]}, "t.csv", **options
    ).clips
    assert (clip.start_s, clip.end_s) == (0.5, 0.75)


def test_an_end_without_a_start_is_an_error_unless_the_times_are_ignored(read, record):
    with pytest.raises(RaysearchError, match="no column of starts"):
        read({"t.csv": ["path,label,end", f"{record('a.wav', seconds=1)},x,0.5"]}, "t.csv")
    assert read(data="t.csv", start_column="none").clips[0].seconds == 1


def test_unnamed_times_of_a_repeated_file_stop_a_sweep(record, table):
    rows = [
        {"path": record("a.wav", seconds=1), "von": at / 4, "bis": at / 4 + 0.25, "label": "ab"[at % 2]}
        for at in range(4)
    ]
    with pytest.raises(RaysearchError, match="--start-column 'von' --end-column 'bis'"):
        read_corpus(table(rows))


def test_times_that_refer_to_the_source_of_cut_files_are_not_applied_again(read, record):
    rows = [f"{record(f'{at}.wav', seconds=1)},{at * 0.4},{at * 0.4 + 1},{'ab'[at % 2]}" for at in range(6)]
    assert [clip.seconds for clip in read({"t.csv": ["path,start,end,label", *rows]}, "t.csv").clips] == [1] * 6


def test_a_split_is_known_by_its_values_and_other_likely_columns_are_pointed_out(rows, table):
    renamed = [{"usage" if key == "split" else key: value for key, value in row.items()} for row in rows]
    assert read_corpus(table(renamed)).fingerprint == read_corpus(table(rows)).fingerprint
    hinted = [
        row | {"is_test": row["split"] == "test", "start_frame": at, "emotion": at % 2} for at, row in enumerate(rows)
    ]
    warnings = " ".join(read_corpus(table(hinted, without=["split"])).warnings)
    assert all(f"'{name}'" in warnings for name in ("is_test", "start_frame", "emotion"))


def test_cells_with_several_labels_stop_until_one_is_asked_for(read, record):
    def listing(cells):
        return {"t.csv": ["path,labels", *(f'{record(f"{at}.wav")},"{cell}"' for at, cell in enumerate(cells))]}

    assert len(read(listing(["Baby cry, infant cry", "Dog"]), "t.csv").task.classes) == 2
    with pytest.raises(RaysearchError, match="--label-separator ','"):
        read(listing(["Bark,Dog", "Dog,Bark", "Cough"]), "t.csv")
    chosen = read(data="t.csv", label_separator=",", one_vs_rest="Dog")
    assert [clip.label for clip in chosen.clips] == ["Dog", "Dog", "not Dog"]


def test_label_studios_paths_and_regions_are_read(read, record):
    record("clips/a b.wav", seconds=1)
    regions = json.dumps([{"start": 0.1, "end": 0.2, "labels": ["x"]}, {"start": 0.5, "end": 1, "labels": ["y"]}])
    cell = '"' + regions.replace('"', '""') + '"'
    for path in ("/data/upload/3/0a1b2c3d-a b.wav", "/data/local-files/?d=clips/a%20b.wav"):
        corpus = read({"t.csv": ["audio,label", f"{path},{cell}"]}, "t.csv")
        assert [(clip.label, clip.seconds) for clip in corpus.clips] == [("x", 0.1), ("y", 0.5)]


def test_a_speaker_cell_that_says_nobody_is_no_speaker(rows, table):
    corpus = read_corpus(table([row | {"speaker": "n/a"} if row["label"] == "sad" else row for row in rows]))
    assert corpus.summary()["speakers"] == 10
    assert "The speakers of 10 clips are unknown" in " ".join(corpus.warnings)


def test_a_constant_dev_label_gets_a_message(rows, table):
    rated = [row | {"label": 2.5 if row["split"] == "dev" else at / 4} for at, row in enumerate(rows)]
    assert "Every dev clip has the label '2.5'" in " ".join(read_corpus(table(rated)).warnings)


@pytest.mark.parametrize(("gain", "format_name"), [(-1, "WAV"), (-0.7, "WAV"), (-1, "MP3")])
def test_channels_that_cancel_give_the_voice(gain, format_name):
    from raysearch.audio.decode import decode, from_array

    voice = (0.3 * np.sin(np.arange(16_000) * 0.1)).astype(np.float32)
    stereo, file = np.c_[voice, gain * voice], io.BytesIO()
    soundfile.write(file, stereo, 16_000, format=format_name)
    for waveform in (decode(file.getvalue()), from_array(stereo, 16_000), from_array(stereo.T, 16_000)):
        assert waveform.std() == pytest.approx(voice.std() * (1 - gain) / 2, rel=0.1)


@pytest.mark.parametrize(
    ("folder", "data", "options", "expected"),
    [
        ("selection-table", "selections.txt", {"label_column": "Common Name"}, {"clips": 6, "total": 6}),
        ("stray-quotes", "validated.tsv", {"label_column": "gender"}, {"classes": {"female": 4, "male": 4}}),
        ("stray-quotes", "never-closed.tsv", {"label_column": "gender"}, {"classes": {"female": 4, "male": 4}}),
        ("segments-of-six-recordings", "segments.csv", {}, {"splits": {"train": 10, "dev": 10, "test": 10}}),
        ("sample-rate-shortcut", "clips", {}, {"shortcut": "The sample rate"}),
        ("cut-clips-in-fold-folders", ".", {}, {"total": 24, "folds": 3, "classes": {"dog_bark": 3, "siren": 3}}),
        ("speaker-folders", "ESD", {}, {"speakers": 3, "classes": {"Angry": 3, "Sad": 3}}),
        ("timedeltas", "db.csv", {}, {"clips": 6}),
        ("train-test-pair", ".", {}, {"splits": {"train": 4, "dev": 2, "test": 2}}),
        ("annotation-export", "uploaded.csv", {}, {"classes": {"cry": 3, "quiet": 3}}),
        ("annotation-export", "regions.csv", {}, {"classes": {"cry": 3, "quiet": 3}}),
        ("embedded-audio", "data/train-00000-of-00001.parquet", {}, {"clips": 6}),
    ],
)
def test_the_layouts_of_well_known_corpora(shared, folder, data, options, expected):
    corpus = read_corpus(shared / "inputs/layouts" / folder / data, CorpusOptions(**options), strict=False)
    found = describe(corpus)
    found |= {"total": found["seconds"]["total"], "shortcut": next((s["name"] for s in found["shortcuts"]), None)}
    assert {key: found[key] for key in expected} == expected
    if folder != "selection-table":
        assert set(Counter(uri for uri, _ in {(clip.uri, clip.split) for clip in corpus.clips}).values()) == {1}
