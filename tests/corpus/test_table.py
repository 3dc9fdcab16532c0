import json
import unicodedata

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_corpus
from raysearch.corpus.sources import limits
from raysearch.errors import RaysearchError


@pytest.fixture
def clean(rows, table):
    return read_corpus(table(rows, name="clean.csv")).fingerprint


def test_a_plain_table_is_understood(rows, table):
    summary = json.loads(json.dumps(read_corpus(table(rows)).summary(), allow_nan=False))
    assert (summary["clips"], summary["task"], summary["speakers"]) == (30, "classification", 10)
    assert summary["classes"] == {"calm": 10, "müde": 10, "sad": 10}
    assert summary["splits"] == {"train": 18, "dev": 6, "test": 6}
    assert summary["seconds"]["total"] == 0.6
    assert summary["skipped"] == summary["warnings"] == []


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_delimiter_and_encoding_do_not_matter(rows, table, clean, delimiter, encoding):
    assert read_corpus(table(rows, encoding=encoding, delimiter=delimiter)).fingerprint == clean


def test_a_spreadsheets_titles_padding_and_backslashes_do_not_matter(tmp_path, rows, clean):
    lines = ["sep=;", "Recordings, 2024;;;", ";;;", "File Name; Emotion ;Speaker ID;Partition"]
    lines += [f"{r['path']}; {r['label']} ;{r['speaker']};{r['split'].title()};".replace("/", "\\") for r in rows]
    (tmp_path / "sheet.csv").write_text("\r\n".join([*lines, ";;;"]), encoding="utf-8-sig")
    assert read_corpus(tmp_path / "sheet.csv").fingerprint == clean


def test_invisible_characters_make_no_new_class(rows, table, clean):
    for row, litter in zip(rows[-3:], ["\u200b", "\x00", "\u00a0"], strict=True):
        row["label"] += litter
    assert read_corpus(table(rows)).fingerprint == clean


def test_workbooks_parquet_and_json_lines_read_like_csv(tmp_path, rows, clean):
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    for row in [["Study 3"], [], list(rows[0]), *(list(row.values()) for row in rows)]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    (tmp_path / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert {read_corpus(tmp_path / f"t.{kind}").fingerprint for kind in ("xlsx", "parquet", "jsonl")} == {clean}


def test_options_name_other_columns(rows, table, clean):
    path = table([dict(zip(("a", "Mood", "who", "d"), row.values(), strict=True)) | {"label": "x"} for row in rows])
    options = CorpusOptions(path_column="a", label_column="mood", speaker_column="who", split_column="d")
    corpus = read_corpus(path, options)
    assert (corpus.fingerprint, corpus.clips[0].columns) == (clean, {"label": "x"})
    with pytest.raises(RaysearchError, match=r"--label-column.*Did you mean 'Mood'"):
        read_corpus(path, CorpusOptions(path_column="a", label_column="Moood"))


def test_patterns_take_label_and_speaker_from_file_names(rows, table, clean):
    path = table(rows, without=["label", "speaker"])
    assert read_corpus(path, CorpusOptions(label_pattern=r"_(\w+)\.", speaker_pattern=r"^s\d+")).fingerprint == clean
    with pytest.raises(RaysearchError, match="matches no file name"):
        read_corpus(path, CorpusOptions(label_pattern="zzz"))
    with pytest.raises(RaysearchError, match="--speaker-pattern is not a regular expression"):
        CorpusOptions(speaker_pattern="(")


@pytest.mark.parametrize(
    "spell", [str.upper, lambda path: unicodedata.normalize("NFD", path), lambda path: path.removesuffix(".wav")]
)
def test_paths_match_whatever_their_case_accents_and_suffix(rows, table, clean, spell):
    assert read_corpus(table([row | {"path": spell(row["path"])} for row in rows])).fingerprint == clean


def test_audio_root_takes_in_paths_from_another_machine(tmp_path, rows, table, clean):
    path = table([row | {"path": "C:\\Users\\kim\\" + row["path"]} for row in rows])
    with pytest.raises(RaysearchError, match="another machine"):
        read_corpus(path)
    assert read_corpus(path, CorpusOptions(audio_root=str(tmp_path))).fingerprint == clean


def test_a_missing_file_is_named_with_its_row(rows, table, clean):
    corpus = read_corpus(table([*rows, rows[-1] | {"path": "gone.wav"}]))
    assert corpus.summary()["skipped"] == [{"path": "gone.wav", "reason": "row 32: file not found"}]
    assert corpus.fingerprint == clean


def test_many_missing_files_stop_with_the_likely_cause(tmp_path, rows, table):
    for row in rows[:10]:
        row["path"] = row["path"].removeprefix("audio/")
    with pytest.raises(RaysearchError, match=f"10 of 30 .* --audio-root {tmp_path}/audio"):
        read_corpus(table(rows))


@pytest.mark.parametrize(
    "times",
    [
        {"start": "1.5", "end": "2"},
        {"Start (s)": "1,5", "End (s)": "2,0"},
        {"start": "0:01.5", "end": "00:00:02"},
        {"start_ms": "1500", "end_ms": "2000"},
        {"offset": "1.5", "duration": "0.5"},
    ],
)
def test_start_and_end_mark_a_segment(record, table, times):
    path = table([{"path": record("long.wav", seconds=3), "label": "a"} | times])
    (clip,) = read_corpus(path, for_training=False).clips
    assert (clip.id, clip.start_s, clip.end_s, clip.seconds) == ("long.wav#1.5-2", 1.5, 2, 0.5)


def test_a_segment_past_the_end_is_reported(record, table):
    name = record("long.wav", seconds=3)
    path = table([{"path": name, "label": "a", "start": start, "end": 9} for start in (1, 5)])
    corpus = read_corpus(path, for_training=False)
    assert "no samples after 5 s" in corpus.skipped[0].reason
    assert "cut short: long.wav#1-9" in corpus.warnings[0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "path,label\n", "lists no files"),
        ("t.csv", "a.wav,sad\nb.wav,calm\n", "--path-column"),
        ("t.csv", "path,mood\na.wav,sad\n", "mood.*--label-column"),
        ("t.csv", "path,label\na.wav,7,5\n", "row 2: more cells"),
        ("t.csv", "path,label,start\na.wav,sad,soon\n", "row 2: the start 'soon'"),
        ("t.jsonl", '{"path": "a.wav"}\n[1]\n', "row 2"),
        ("t.xlsx", "path,label", "not a readable XLSX"),
        ("t.parquet", "path,label", "not a readable Parquet"),
        ("t.xls", "", "Save the sheet"),
    ],
)
def test_a_broken_table_gets_a_message_that_names_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(RaysearchError, match=message):
        read_corpus(tmp_path / name)


@pytest.mark.parametrize("limit", ["MAX_TABLE_BYTES", "MAX_CELLS", "MAX_CLIPS"])
def test_a_table_past_a_limit_is_refused(rows, table, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(RaysearchError, match="limit"):
        read_corpus(table(rows * 6))


def test_a_real_spreadsheet_reads_like_its_clean_table(shared):
    clean, *others = (
        read_corpus(shared / f"inputs/tables/{name}.csv") for name in ("clean", "spreadsheet", "missing-file")
    )
    assert clean.summary()["splits"] == {"train": 30, "dev": 10, "test": 10}
    assert {corpus.fingerprint for corpus in others} == {clean.fingerprint}
