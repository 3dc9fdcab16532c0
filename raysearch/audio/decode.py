"""Any audio file or array to a Waveform: libsndfile where it can, FFmpeg (through PyAV) for the rest."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import BinaryIO

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike, NDArray

from raysearch.audio import traits, uris
from raysearch.audio.channels import Mixer, Samples
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.errors import RaysearchError

MAX_CLIP_SECONDS = 300
MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_CHANNELS = 64

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".rf64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac", ".3gp"}
    | {".3gpp", ".3ga", ".amr", ".caf", ".webm", ".mka", ".aif", ".aiff", ".aifc", ".au", ".sph", ".wma"}
)

# FFmpeg goes by content, not by name, and would follow a playlist to other files or hosts.
_FFMPEG_OPTIONS = {
    "format_whitelist": "wav,w64,flac,mp3,ogg,mov,aac,amr,caf,matroska,aiff,au,nistsphere,asf",
    "protocol_whitelist": "none",
}
_BLOCK_VALUES = 1 << 22
_FFMPEG_BLOCK_SAMPLES = 1 << 14  # A codec's own frames last 20 ms, and handling each would cost more than decoding it.
_UNKNOWN_LENGTH = 2**63 - 1
_OPUS_RATE = 48_000  # The codec has no other, though one decoder reports the rate that went into it.
_PREROLL_S = 0.5  # Lossy decoders need the packets before a seek's target to settle.
_MAX_AMPLITUDE = 2.0**31  # Float files are sometimes scaled like integers; beyond that, spectra overflow.


class AudioError(RaysearchError):
    """Audio that cannot be used. `reason` is the message without the file's name."""

    def __init__(self, reason: str, uri: str | None = None) -> None:
        super().__init__(f"{uri}: {reason}" if uri else reason)
        self.reason = reason


class UnreachableError(AudioError):
    """The file could not be read, which says nothing about its content."""


class TooLongError(AudioError):
    pass


class PastTheEndError(AudioError):
    pass


NOT_FOUND = "file not found"


@dataclass
class _Pass:
    """One pass over a file, and what it finds besides the samples."""

    mixer: Mixer = field(default_factory=Mixer)
    anchors: list[NDArray[np.uint64]] | None = None
    rate: int = 0
    codec: str = ""

    def resampled(self, blocks: Iterable[Samples], rate: int, codec: str) -> Waveform:
        self.codec = codec.lower().removeprefix("ogg ")
        self.rate = _OPUS_RATE if self.codec == "opus" else rate
        return _resample(blocks, rate, self.anchors, is_a_clip=True)


@contextmanager
def opened(uri: str) -> Iterator[BinaryIO]:
    """The file at a path or URI. Errors raised while it is open name it."""
    try:
        with uris.open_file(uri) as file:
            yield file
    except FileNotFoundError as error:
        raise UnreachableError(NOT_FOUND, uri) from error
    except OSError as error:
        raise UnreachableError(f"cannot be read ({error.strerror or error})", uri) from error
    except AudioError as error:
        raise type(error)(error.reason, uri) from error


def read_bytes(uri: str) -> bytes:
    with opened(uri) as file:
        return file.read()


def load(uri: str, start_s: float | None = None, end_s: float | None = None) -> Waveform:
    """A file, or a segment of it. It seeks, so a segment of a long recording costs only that segment."""
    with opened(uri) as file:
        return _decode(file, start_s or 0.0, end_s, _Pass())


def examine(uri: str, start_s: float | None = None, end_s: float | None = None) -> tuple[Waveform, traits.Traits]:
    """The same as `load`, with the audio's traits."""
    found = _Pass(anchors=[])
    with opened(uri) as file:
        waveform = _decode(file, start_s or 0.0, end_s, found)
    anchors, counts = np.unique(np.concatenate([np.zeros(0, np.uint64), *(found.anchors or ())]), return_counts=True)
    power = traits.spectra(waveform)
    return waveform, traits.Traits(
        rate=found.rate,
        channels=found.mixer.channels,
        codec=found.codec,
        level_db=traits.level_db(waveform),
        bandwidth_hz=traits.bandwidth_hz(power),
        sketch=traits.sketch(power, len(waveform)),
        anchors=anchors[counts == 1].tobytes(),  # One that repeats belongs to a generated tone.
    )


