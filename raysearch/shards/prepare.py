"""Brings the cache up to date: shards for whichever clips and front ends it lacks."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from raysearch.corpus.corpus import Clip
from raysearch.features.front_end import FrontEnd
from raysearch.shards.cache import lacking, needed, remove_abandoned, write_shard
from raysearch.shards.plan import ClipBatch, check_room, plan
from raysearch.shards.stages import Outcome


@dataclass(frozen=True)
class Prepared:
    """Both count pairs of distinct audio and front end."""

    computed: int
    reused: int


def prepare(
    clips: Sequence[Clip],
    front_ends: Iterable[FrontEnd],
    cache: Path,
    progress: Callable[[int, int], object] | None = None,
    gpus: int = 0,
    trained_on: Iterable[int] = (),
) -> Prepared:
    """Needs Ray, with CPUs that no trial holds, unless nothing is missing.

    `progress` hears how many of the missing pairs are done. Finished shards stay if the call is interrupted.
    """
    cache = cache.absolute()
    wanted = needed(clips, front_ends, trained_on)
    absent = lacking(wanted, cache)
    total = sum(map(len, absent.values()))
    prepared = Prepared(total, sum(map(len, wanted.values())) - total)
    if not total:
        return prepared

    import ray

    from raysearch.shards.shared import require_ray

    require_ray()
    for_gpus = {front_end: absent[front_end] for front_end in absent if gpus and front_end.wants_gpu}
    for_cpus = {front_end: absent[front_end] for front_end in absent if front_end not in for_gpus}
    cpus = max(int(ray.cluster_resources().get("CPU", 0)), 1)
    passes = [(plan(clips, for_cpus, cpus), 0), (plan(clips, for_gpus, gpus), gpus)]
    room = _Room([batch for batches, _ in passes for batch in batches], cache)
    remove_abandoned(absent, cache)

    from raysearch.shards.pipeline import run_batches

    done = 0
    report = progress or (lambda done, total: None)
    report(done, total)
    for batches, cards in filter(lambda each: each[0], passes):
        with closing(run_batches(batches, cache, cards)) as outcomes:
            for outcome in outcomes:
                for name, table in outcome.unwritten.items():
                    write_shard(table, cache / name)
                room.take(outcome)
                done += outcome.pairs
                report(done, total)
    return prepared


class _Room:
    """Checks the disk before any work, and again once an encoder's first batch shows how large its shards are."""

    def __init__(self, batches: Sequence[ClipBatch], cache: Path) -> None:
        self._cache = cache
        self._expected_bytes = sum(batch.expected_bytes for batch in batches)
        self._written_bytes = 0
        costly = [batch for batch in batches if batch.is_costly]
        self._costly_pairs = sum(batch.pairs for batch in costly)
        self._costly_seconds = sum(clip.seconds for batch in costly for clip in batch.clips)
        check_room(self._expected_bytes, cache)

    def take(self, outcome: Outcome) -> None:
        self._written_bytes += outcome.size_bytes
        if outcome.is_costly and self._costly_pairs > outcome.pairs:
            # The shards may grow with the clips or with their length: refuse only what is too large either way.
            share = max(outcome.pairs / self._costly_pairs, outcome.seconds / (self._costly_seconds or 1))
            check_room(max(self._expected_bytes, outcome.size_bytes / share), self._cache, self._written_bytes)
            self._costly_pairs = 0
