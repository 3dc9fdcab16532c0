"""Hashes and checks a corpus's files on Ray's workers, where that is quicker than the driver's threads."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from raysearch.audio import uris
from raysearch.audio.traits import Traits
from raysearch.corpus.probe import Probe, Prober, Source, Step, on_threads
from raysearch.families.base import Hardware

if TYPE_CHECKING:
    import pyarrow as pa

LEAST_FILES = 5_000
"""Fewer take less time than starting the workers."""
_BATCH_FILES = 500


def prober(connect: Callable[[], Hardware], address: str | None) -> Prober:
    """`connect` is called only if Ray is needed."""

    def probe(step: Step, sources: Sequence[Source]) -> Iterator[list[Probe]]:
        # A cluster's workers cannot reach the head's files.
        if len(sources) < LEAST_FILES or (address and not all(uris.is_remote(source.uri) for source in sources)):
            yield from on_threads(step, sources)
            return
        largest = connect()
        from raysearch.cluster.fleet import Fleet
        from raysearch.shards.pipeline import Stage, clip_rows, run_stages

        blocks = [clip_rows(sources[at : at + _BATCH_FILES]) for at in range(0, len(sources), _BATCH_FILES)]
        with Fleet(largest) as fleet:
            for rows in run_stages(blocks, [Stage(partial(_probe_rows, step))], fleet, in_order=True):
                yield [Probe(**row | {"traits": Traits(**row["traits"])}) for row in rows.to_pylist()]

    return probe


def _probe_rows(step: Step, rows: "pa.Table") -> "pa.Table":
    import pyarrow as pa

    from raysearch.shards.pipeline import clips_in

    return pa.Table.from_pylist(
        [probe._asdict() | {"traits": probe.traits._asdict()} for probe in step(clips_in(rows))]
    )