def decode(data: bytes, start_s: float | None = None, end_s: float | None = None) -> Waveform:
    """The same as `load`, from a file's content."""
    return _decode(io.BytesIO(data), start_s or 0.0, end_s, _Pass())


def from_array(samples: ArrayLike, rate: float) -> Waveform:
    """`samples` is [samples], [samples, channels] or [channels, samples]. Integers are scaled by their type.

    It may be of any length.
    """
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise AudioError("the channels differ in length") from error
    if array.dtype.kind not in "iuf":
        raise AudioError(f"samples must be integers or floats, not {array.dtype}")
    if array.size == 0:
        raise AudioError("holds no samples")
    channels = np.atleast_2d(array.squeeze())
    if channels.ndim > 2 or min(channels.shape) > MAX_CHANNELS:
        raise AudioError(f"an array of shape {array.shape} is not one clip of at most {MAX_CHANNELS} channels")
    block = (channels if channels.shape[0] > channels.shape[1] else channels.T).astype(np.float32)
    if array.dtype.kind != "f":
        # No recorder writes 64-bit integers: they are Python lists of 16-bit samples.
        bits = 16 if array.itemsize == 8 else 8 * array.itemsize
        if array.itemsize == 8 and np.abs(block).max() > 2**15:
            raise AudioError("64-bit integer samples have no known full scale: pass int16, int32 or floats")
        block = block / np.float32(2 ** (bits - 1)) - np.float32(array.dtype.kind == "u")
    mixer = Mixer()
    mono, corrected = mixer(block), mixer.corrected()
    return _resample([corrected(block) if corrected else mono], rate)


def _decode(file: BinaryIO, start_s: float, end_s: float | None, found: _Pass) -> Waveform:
    if not 0 <= start_s < 1e9 or (end_s is not None and not start_s < end_s < 1e9):
        raise AudioError(f"the segment from {start_s} s to {end_s} s is empty or out of range")
    head = file.read(64)
    if not head:
        raise AudioError("the file is empty (0 bytes)")
    if head.startswith(b"version https://git-lfs"):
        raise AudioError("a Git LFS pointer, not audio: run `git lfs pull` in its repository")
    waveform = _read_once(file, start_s, end_s, found)
    if corrected := found.mixer.corrected():
        found.mixer, found.anchors = corrected, found.anchors and []
        waveform = _read_once(file, start_s, end_s, found)
    if not len(waveform):
        raise PastTheEndError(
            f"holds no samples after {start_s:g} s (times are in seconds)" if start_s else "holds no samples"
        )
    return waveform


def _read_once(file: BinaryIO, start_s: float, end_s: float | None, found: _Pass) -> Waveform:
    file.seek(0)
    waveform = _with_libsndfile(file, start_s, end_s, found)
    file.seek(0)
    return _with_ffmpeg(file, start_s, end_s, found) if waveform is None else waveform


def _with_libsndfile(file: BinaryIO, start_s: float, end_s: float | None, found: _Pass) -> Waveform | None:
    """None where FFmpeg should try."""
    try:
        with soundfile.SoundFile(file, "r") as sound:
            # libsndfile only estimates the length of an MP3 without a Xing header, and stops reading there.
            if sound.format == "MP3" or sound.frames == _UNKNOWN_LENGTH:
                return None
            rate = sound.samplerate
            first = min(round(start_s * rate), sound.frames)
            last = sound.frames if end_s is None else min(round(end_s * rate), sound.frames)
            check_length(last - first, rate)
            if 0 < first < last:
                sound.seek(first)
            step = _BLOCK_VALUES // sound.channels
            blocks = (_read(sound, min(step, last - at)) for at in range(first, last, step))
            return found.resampled(map(found.mixer, blocks), rate, f"{sound.format} {sound.subtype}")
    except (soundfile.SoundFileError, TypeError):  # TypeError: it wants a rate for any file named *.raw.
        return None


