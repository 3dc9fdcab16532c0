"""Brings the cache up to date: shards for whichever clips and front ends it lacks."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from raysearch.audio import uris
from raysearch.corpus.corpus import Clip
from raysearch.features.front_end import FrontEnd
from raysearch.shards.cache import lacking, needed, remove_abandoned
from raysearch.shards.plan import check_room, plan

if TYPE_CHECKING:
    from raysearch.cluster.fleet import Fleet
    from raysearch.shards.pipeline import Stage


@dataclass(frozen=True)
class Prepared:
    """Both count pairs of distinct audio and front end."""

    computed: int
    reused: int


def prepare(
    clips: Sequence[Clip],
    front_ends: Iterable[FrontEnd],
    cache: Path | str,
    progress: Callable[[int, int], object] = lambda done, total: None,
    fleet: "Fleet | None" = None,
    trained_on: Iterable[int] = (),
) -> Prepared:
    """Needs Ray, with CPUs that no trial holds, unless nothing is missing. Without a `fleet` it uses no GPU.

    `progress` hears how many of the missing pairs are done. Finished shards stay if the call is interrupted.
    """
    cache = uris.absolute(str(cache))
    wanted = needed(clips, front_ends, trained_on)
    absent = lacking(wanted, cache)
    total = sum(map(len, absent.values()))
    prepared = Prepared(total, sum(map(len, wanted.values())) - total)
    if not total:
        return prepared

    from raysearch.cluster.capacity import present_hardware
    from raysearch.cluster.fleet import Fleet
    from raysearch.cluster.session import is_embedded
    from raysearch.shards.pipeline import run_stages
    from raysearch.shards.shared import require_ray
    from raysearch.shards.stages import wanted_rows

    require_ray()
    fleet = fleet or Fleet(present_hardware())
    hardware = fleet.hardware
    for_gpus = {front_end: absent[front_end] for front_end in absent if hardware.gpus and front_end.wants_gpu}
    for_cpus = {front_end: absent[front_end] for front_end in absent if front_end not in for_gpus}
    passes = {"cpu": plan(clips, for_cpus, hardware.cpus), "cuda": plan(clips, for_gpus, hardware.gpus)}
    check_room(sum(batch.expected_bytes for batches in passes.values() for batch in batches), cache, is_embedded())
    remove_abandoned(absent, cache)

    done = 0
    progress(done, total)
    for device, batches in filter(itemgetter(1), passes.items()):
        stages = _stages(absent, device, cache, is_embedded())
        with closing(run_stages(list(map(wanted_rows, batches)), stages, fleet)) as written:
            for shards in written:
                done += sum(shards.column("clips").to_pylist())
                progress(done, total)
    return prepared


def _stages(front_ends: Iterable[FrontEnd], device: str, cache: str, is_one_node: bool) -> "list[Stage]":
    """No audio and no features pass through the driver."""
    from raysearch.shards.pipeline import Stage
    from raysearch.shards.stages import feature_rows, with_local_audio, write_shards

    run, by_key = secrets.token_hex(8), {front_end.key: front_end for front_end in front_ends}
    extract = partial(feature_rows, front_ends=by_key, device=device, run=run)
    write = partial(write_shards, cache=cache)
    workers: Literal["cpus", "gpus"] = "gpus" if device == "cuda" else "cpus"
    reading = [] if is_one_node else [Stage(partial(with_local_audio, run=run), "head")]
    if is_one_node or uris.is_remote(cache):
        return [*reading, Stage(lambda rows: write(extract(rows)), workers)]
    return [*reading, Stage(extract, workers), Stage(write, "head")]
