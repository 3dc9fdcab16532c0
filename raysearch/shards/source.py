"""A clip's audio, checked against its digest: a shard is never filed under content that it did not come from."""

import os
from collections.abc import Hashable
from functools import lru_cache

from raysearch.audio import uris
from raysearch.audio.decode import AudioError, decode, opened
from raysearch.audio.waveform import Waveform
from raysearch.corpus.probe import Source, clip_digest, hash_content, hash_files
from raysearch.corpus.waveforms import decoded_once, waveform_of

# A larger file, such as a video, is decoded where it lies: its waveform is the smaller of the two.
_LARGEST_BYTES = 20 * 10**6


def fetched(clip: Source, run: str) -> bytes | Waveform:
    """The file's bytes, or the waveform where the clip is a small part of them."""
    if not clip.start_s and clip.end_s is None:
        with opened(clip.uri) as file:
            if file.seek(0, os.SEEK_END) <= _LARGEST_BYTES:
                file.seek(0)
                content = file.read()
                if hash_content(content) == clip.digest:
                    return content
    try:
        return waveform_of(clip)
    finally:
        # After the decoding, so that an edit during it is noticed, and is blamed for any failure of it.
        _check_unchanged(clip, run)


def decoded(clip: Source, audio: bytes | Waveform) -> Waveform:
    """`audio` is what was `fetched`."""
    try:
        return decoded_once(clip.digest, lambda: decode(audio) if isinstance(audio, bytes) else audio, may_keep=True)
    except AudioError as error:
        raise AudioError(error.reason, clip.path) from error


def _check_unchanged(clip: Source, run: str) -> None:
    if clip_digest(_file_digest(clip.uri, _version(clip.uri), run), clip.start_s, clip.end_s) != clip.digest:
        raise AudioError("changed after the corpus was read. Run the command again.", clip.path)


def _version(uri: str) -> Hashable:
    with opened(uri) as file:
        if uris.is_remote(uri):
            return file.seek(0, os.SEEK_END), str(file.metadata())  # type: ignore[attr-defined]
        status = os.fstat(file.fileno())
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=4096)
def _file_digest(uri: str, version: Hashable, run: str) -> str:
    """A long recording is hashed once a worker, not once a segment."""
    (probe,) = hash_files([Source(uri)])
    if probe.problem:
        raise AudioError(probe.problem, uri)
    return probe.digest
