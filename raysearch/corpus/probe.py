"""Hash every file and decode every clip once, to learn what is usable, how long it is and what repeats."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from raysearch.audio.decode import MAX_CLIP_SECONDS, AudioError, UnreachableError, examine, opened
from raysearch.audio.traits import Traits
from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.corpus.listing import Entry
from raysearch.errors import RaysearchError

Segment = tuple[str, float | None, float | None]
"""(uri, start_s, end_s)."""

BATCH_FILES = 64
SILENT_SWING = 1e-5  # Under one step of 16-bit audio.
_CACHE_FILE = f"probes-2-{MAX_CLIP_SECONDS}s.sqlite"  # Raise the number when decoding changes.
_COLUMNS = ("seconds", "sound", "problem", *Traits._fields)


class Probe(NamedTuple):
    digest: str = ""
    """Empty if the file could not be read, which is never cached."""
    seconds: float = 0.0
    sound: str = ""
    problem: str = ""
    traits: Traits = Traits()
    recording: str = ""
    """The digest of the whole file."""


def hash_files(files: Sequence[str]) -> list[Probe]:
    probes = []
    for uri in files:
        try:
            content = hashlib.sha256()
            with opened(uri) as file:
                while block := file.read(1 << 20):
                    content.update(block)
            probes.append(Probe(content.hexdigest()[:32]))
        except AudioError as error:
            probes.append(Probe(problem=error.reason))
    return probes


def decode_clips(clips: Sequence[tuple[str, Segment]]) -> list[Probe]:
    """Each clip is (digest, segment)."""
    probes = []
    for digest, segment in clips:
        try:
            waveform, traits = examine(*segment)
        except AudioError as error:
            probes.append(Probe("" if isinstance(error, UnreachableError) else digest, problem=error.reason))
        else:
            sound = "" if np.ptp(waveform) < SILENT_SWING else hash_content(waveform.tobytes())
            probes.append(Probe(digest, len(waveform) / SAMPLE_RATE, sound, "", traits))
    return probes


def probe_entries(entries: Sequence[Entry], cache: Path | None) -> list[Probe]:
    files = list(dict.fromkeys(entry.uri for entry in entries))
    hashed = dict(zip(files, chain.from_iterable(_in_batches(hash_files, files)), strict=True))
    digests = [clip_digest(hashed[entry.uri].digest, entry) for entry in entries]
    segments = {
        digest: (entry.uri, entry.start_s, entry.end_s)
        for digest, entry in zip(digests, entries, strict=True)
        if digest
    }
    try:
        with closing(_open_cache(cache)) as store:
            rows = (store.execute("SELECT * FROM probes WHERE digest = ?", [digest]).fetchone() for digest in segments)
            known = {row[0]: Probe._make((*row[:4], Traits(*row[4:]), "")) for row in rows if row}
            unknown = [(digest, segment) for digest, segment in segments.items() if digest not in known]
            fresh: list[Probe] = []
            for batch in _in_batches(decode_clips, unknown):
                fresh += batch
                with store:  # One transaction a batch: an interrupted run keeps what it has learnt.
                    kept = [(*probe[:4], *probe.traits) for probe in batch if probe.digest]
                    store.executemany(f"REPLACE INTO probes VALUES (?{', ?' * len(_COLUMNS)})", kept)
    except sqlite3.Error as error:
        raise RaysearchError(f"The cache {_CACHE_FILE} in {cache} failed ({error}). It is safe to delete.") from error
    known.update(zip((digest for digest, _ in unknown), fresh, strict=True))
    return [
        known[digest]._replace(recording=hashed[entry.uri].digest) if digest else hashed[entry.uri]
        for digest, entry in zip(digests, entries, strict=True)
    ]


def _in_batches(function: Callable[[Sequence[Any]], list[Probe]], items: Sequence[Any]) -> Iterator[list[Probe]]:
    """On threads: hashing, decoding and waiting for a store all release the interpreter's lock."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        yield from pool.map(function, [items[at : at + BATCH_FILES] for at in range(0, len(items), BATCH_FILES)])
    finally:
        pool.shutdown(cancel_futures=True)


def _open_cache(cache: Path | None) -> sqlite3.Connection:
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
    store = sqlite3.connect(cache / _CACHE_FILE if cache else ":memory:", timeout=60)
    store.execute("PRAGMA synchronous = OFF")  # Still atomic if the process dies; only a power cut can spoil it.
    store.execute(f"CREATE TABLE IF NOT EXISTS probes (digest TEXT PRIMARY KEY, {', '.join(_COLUMNS)})")
    return store


def clip_digest(file_digest: str, entry: Entry) -> str:
    if not file_digest or (not entry.start_s and entry.end_s is None):
        return file_digest
    return hash_content(f"{file_digest} {entry.start_s or 0.0} {entry.end_s}".encode())


def hash_content(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
