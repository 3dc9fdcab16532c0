"""One copy of a front end's features a node, however many trials read it."""

import secrets
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import ray

from raysearch.audio import uris
from raysearch.cluster.head import on_the_head
from raysearch.cluster.session import is_embedded
from raysearch.corpus.corpus import Clip, Indices
from raysearch.errors import RaysearchError
from raysearch.features.front_end import FrontEnd
from raysearch.features.treated import copy_of
from raysearch.redaction import redact
from raysearch.shards.cache import holding, read_values
from raysearch.shards.mapped import MappedFrames

_ON_EVERY_NODE = Path("~/.cache/raysearch/mapped")
_ABANDONED_AFTER_S = 2 * 24 * 3600
_CLEANING_S = 10


def require_ray() -> None:
    """Left to itself, Ray would start with its own defaults, open to the network."""
    if not ray.is_initialized():
        raise RuntimeError("Ray is not running: call this inside `cluster.session.connect`.")


class SharedFeatures:
    """Tells trials where features lie. The driver itself holds none. On leaving, each node's copy is deleted."""

    def __init__(self, clips: Sequence[Clip], trained_on: Indices, cache: Path | str, scratch: Path) -> None:
        """Only the clips `trained_on` have perturbed copies. On one machine, the copy is kept in `scratch`."""
        require_ray()
        self.cache, self._clips, self._trained_on = str(cache), clips, trained_on
        self._folder = (scratch / "mapped" if is_embedded() else _ON_EVERY_NODE) / secrets.token_hex(8)
        self._known: dict[FrontEnd, tuple[MappedFrames, ray.ObjectRef[MappedFrames]]] = {}

    def __enter__(self) -> Self:
        if is_embedded():  # What a killed run left.
            shutil.rmtree(self._folder.parent, ignore_errors=True)
        return self

    def __exit__(self, *_: object) -> None:
        if is_embedded():
            shutil.rmtree(self._folder.parent, ignore_errors=True)
        elif self._known:
            remove, nodes = ray.remote(num_cpus=0)(_remove), [node["NodeID"] for node in ray.nodes() if node["Alive"]]
            tasks = [remove.options(label_selector={"ray.io/node-id": node}).remote(self._folder) for node in nodes]
            ray.wait(tasks, num_returns=len(tasks), timeout=_CLEANING_S)

    def reference(self, front_end: FrontEnd, copies: int = 0) -> "ray.ObjectRef[MappedFrames]":
        """The rows are every clip in order, and then those of at least so many copies."""
        mapped = self._known[front_end][0] if front_end in self._known else None
        for copy in range(len(mapped.starts) // len(self._clips) if mapped else 0, copies + 1):
            mapped = self._extended(mapped, front_end, copy)
            self._known[front_end] = mapped, ray.put(mapped)
        return self._known[front_end][1]

    def _extended(self, mapped: MappedFrames | None, front_end: FrontEnd, copy: int) -> MappedFrames:
        """A clip without copies gets a row without frames, so that rows keep their numbers."""
        rows = self._trained_on if copy else np.arange(len(self._clips))
        digests = [self._clips[at].digest for at in rows]
        shards = holding(set(digests), copy_of(front_end, copy), self.cache)
        lengths = np.concatenate([np.zeros(0, np.int64), *(shard.frames for shard in shards)])
        places = {digest: at for at, digest in enumerate(digest for shard in shards for digest in shard.digests)}
        if absent := set(digests) - places.keys():
            raise RaysearchError(
                f"{redact(self.cache)} lacks the {front_end.key} features of {len(absent):,} clips. "
                "Run the command again to compute them."
            )
        mapped = mapped or self._empty(front_end, shards[0].uri)
        first, found = mapped.firsts[-1], [places[digest] for digest in digests]
        own_starts, own_lengths = np.zeros((2, len(self._clips)), np.int64)
        own_starts[rows], own_lengths[rows] = (first + np.cumsum(lengths) - lengths)[found], lengths[found]
        return replace(
            mapped,
            shards=[*mapped.shards, *(shard.uri for shard in shards)],
            firsts=np.append(mapped.firsts, first + np.cumsum([shard.frames.sum() for shard in shards])),
            starts=np.append(mapped.starts, own_starts),
            lengths=np.append(mapped.lengths, own_lengths),
        )

    def _empty(self, front_end: FrontEnd, a_shard: str) -> MappedFrames:
        home = None if is_embedded() or uris.is_remote(self.cache) else on_the_head()
        file, none = self._folder / f"{len(self._known)}.f32", np.zeros(0, np.int64)
        dimensions = read_values(a_shard, front_end.step).shape[1]
        return MappedFrames(file, [], np.zeros(1, np.int64), none, none, dimensions, front_end.step, home)


def _remove(folder: Path) -> None:
    """And any that a killed sweep left long ago. A running one touches its files at every fit."""
    for each in folder.expanduser().parent.glob("*"):
        with suppress(OSError):
            used_at = max(path.stat().st_mtime for path in (each, *each.iterdir()))
            if each.name == folder.name or time.time() - used_at > _ABANDONED_AFTER_S:
                shutil.rmtree(each)
