"""One copy of a front end's features a node, however many trials read it."""

import threading
from collections.abc import Sequence
from pathlib import Path

import ray

from raysearch.corpus.corpus import Clip
from raysearch.features.frames import Frames
from raysearch.features.front_end import FrontEnd
from raysearch.shards.cache import read_frames


def require_ray() -> None:
    """Left to itself, Ray would start with its own defaults, open to the network."""
    if not ray.is_initialized():
        raise RuntimeError("Ray is not running: call this inside `cluster.session.connect`.")


class SharedFeatures:
    """Holds features in Ray's object store for as long as it lives. `ray.get` maps them read-only, uncopied."""

    def __init__(self, clips: Sequence[Clip], cache: Path) -> None:
        self._clips = clips
        self._cache = cache
        self._references: dict[FrontEnd, ray.ObjectRef[Frames]] = {}
        self._lock = threading.Lock()

    def reference(self, front_end: FrontEnd) -> "ray.ObjectRef[Frames]":
        """The features of every clip, in order. The first call for a front end reads its shards."""
        require_ray()
        with self._lock:
            if front_end not in self._references:
                self._references[front_end] = ray.put(read_frames(self._clips, front_end, self._cache))
            return self._references[front_end]
