"""A clip's waveform, which a sweep on one machine decodes only once, however many passes it makes."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from raysearch import overrides
from raysearch.audio.decode import load
from raysearch.audio.waveform import Waveform

if TYPE_CHECKING:
    from raysearch.corpus.corpus import Clip
    from raysearch.corpus.probe import Source

_VARIABLE = "RAYSEARCH_DECODED"
"""JSON: the folder, and the bytes that must stay free on its disk. Ray's workers inherit it."""
_MOST_BYTES, _MOST_OF_FREE = 4 * 10**9, 0.1


@contextmanager
def keeping_waveforms(folder: Path) -> Iterator[None]:
    """For the length of the block, in this process and those that it starts."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    try:
        with overrides.environment(
            {_VARIABLE: json.dumps([str(folder), free - min(_MOST_BYTES, _MOST_OF_FREE * free)])}
        ):
            yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def waveform_of(clip: Clip | Source) -> Waveform:
    return decoded_once(clip.digest, partial(load, clip.uri, clip.start_s, clip.end_s), may_keep=False)


def decoded_once(digest: str, decode: Callable[[], Waveform], may_keep: bool) -> Waveform:
    """`may_keep` says that the caller has checked the audio against its digest."""
    if digest and (setting := os.environ.get(_VARIABLE)):
        with suppress(OSError):
            return np.fromfile(Path(json.loads(setting)[0], digest), np.float32)
    waveform = decode()
    if may_keep:
        keep(digest, waveform)
    return waveform


def keep(digest: str, waveform: Waveform) -> None:
    """While there is room. A clip that is not kept is only decoded again."""
    if setting := os.environ.get(_VARIABLE):
        folder, least_free = json.loads(setting)
        with suppress(OSError):
            if shutil.disk_usage(folder).free > least_free:
                draft = Path(folder, secrets.token_hex(8))
                draft.write_bytes(waveform.tobytes())
                draft.replace(Path(folder, digest))
