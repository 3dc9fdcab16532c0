"""Streams rows of clips through Ray Data."""

import logging
import os
import queue
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from statistics import median_high
from typing import Any, Literal

import pyarrow as pa
import ray
import ray.data
from ray.exceptions import RayError

from raysearch.cluster.fleet import Fleet
from raysearch.cluster.head import TASKS_ON_THE_HEAD, on_the_head
from raysearch.corpus.probe import Source
from raysearch.errors import RaysearchError
from raysearch.families.base import Resources

_BUSY = "busy_s"
_TIMES = [(name, pa.float64()) for name in ("start_s", "end_s")]
# A file's name need not be valid text.
_CLIPS = pa.schema(
    [("uri", pa.binary()), *_TIMES, ("digest", pa.string()), ("path", pa.string()), ("seconds", pa.float64())]
)


@dataclass(frozen=True)
class Stage:
    """From one block of rows to another."""

    function: Callable[[pa.Table], pa.Table]
    on: Literal["cpus", "gpus", "head"] = "cpus"


def clip_rows(clips: Sequence[Source]) -> pa.Table:
    uris, *others = zip(*clips, strict=True)
    return pa.table([list(map(os.fsencode, uris)), *map(list, others)], schema=_CLIPS)


def clips_in(rows: pa.Table) -> list[Source]:
    uris, *others = (rows.column(name).to_pylist() for name in Source._fields)
    return list(map(Source, map(os.fsdecode, uris), *others))


def run_stages(
    blocks: Sequence[pa.Table], stages: Sequence[Stage], fleet: Fleet, in_order: bool = False
) -> Generator[pa.Table, None, None]:
    """The last stage's blocks, as they finish."""
    gpus = min(fleet.hardware.gpus, len(blocks)) if any(stage.on == "gpus" for stage in stages) else 0
    fleet.want(gpus or len(blocks), gpus)
    fleet.await_cpu()
    with _quiet_context(in_order):
        dataset = ray.data.from_blocks(list(blocks))
        for stage in stages:
            dataset = _mapped(dataset, stage, fleet, median_high(map(len, blocks)))
        try:
            for block in _watched(
                dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0), fleet
            ):
                fleet.count(Resources(gpus=min(gpus, 1)), _busy_s(block))
                yield block.drop_columns(_BUSY)
        except RayError as error:
            raise _users_error(error) or error from None
        finally:
            fleet.want(0)
            # An abandoned iterator would leave its tasks running until it is collected.
            if dataset._current_executor:
                dataset._current_executor.shutdown(force=False)


def _mapped(dataset: Any, stage: Stage, fleet: Fleet, usual_rows: int) -> Any:
    options: dict[str, Any] = {"fn_args": [stage], "batch_size": None, "batch_format": "pyarrow"}
    if stage.on == "head":
        return dataset.map_batches(
            _timed, compute=ray.data.TaskPoolStrategy(size=TASKS_ON_THE_HEAD), **on_the_head(), **options
        )
    if stage.on == "gpus":
        # Actors keep their network from batch to batch, and give the card's memory back when they end.
        pool = ray.data.ActorPoolStrategy(min_size=1, max_size=fleet.hardware.gpus)
        options["batch_size"] = usual_rows  # Ray insists on one, and so may cut and join the blocks.
        return dataset.map_batches(_Actor, compute=pool, num_cpus=1, num_gpus=1, **options)
    tasks = ray.data.TaskPoolStrategy(size=None if fleet.is_alone else max(fleet.cpus_within_reach(0), 1))
    return dataset.map_batches(_timed, compute=tasks, num_cpus=1, **options)


def _timed(rows: pa.Table, stage: Stage) -> pa.Table:
    """Each row carries its share of the workers' time along."""
    began = time.time()
    made = stage.function(rows.select([name for name in rows.column_names if name != _BUSY]))
    busy_s = _busy_s(rows) + (stage.on != "head") * (time.time() - began)
    return made.append_column(_BUSY, pa.repeat(busy_s / len(made), len(made)))


def _busy_s(rows: pa.Table) -> float:
    return sum(rows.column(_BUSY).to_pylist()) if _BUSY in rows.column_names else 0.0


class _Actor:
    def __call__(self, rows: pa.Table, stage: Stage) -> pa.Table:
        return _timed(rows, stage)


def _watched(blocks: Any, fleet: Fleet) -> Iterator[pa.Table]:
    """Ray Data would wait for workers without limit and without a word, so it waits on another thread."""
    arrived: queue.SimpleQueue[pa.Table | BaseException | None] = queue.SimpleQueue()

    def collect() -> None:
        try:
            for block in blocks:
                arrived.put(block)
        except BaseException as error:
            arrived.put(error)
        arrived.put(None)

    threading.Thread(target=collect, daemon=True).start()
    while True:
        fleet.tick()
        with suppress(queue.Empty):
            if (item := arrived.get(timeout=0.25)) is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item


def _users_error(error: BaseException | None) -> RaysearchError | None:
    """Without the tracebacks that Ray wraps it in."""
    cause = getattr(error, "cause", None)
    return RaysearchError(str(cause)) if isinstance(cause, RaysearchError) else None


@contextmanager
def _quiet_context(in_order: bool) -> Iterator[None]:
    """Ray Data without its output."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray\.data")
        context = ray.data.DataContext.get_current().copy()
        context.enable_progress_bars = context.print_on_execution_start = context.use_legacy_dataset_ids = False
        context.target_max_block_size = None  # Batches are already bounded.
        context.raise_original_map_exception, context.execution_options.preserve_order = True, in_order
        stack.enter_context(ray.data.DataContext.current(context))
        logger = logging.getLogger("ray.data")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        yield
