import io
import tracemalloc

import av
import numpy as np
import pytest
import soundfile

from raysearch.audio.decode import MAX_CLIP_SECONDS, AudioError, decode, from_array, load, read_bytes


def sweep(rate, seconds=1.0):
    """A rising tone: no stretch of it resembles another, so a wrong offset shows."""
    time = np.arange(round(rate * seconds)) / rate
    return (0.3 * np.sin(2 * np.pi * (200 * time + 40 * time**2))).astype(np.float32)


def rms(samples):
    return float(np.sqrt(np.mean(np.square(samples))))


def encode(path, container, codec, rate, seconds=1.0, channels=2, options=None):
    layout = "stereo" if channels == 2 else "mono"
    frame = av.AudioFrame.from_ndarray(np.tile(sweep(rate, seconds), (channels, 1)), format="fltp", layout=layout)
    frame.sample_rate, frame.pts = rate, 0
    with av.open(str(path), "w", format=container, options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout=layout, options={"b": "64k"} if container == "mp3" else {})
        output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return str(path)


def wav_bytes(samples, rate=16_000, subtype="FLOAT"):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, subtype, format="WAV")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "container", "subtype"),
    [
        ("a.wav", "WAVEX", "PCM_24"),
        ("Süße Stimme (1).WAV", "WAV", "FLOAT"),
        ("a.flac", "FLAC", "PCM_16"),
        ("a.caf", "CAF", "PCM_16"),
        ("misnamed.raw", "WAV", "PCM_16"),
    ],
)
def test_lossless_files_give_their_samples(tmp_path, name, container, subtype):
    soundfile.write(tmp_path / name, sweep(16_000), 16_000, subtype, format=container)
    waveform = load(str(tmp_path / name))
    assert waveform.dtype == np.float32
    np.testing.assert_allclose(waveform, sweep(16_000), atol=1e-4)
    np.testing.assert_array_equal(decode(read_bytes(str(tmp_path / name))), waveform)


COMPRESSED = [
    ("mp3", "libmp3lame", 44_100),
    ("ipod", "aac", 44_100),
    ("3gp", "aac", 8_000),
    ("webm", "libopus", 48_000),
    ("ogg", "libopus", 48_000),
    ("caf", "alac", 22_050),
]


@pytest.mark.parametrize(("container", "codec", "rate"), COMPRESSED)
def test_compressed_stereo_keeps_its_level_and_a_segment_its_place(tmp_path, container, codec, rate):
    path = encode(tmp_path / "clip", container, codec, rate, seconds=4)
    whole, segment = load(path), load(path, 2.5, 3.25)
    assert len(whole) == pytest.approx(64_000, abs=2_100)
    assert rms(whole) == pytest.approx(rms(sweep(16_000)), rel=0.06)
    assert len(segment) == pytest.approx(12_000, abs=1)
    # WebM's timestamps are whole milliseconds.
    errors = [rms(segment[100:11_000] - whole[40_100 + lag : 51_000 + lag]) for lag in range(-16, 17)]
    assert min(errors) < 0.03


def test_an_mp3_without_a_length_header_is_read_to_its_end(tmp_path):
    path = encode(tmp_path / "a.mp3", "mp3", "libmp3lame", 16_000, seconds=2, options={"write_xing": "0"})
    assert 32_000 <= len(load(path)) < 35_000


@pytest.mark.parametrize("rate", [8_000, 44_100, 96_000])
def test_channels_are_averaged_and_resampled(rate):
    stereo = np.stack([sweep(rate), np.zeros(rate)], axis=1)
    np.testing.assert_allclose(decode(wav_bytes(stereo, rate))[200:-200], sweep(16_000)[200:-200] / 2, atol=1e-3)


def test_a_file_that_was_cut_off_or_piped_gives_the_samples_that_are_there():
    data = wav_bytes(sweep(16_000), subtype="PCM_16")
    assert len(decode(data[: 44 + 2 * 7_989])) == 7_989
    assert len(decode(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])) == 16_000


def test_a_flac_of_unknown_length_is_read():
    buffer = io.BytesIO()
    soundfile.write(buffer, sweep(16_000), 16_000, format="FLAC")
    data = bytearray(buffer.getvalue())
    data[22:26] = bytes(4)  # STREAMINFO's count of samples.
    np.testing.assert_allclose(decode(bytes(data)), sweep(16_000), atol=1e-4)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "0 bytes"),
        (wav_bytes(np.zeros(0)), "no samples"),
        (wav_bytes(np.array([0.1, np.nan])), "NaN"),
        (wav_bytes(np.zeros(10), rate=5), "sample rate"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"<html>Not found</html>" * 20, "not audio"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_named_with_the_reason(tmp_path, data, reason):
    (tmp_path / "bad.wav").write_bytes(data)
    with pytest.raises(AudioError, match=rf"bad\.wav: .*{reason}"):
        load(str(tmp_path / "bad.wav"))


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(wav_bytes(sweep(16_000)))
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(AudioError, match="not audio"):
        load("list.wav")


def test_a_long_recording_is_refused_whole_but_a_segment_costs_only_itself(tmp_path):
    path = str(tmp_path / "long.wav")
    with soundfile.SoundFile(path, "w", 16_000, 1, "PCM_16") as file:
        file.write(np.zeros(16_000 * 2 * MAX_CLIP_SECONDS, np.int16))
        file.write(sweep(16_000))
    tracemalloc.start()
    with pytest.raises(AudioError, match="`start` and `end`"):
        load(path)
    segment = load(path, 2 * MAX_CLIP_SECONDS, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(segment, sweep(16_000), atol=1e-4)
    assert peak < 2**20


@pytest.mark.parametrize(("start_s", "end_s"), [(0.5, 0.5), (-1, 0.5), (2, 3)])
def test_a_segment_outside_the_audio_is_refused(start_s, end_s):
    with pytest.raises(AudioError):
        decode(wav_bytes(sweep(16_000)), start_s, end_s)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float64),
        lambda x: (x * 2**15).astype(np.int16),
        lambda x: (x * 2**31).astype(np.int32),
        lambda x: np.round(x * 128 + 128).astype(np.uint8),
        lambda x: (x * 2**15).astype(int).tolist(),
        lambda x: np.stack([x, x]),
        lambda x: np.stack([x, x], axis=1),
        lambda x: x[None, None],
    ],
)
def test_arrays_of_any_type_and_layout_give_one_waveform(convert):
    waveform = from_array(convert(sweep(16_000)), 16_000)
    assert waveform.dtype == np.float32
    np.testing.assert_allclose(waveform, sweep(16_000), atol=0.005)


@pytest.mark.parametrize("samples", [[], ["a"], np.zeros((100, 100)), [np.inf]])
def test_arrays_that_are_not_a_clip_are_refused(samples):
    with pytest.raises(AudioError):
        from_array(samples, 16_000)


def test_files_from_real_tools_match_their_reference(shared):
    folder = shared / "inputs/audio"
    reference = load(str(folder / "reference.wav"))
    for name in ("pcm24-extensible.wav", "float32.wav", "piped-unknown-size.wav", "piped-unknown-length.flac"):
        np.testing.assert_allclose(load(str(folder / name)), reference, atol=1e-6)
    for name in ("stereo-44k.wav", "telephone-mulaw.wav", "lossy.mp3", "voice-memo.m4a", "browser.webm"):
        waveform = load(str(folder / name))
        assert len(waveform) == pytest.approx(16_000, rel=0.03)
        assert rms(waveform) == pytest.approx(rms(reference), rel=0.06)
