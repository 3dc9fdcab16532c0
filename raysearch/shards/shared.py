"""One copy of a front end's features a node, however many trials read it."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import ray

from raysearch.corpus.corpus import Clip, Indices
from raysearch.features.frames import Frames
from raysearch.features.front_end import FrontEnd
from raysearch.features.treated import copy_of
from raysearch.shards.cache import read_frames


def require_ray() -> None:
    """Left to itself, Ray would start with its own defaults, open to the network."""
    if not ray.is_initialized():
        raise RuntimeError("Ray is not running: call this inside `cluster.session.connect`.")


class SharedFeatures:
    """Holds features in Ray's object store for as long as it lives. `ray.get` maps them read-only, uncopied."""

    def __init__(self, clips: Sequence[Clip], cache: Path, trained_on: Indices | None = None) -> None:
        """Only the clips `trained_on` have perturbed copies."""
        self._clips, self._cache, self._trained_on = clips, cache, trained_on
        self._references: dict[FrontEnd, tuple[int, ray.ObjectRef[Frames]]] = {}
        self._lock = threading.Lock()

    def reference(self, front_end: FrontEnd, copies: int = 0) -> "ray.ObjectRef[Frames]":
        """The features of every clip in order, and then of at least so many copies. The first call reads the shards."""
        require_ray()
        with self._lock:
            if front_end not in self._references or self._references[front_end][0] < copies:
                parts = [read_frames(self._clips, front_end, self._cache)]
                parts += [self._copy(copy_of(front_end, copy + 1)) for copy in range(copies)]
                self._references[front_end] = copies, ray.put(Frames.joined(parts) if copies else parts[0])
            return self._references[front_end][1]

    def _copy(self, front_end: FrontEnd) -> Frames:
        """Any other clip gets a row without frames, so that rows keep their numbers."""
        assert self._trained_on is not None
        made = read_frames([self._clips[at] for at in self._trained_on], front_end, self._cache)
        starts, lengths = np.zeros((2, len(self._clips)), np.int64)
        starts[self._trained_on], lengths[self._trained_on] = made.starts, made.lengths
        return Frames(made.values, starts, lengths)
