"""Hash every file and decode every clip once, to learn what is usable, how long it is and what repeats."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from raysearch.audio import uris
from raysearch.audio.decode import MAX_CLIP_SECONDS, AudioError, UnreachableError, examine, opened
from raysearch.audio.traits import Traits
from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.corpus.corpus import Clip
from raysearch.corpus.listing import Entry
from raysearch.corpus.waveforms import keep
from raysearch.errors import RaysearchError


class Source(NamedTuple):
    """What a worker needs of a clip. It has no label, and is far smaller."""

    uri: str
    start_s: float | None = None
    end_s: float | None = None
    digest: str = ""
    path: str = ""
    seconds: float = 0.0

    @classmethod
    def of(cls, clip: Clip) -> Self:
        return cls(clip.uri, clip.start_s, clip.end_s, clip.digest, clip.path, clip.seconds)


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


Step = Callable[[Sequence[Source]], list[Probe]]
Prober = Callable[[Step, Sequence[Source]], Iterator[list[Probe]]]
"""Runs a step on batches of the sources, and gives their results in order."""


def on_threads(step: Step, sources: Sequence[Source]) -> Iterator[list[Probe]]:
    """Hashing, decoding and waiting for a store all release the interpreter's lock."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        yield from pool.map(step, [sources[at : at + BATCH_FILES] for at in range(0, len(sources), BATCH_FILES)])
    finally:
        pool.shutdown(cancel_futures=True)


def hash_files(files: Sequence[Source]) -> list[Probe]:
    probes = []
    for file in files:
        try:
            content = hashlib.sha256()
            with opened(file.uri) as stream:
                while block := stream.read(1 << 20):
                    content.update(block)
            probes.append(Probe(content.hexdigest()[:32]))
        except AudioError as error:
            probes.append(Probe(problem=error.reason))
    return probes


def decode_clips(clips: Sequence[Source]) -> list[Probe]:
    probes = []
    for uri, start_s, end_s, digest, *_ in clips:
        try:
            waveform, traits = examine(uri, start_s, end_s)
        except AudioError as error:
            probes.append(Probe("" if isinstance(error, UnreachableError) else digest, problem=error.reason))
        else:
            keep(digest, waveform)
            sound = "" if np.ptp(waveform) < SILENT_SWING else hash_content(waveform.tobytes())
            probes.append(Probe(digest, len(waveform) / SAMPLE_RATE, sound, "", traits))
    return probes


def probe_entries(entries: Sequence[Entry], cache: Path | None, prober: Prober = on_threads) -> list[Probe]:
    try:
        with closing(_open_cache(cache)) as store:
            hashed = _hashed(store, list(dict.fromkeys(entry.uri for entry in entries)), prober)
            digests = [clip_digest(hashed[entry.uri].digest, entry.start_s, entry.end_s) for entry in entries]
            known = _decoded(store, dict(filter(itemgetter(0), zip(digests, entries, strict=True))), prober)
    except sqlite3.Error as error:
        raise RaysearchError(f"The cache {_CACHE_FILE} in {cache} failed ({error}). It is safe to delete.") from error
    return [
        known[digest]._replace(recording=hashed[entry.uri].digest) if digest else hashed[entry.uri]
        for digest, entry in zip(digests, entries, strict=True)
    ]


def _hashed(store: sqlite3.Connection, files: Sequence[str], prober: Prober) -> dict[str, Probe]:
    """By file. One whose size and times are as they were is not read again."""
    hashed, stamps = {}, dict(zip(files, uris.stamps(files), strict=True))
    for uri, stamp in stamps.items():
        if stamp and (row := store.execute("SELECT digest FROM files WHERE stamp = ?", [stamp]).fetchone()):
            hashed[uri] = Probe(row[0])
    unknown = [uri for uri in files if uri not in hashed]
    hashed.update(zip(unknown, chain.from_iterable(prober(hash_files, list(map(Source, unknown)))), strict=True))
    with store:
        kept = [(stamps[uri], hashed[uri].digest) for uri in unknown if stamps[uri] and hashed[uri].digest]
        store.executemany("REPLACE INTO files VALUES (?, ?)", kept)
    return hashed


def _decoded(store: sqlite3.Connection, entries: Mapping[str, Entry], prober: Prober) -> dict[str, Probe]:
    """Both by digest."""
    rows = (store.execute("SELECT * FROM probes WHERE digest = ?", [digest]).fetchone() for digest in entries)
    known = {row[0]: Probe._make((*row[:4], Traits(*row[4:]), "")) for row in rows if row}
    unknown = [Source(e.uri, e.start_s, e.end_s, digest) for digest, e in entries.items() if digest not in known]
    fresh: list[Probe] = []
    for batch in prober(decode_clips, unknown):
        fresh += batch
        with store:  # One transaction a batch: an interrupted run keeps what it has learnt.
            kept = [(*probe[:4], *probe.traits) for probe in batch if probe.digest]
            store.executemany(f"REPLACE INTO probes VALUES (?{', ?' * len(_COLUMNS)})", kept)
    return known | dict(zip((source.digest for source in unknown), fresh, strict=True))


def _open_cache(cache: Path | None) -> sqlite3.Connection:
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
    store = sqlite3.connect(cache / _CACHE_FILE if cache else ":memory:", timeout=60)
    store.execute("PRAGMA synchronous = OFF")  # Still atomic if the process dies; only a power cut can spoil it.
    store.execute(f"CREATE TABLE IF NOT EXISTS probes (digest TEXT PRIMARY KEY, {', '.join(_COLUMNS)})")
    store.execute("CREATE TABLE IF NOT EXISTS files (stamp BLOB PRIMARY KEY, digest)")
    return store


def clip_digest(file_digest: str, start_s: float | None, end_s: float | None) -> str:
    if not file_digest or (not start_s and end_s is None):
        return file_digest
    return hash_content(f"{file_digest} {start_s or 0.0} {end_s}".encode())


def hash_content(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
