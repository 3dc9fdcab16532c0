"""The features of a sweep's spaces, each made when the budget asks for it."""

import time
from collections.abc import Callable, Iterable, Mapping

from raysearch.budget.costs import WORKERS_START_S
from raysearch.budget.spends import Extraction
from raysearch.features.front_end import FrontEnd
from raysearch.features.treated import with_copies
from raysearch.shards.cache import lacking, needed
from raysearch.shards.plan import extraction_seconds
from raysearch.shards.prepare import prepare
from raysearch.sweeps.sweep import Sweep

_TIMED_FOR_S = 10.0


class _TooSlowError(Exception):
    """Its argument is the seconds that the rest would take."""


class Extractions:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._clips = sweep, sweep.inputs.all_clips
        self._front_ends = {
            name: [with_copies(rung.front_ends(), rung.copies) for rung in space.rungs]
            for name, space in sweep.spaces.items()
        }
        self._trained_on = sweep.inputs.trained_on
        wanted = [front_end for rungs in self._front_ends.values() for rung in rungs for front_end in rung]
        seconds = {clip.digest: clip.seconds for clip in self._clips}
        self._lacking_audio_s = {
            front_end: sum(seconds[digest] for digest in digests)
            for front_end, digests in lacking(
                needed(self._clips, wanted, self._trained_on), sweep.features.cache
            ).items()
            if digests
        }

    def seconds(self, spaces: Mapping[str, int]) -> float:
        """For all that the spaces lack on those rungs, and the workers' new start; 0 if they lack nothing."""
        audio_s = {f: self._lacking_audio_s[f] for f in self._of(spaces) if f in self._lacking_audio_s}
        is_timed = self._sweep.clock.budget_s is not None
        return WORKERS_START_S + extraction_seconds(audio_s, self._sweep.hardware, is_timed) if audio_s else 0.0

    def run(self, extraction: Extraction) -> float | None:
        """None once done. If its pace shows that it would miss its deadline, the seconds that the rest would take."""
        first: list[tuple[float, int]] = []

        def watch(done: int, total: int) -> None:
            self._sweep.progress.advance(done, total)
            now = time.time()
            if done and not first:  # The first batch pays for loading.
                first.append((now, done))
            elif first and now - first[0][0] >= _TIMED_FOR_S and done < total:
                rest_s = (now - first[0][0]) / (done - first[0][1]) * (total - done)
                if now + rest_s > extraction.deadline:
                    raise _TooSlowError(rest_s)

        try:
            self.make(self._of(extraction.spaces), watch)
        except _TooSlowError as error:
            return float(error.args[0])
        return None

    def make(self, front_ends: Iterable[FrontEnd], watch: Callable[[int, int], None] | None = None) -> None:
        sweep, front_ends = self._sweep, list(front_ends)
        sweep.progress.stage("shards")
        watch = watch or sweep.progress.advance
        prepare(self._clips, front_ends, sweep.features.cache, watch, sweep.fleet, self._trained_on)
        for front_end in front_ends:
            self._lacking_audio_s.pop(front_end, None)

    def _of(self, spaces: Mapping[str, int]) -> list[FrontEnd]:
        return list(dict.fromkeys(each for space, rung in spaces.items() for each in self._front_ends[space][rung]))
