import pytest

from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_corpus
from raysearch.errors import RaysearchError


@pytest.fixture
def folder(tmp_path, record):
    def read(names, for_training=False, **options):
        for name in names:
            record(name)
        return read_corpus(tmp_path, CorpusOptions(**options), for_training=for_training)

    return read


@pytest.mark.parametrize("shape", ["{c}/{n}.WAV", "wrapper/audio/{c}/{n}.flac", "{c}/take{n}/a.wav"])
@pytest.mark.parametrize("classes", [("bus", "train"), ("1", "2", "3")])
def test_each_folder_is_a_class(folder, shape, classes):
    corpus = folder([shape.format(c=c, n=n) for c in classes for n in range(5)], for_training=True)
    assert corpus.summary()["classes"] == dict.fromkeys(classes, 5)
    assert "Speakers are unknown" in corpus.warnings[0]


@pytest.mark.parametrize("shape", ["{s}/{c}/a.wav", "{c}/{s}/a.wav", "data/{s}/wav/{c}/a.wav"])
def test_split_folders_give_the_splits(folder, shape):
    corpus = folder([shape.format(s=s, c=c) for s in ("Train", "valid", "test") for c in "xy"], for_training=True)
    assert sorted((clip.split, clip.label) for clip in corpus.clips) == [
        (split, label) for split in ("dev", "test", "train") for label in "xy"
    ]


def test_split_folders_are_not_taken_for_classes(folder):
    with pytest.raises(RaysearchError, match="no class folders"):
        folder(["train/a.wav", "train/b.wav", "test/c.wav"])


def test_a_test_folder_without_classes_is_blind(folder):
    corpus = folder([f"train/{c}/{n}.wav" for c in "xy" for n in range(5)] + ["test/a.wav"], for_training=True)
    assert [(clip.path, clip.label) for clip in corpus.clips if clip.split == "test"] == [("test/a.wav", None)]


def test_sidecars_and_link_loops_are_ignored_and_bad_files_named(tmp_path, folder):
    (tmp_path / "x").mkdir()
    (tmp_path / "x/._a.wav").write_bytes(b"sidecar")
    (tmp_path / "x/empty.wav").touch()
    (tmp_path / "x/loop").symlink_to(tmp_path)
    corpus = folder(["x/a.wav", "y/b.wav"])
    assert [clip.id for clip in corpus.clips] == ["x/a.wav", "y/b.wav"]
    assert [(item.path, item.reason) for item in corpus.skipped] == [("x/empty.wav", "the file is empty (0 bytes)")]


@pytest.mark.parametrize(
    ("names", "subset", "expected"),
    [
        (
            ["AudioWAV/1001_IEO_ANG_HI.wav", "AudioMP3/1001_IEO_ANG_HI.mp3", "AudioWAV/1040_ITH_SAD_X.wav"],
            None,
            [("anger", "1001"), ("sad", "1040")],
        ),
        (["1001_IEO_ANG_HI.wav", "1001_IEO_ANG_LO.wav", "1002_DFA_NEU_XX.wav"], "paper", [("anger", "1001")]),
        (
            ["Actor_01/03-01-06-01-02-01-01.wav", "Actor_12/03-02-02-01-02-01-12.wav"],
            None,
            [("fearful", "01"), ("calm", "12")],
        ),
        (["03-01-06-01-02-01-01.wav", "03-02-02-01-02-01-12.wav"], "song", [("calm", "12")]),
        (["wav/03a01Fa.wav", "wav/16b10Wb.wav"], None, [("happiness", "03"), ("anger", "16")]),
        (
            ["1s_deaf/0025001010.wav", "1s_pain/0001002002.wav", "Full_pain/1.wav"],
            None,
            [("deaf", "0025"), ("pain", "0001")],
        ),
    ],
)
def test_known_corpora_give_labels_and_speakers(folder, names, subset, expected):
    assert [(clip.label, clip.speaker) for clip in folder(names, subset=subset).clips] == expected


def test_the_users_own_class_folders_outrank_a_known_corpus(folder):
    names = ["high/1001_IEO_ANG_HI.wav", "low/1001_IEO_SAD_LO.wav"]
    corpus = folder(names)
    assert corpus.task.classes == ("high", "low")
    assert "--layout crema-d" in corpus.warnings[0]
    assert folder(names, layout="crema-d").task.classes == ("anger", "sad")


def test_a_compare_challenge_has_its_splits_and_a_blind_test(tmp_path, folder):
    labels = {"train_1": "cold", "train_2": "well", "devel_1": "cold", "devel_2": "well", "test_1": "?"}
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/labels.csv").write_text("file_name,label\n" + "".join(f"{n}.wav,{c}\n" for n, c in labels.items()))
    corpus = folder([f"wav/{name}.wav" for name in labels], for_training=True)
    assert [clip.split for clip in corpus.clips] == ["train", "train", "dev", "dev", "test"]
    assert corpus.clips[-1].label is None
    assert read_corpus(tmp_path / "lab/labels.csv").fingerprint == corpus.fingerprint


@pytest.mark.parametrize(
    ("options", "message"), [({"layout": "cremad"}, "'crema-d'"), ({"subset": "paper"}, "neither")]
)
def test_a_layout_or_subset_that_does_not_apply_is_refused(folder, options, message):
    with pytest.raises(RaysearchError, match=message):
        folder(["x/a.wav", "y/b.wav"], **options)