def _read(sound: soundfile.SoundFile, samples: int) -> NDArray[np.float32]:
    """[samples, channels]"""
    if sound.subtype == "PCM_16":  # The usual case, which NumPy scales in half the time that libsndfile takes.
        return sound.read(samples, "int16", always_2d=True) * np.float32(2**-15)
    return sound.read(samples, "float32", always_2d=True)


def _with_ffmpeg(file: BinaryIO, start_s: float, end_s: float | None, found: _Pass) -> Waveform:
    import av

    try:
        with av.open(file, "r", container_options=_FFMPEG_OPTIONS) as container:
            if not container.streams.audio:
                raise AudioError("holds no audio stream")
            stream = container.streams.audio[0]
            origin, tick = stream.start_time or 0, stream.time_base
            seeks = start_s > 2 * _PREROLL_S and tick is not None
            if seeks and tick:
                container.seek(origin + int((start_s - _PREROLL_S) / tick), stream=stream)
            frames = container.decode(stream)
            opening = next(frames, None)
            if opening is None:
                return np.zeros(0, np.float32)
            rate = opening.sample_rate
            position = round((opening.pts - origin) * tick * rate) if seeks and tick and opening.pts else 0
            # Only the sample format is converted here: FFmpeg's own downmix is 3 dB louder than the mean.
            to_float = av.AudioResampler(format="flt", frame_size=_FFMPEG_BLOCK_SAMPLES)
            blocks = (
                found.mixer(np.asarray(converted.to_ndarray(), np.float32).reshape(converted.samples, -1))
                for frame in chain([opening], frames, [None])  # None flushes the last block.
                for converted in to_float.resample(frame)
            )
            last = _UNKNOWN_LENGTH if end_s is None else round(end_s * rate)
            wanted = _between(blocks, position, round(start_s * rate), last)
            return found.resampled(wanted, rate, stream.codec_context.codec.canonical_name)
    except (av.FFmpegError, ValueError) as error:
        raise AudioError("not audio in a known format, or damaged") from error


def _between(blocks: Iterable[Samples], position: int, first: int, last: int) -> Iterator[Samples]:
    """Samples `first` to `last` of a stream whose blocks begin at sample `position`."""
    for block in blocks:
        yield block[max(first - position, 0) : max(last - position, 0)]
        position += len(block)
        if position >= last:
            return


def _resample(
    blocks: Iterable[Samples], rate: float, anchors: list[NDArray[np.uint64]] | None = None, is_a_clip: bool = False
) -> Waveform:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"a sample rate of {rate} Hz is outside {MIN_RATE:,} to {MAX_RATE:,} Hz")
    stream = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)
    nothing = np.zeros(0, np.float32)
    pieces, length = [nothing], 0
    for block in blocks:
        length += len(block)
        check_length(length if is_a_clip else 0, rate)
        if not np.abs(block).max(initial=0) <= _MAX_AMPLITUDE:
            raise AudioError("holds NaN, infinite or absurdly large samples")
        if anchors is not None:
            anchors.append(traits.anchors(block, rate))
        pieces.append(stream.resample_chunk(np.ascontiguousarray(block)) if stream else block)
    if stream:
        pieces.append(stream.resample_chunk(nothing, last=True))
    waveform = np.concatenate(pieces)
    # A sample or two at a high rate would round to none.
    return np.zeros(1, np.float32) if length and not len(waveform) else waveform


def check_length(samples: int, rate: float) -> None:
    # The extra second lets a recording of nominally the limit through, with its encoder's padding.
    if samples > (MAX_CLIP_SECONDS + 1) * rate:
        raise TooLongError(
            f"longer than the limit of {MAX_CLIP_SECONDS} s a clip: "
            "list its segments in a table with `start` and `end` columns"
        )
