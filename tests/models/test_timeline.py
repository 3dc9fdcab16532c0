"""A toy model that tells loud from quiet, on recordings, segments and tables."""

import csv
import io
import tracemalloc

import av
import numpy as np
import pytest
import soundfile

import raysearch
from raysearch.audio import windows
from raysearch.corpus.heard import Heard
from raysearch.families.base import ModelState
from raysearch.models.bundle import write_bundle
from raysearch.models.composite import Recipe, Single
from raysearch.tasks import Classes

RATE = 16_000
LEVELS = {"loud": 0.5, "quiet": 0.02, None: 0.0}
CALL = ["loud", "loud", None, "quiet", "loud", None, None, "quiet"]


def recording(labels, seconds=1):
    times = np.arange(round(seconds * RATE)) / RATE
    voice = np.sin(2 * np.pi * 440 * times) * np.sin(2 * np.pi * times) ** 2 * (abs(times % 1 - 0.5) < 0.35)
    return np.concatenate([LEVELS[label] * voice for label in labels]).astype(np.float32)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    state = ModelState({}, {"weights": np.array([[-10, 10], [0, 0], [1.0, -1.0]])})
    folder, recipe = tmp_path_factory.mktemp("model") / "bundle", Recipe({"family": "tests.toy_family:FAMILY"})
    write_bundle(folder, Classes(("quiet", "loud")), Single("toy", recipe, state), Heard.of([]))
    return folder


def encode(path, samples, codec):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wav", "pcm_s16le"), ("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.webm", "libopus")]
)
def test_a_call_gets_the_right_label_in_the_right_places(bundle, tmp_path, monkeypatch, name, codec):
    monkeypatch.setattr(windows, "_READ_SAMPLES", 3 * RATE)
    encode(tmp_path / name, recording(CALL), codec)
    made = raysearch.load(bundle).predict(tmp_path / name, window="1s")
    assert [(each.start, each.prediction) for each in made] == list(enumerate(CALL))
    assert [each.silent for each in made] == [label is None for label in CALL]


@pytest.mark.parametrize(
    ("seconds", "window", "hop", "expected"),
    [
        (2.5, 1, None, [(0, 1), (1, 2), (2, 2.5)]),
        (2.03, 1, None, [(0, 1), (1, 2)]),
        (4, "2s", "1s", [(0, 2), (1, 3), (2, 4)]),
        (4.5, "2s", "1s", [(0, 2), (1, 3), (2, 4), (3, 4.5)]),
        (7, "500ms", 3, [(0, 0.5), (3, 3.5), (6, 6.5)]),
        (0.4, 3, None, [(0, 0.4)]),
    ],
)
def test_windows_cover_a_recording_to_its_end(bundle, monkeypatch, seconds, window, hop, expected):
    monkeypatch.setattr(windows, "_READ_SAMPLES", 3 * RATE)
    made = raysearch.load(bundle).predict(recording(["loud"], seconds), RATE, window=window, hop=hop)
    assert [(each.start, each.end) for each in made] == expected


def test_a_steady_background_is_silence_but_a_quiet_voice_is_not(bundle):
    call = recording(["loud", None, "quiet"]) + np.random.default_rng(0).normal(0, 0.004, 3 * RATE)
    assert [each.silent for each in raysearch.load(bundle).predict(call, RATE, window=1)] == [False, True, False]


def test_a_file_past_the_clip_limit_gets_windows_in_bounded_memory(bundle, tmp_path):
    with soundfile.SoundFile(tmp_path / "long.wav", "w", RATE, 1) as file:
        for _ in range(60):
            file.write(recording(["loud"] * 30))
    model = raysearch.load(bundle)
    tracemalloc.start()
    made = model.predict(tmp_path / "long.wav")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(made), made[-1].end, {each.prediction for each in made}) == (600, 1800, {"loud"})
    assert peak < 0.7 * 4 * RATE * 1800


def test_silent_windows_have_no_say_in_a_recordings_decision(bundle):
    calls = [recording(["loud", None, None, None]), recording([None, None])]
    made = raysearch.load(bundle).predict(calls, RATE, window=1, score_by="path")
    assert [(each.prediction, each.clips, each.silent) for each in made] == [("loud", 1, False), (None, 2, True)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "3"}, "not a duration"),
        ({"window": "1h"}, "300 s"),
        ({"hop": "1ms"}, "--hop"),
        ({"windw": 1}, "no option"),
    ],
)
def test_a_bad_window_is_refused(bundle, options, message):
    with pytest.raises(raysearch.RaysearchError, match=message):
        raysearch.load(bundle).predict(recording(CALL), RATE, **options)


def test_segments_keep_their_times_and_a_table_its_columns(bundle, tmp_path, command):
    soundfile.write(tmp_path / "call.wav", recording(CALL), RATE)
    (tmp_path / "t.csv").write_text(
        "sound,from,end,label,speaker,prediction\ncall.wav,3,4,q,007,=A1\ncall.wav,7,,,kim,\n"
    )
    done = command("predict", bundle, tmp_path / "t.csv", "--path-column", "sound", "--start-column", "from")
    header, *rows = csv.reader(io.StringIO(done.stdout))
    assert header[:4] + header[6:] == [
        "path",
        "start",
        "end",
        "prediction",
        "unfamiliar",
        "label",
        "speaker",
        "input_prediction",
    ]
    assert [row[1:4] + row[7:] for row in rows] == [
        ["3.0", "4.0", "quiet", "q", "007", "'=A1"],
        ["7.0", "8.0", "quiet", "", "kim", ""],
    ]


def test_the_command_marks_silence_and_joins_equal_windows_for_audacity(bundle, tmp_path, command):
    soundfile.write(tmp_path / "call.wav", recording(CALL[:4]), RATE)
    done = command("predict", bundle, tmp_path / "call.wav", "--window", "1s", "--audacity", tmp_path / "labels.txt")
    assert done.stdout.splitlines()[3].endswith("call.wav,2.0,3.0,,,,true,true")
    labels = [line.split("\t") for line in (tmp_path / "labels.txt").read_text().splitlines()]
    assert [(float(a), float(b), text) for a, b, text in labels] == [
        (0, 2, "loud"),
        (2, 3, "(silence)"),
        (3, 4, "quiet"),
    ]
