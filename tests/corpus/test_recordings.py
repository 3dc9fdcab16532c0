"""A recording stays on one side of every split, and a model knows what it has heard."""

from collections import defaultdict

import numpy as np
import pytest
import soundfile

from raysearch.corpus.heard import Heard
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_corpus
from raysearch.corpus.splits import outer_partitions
from raysearch.corpus.write import write_table
from raysearch.errors import RaysearchError

RECORDINGS = 12


def sound(seed, seconds=1.0):
    """Noise whose spectrum changes as it goes, like speech."""
    random, samples = np.random.default_rng(seed), round(16_000 * seconds)
    pieces = np.fft.rfft(random.normal(size=(samples // 1000 + 1, 1000)))
    shapes = np.repeat(random.lognormal(0, 1.2, (len(pieces), 51)), 10, axis=1)[:, :501]
    waveform = np.fft.irfft(pieces * shapes).ravel()[:samples]
    return 0.5 * waveform / np.abs(waveform).max()


@pytest.fixture
def write(tmp_path):
    def save(name, waveform):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / name, waveform, 16_000)
        return name

    return save


def assert_whole(corpus, recording_of):
    sides = defaultdict(set)
    folds = {at: n for n, partition in enumerate(outer_partitions(corpus, 3, 0)) for at in partition.test}
    for at, clip in enumerate(corpus.clips):
        sides[recording_of(clip)].add((clip.split, folds[at]))
    assert [len(of_recording) for of_recording in sides.values()] == [1] * RECORDINGS
    assert len(set(corpus.groups)) == RECORDINGS


def test_segments_of_one_file_stay_together_on_another_machine_too(write, table, tmp_path):
    rows = [
        {"path": write(f"{n}.wav", sound(n)), "start": at / 4, "end": at / 4 + 0.25, "label": "ab"[n % 2]}
        for n in range(RECORDINGS)
        for at in range(4)
    ]
    corpus = read_corpus(table(rows))
    assert_whole(corpus, lambda clip: clip.path)
    write_table(corpus, tmp_path / "sent.csv", lambda clip: clip.uri)
    assert read_corpus(tmp_path / "sent.csv").groups.tolist() == corpus.groups.tolist()
    assert len(set(read_corpus(table(rows), is_format_1=True).groups)) == len(rows)


@pytest.mark.parametrize(
    "names",
    [
        ("rec{n}_seg0", "rec{n}_seg1", "rec{n}_seg2"),
        ("rec{n}_000", "rec{n}_001", "rec{n}_002"),
        ("take {n}", "take {n}_pitch+2", "aug_take {n}"),
        ("x{n}_0.0-1.5", "x{n}_1.5-3.0", "x{n} (2)"),
        ("r{n}/chunk_1", "r{n}/chunk_2", "r{n}/chunk_3"),
    ],
)
def test_names_show_slices_and_copies(record, tmp_path, names):
    owner = {record(f"{'ab'[n % 2]}/{name.format(n=n)}.wav"): n for n in range(RECORDINGS) for name in names}
    assert_whole(read_corpus(tmp_path), lambda clip: owner[clip.path])


@pytest.mark.parametrize("name", ["{label}_{n:03}", "{label}_part{n}", "chunk_{n}{label}", "clip_{n}", "{n}"])
def test_the_numbered_clips_of_a_class_are_not_one_recording(record, tmp_path, name):
    for label in ("cat", "cow", "dog", "hen", "owl", "pig"):
        for n in range(6):
            record(f"{label}/{name.format(label=label, n=n)}.wav")
    assert len(set(read_corpus(tmp_path).groups)) == 36


@pytest.mark.parametrize("kind", ["overlapping slices", "augmented copies"])
def test_the_audio_shows_slices_and_copies_whatever_their_names(write, tmp_path, kind):
    owner, random = {}, np.random.default_rng(0)
    for n in range(RECORDINGS):
        whole = sound(n, 4)
        copies = [whole, 0.3 * whole, whole + random.normal(0, whole.std() / 10, len(whole))]
        for waveform in (
            copies if kind == "augmented copies" else [whole[at : at + 40_000] for at in (0, 12_001, 24_000)]
        ):
            owner[write(f"{'ab'[n % 2]}/{random.bytes(6).hex()}.wav", waveform)] = n
    assert_whole(read_corpus(tmp_path), lambda clip: owner[clip.path])


def test_a_column_that_names_the_source_keeps_its_clips_together(record, table):
    rows = [{"path": record(f"{at}.wav"), "label": "ab"[at // 3 % 2], "fsID": at // 3} for at in range(3 * RECORDINGS)]
    assert_whole(read_corpus(table(rows)), lambda clip: clip.columns["fsID"])


def test_one_long_recording_is_split_by_time_but_one_for_each_class_is_refused(write, table):
    spans = [{"start": at / 10, "end": at / 10 + 0.1} for at in range(40)]
    files = write("a.wav", sound(0, 4)), write("b.wav", sound(1, 4))
    corpus = read_corpus(table([span | {"path": files[0], "label": "xy"[at % 2]} for at, span in enumerate(spans)]))
    assert corpus.groups.tolist() == [at // 4 for at in range(40)]
    assert "stretches of the same" in " ".join(corpus.warnings)
    with pytest.raises(RaysearchError, match="only two recordings"):
        read_corpus(table([span | {"path": file, "label": file} for file in files for span in spans]))


def test_a_model_knows_its_clips_their_copies_and_their_speakers_but_not_their_namesakes(write, table):
    def corpus(name, clips):
        rows = [{"path": write(f"{name}/{at}.wav", w), "speaker": s, "label": "x"} for at, (s, w) in enumerate(clips)]
        return read_corpus(table(rows, name=f"{name}.csv"), CorpusOptions(), for_training=False).clips

    own = corpus("own", [(f"s{n // 2}", sound(n)) for n in range(6)])
    heard = Heard.of(own[:4], own[4:])
    assert heard.covers(own).tolist() == [True] * 4 + [False] * 2
    more = corpus("more", [("s2", sound(5)), ("s0", sound(10)), ("s7", sound(11)), ("who", 0.5 * sound(1))])
    assert heard.covers(more).tolist() == [False, True, False, True]
    assert not heard.covers(corpus("other", [(f"s{n // 2}", sound(20 + n)) for n in range(6)])).any()
