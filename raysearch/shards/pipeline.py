"""Streams batches through Ray Data. A block is one row, which holds a pickled job or its outcome."""

import logging
import secrets
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray import cloudpickle

from raysearch.cluster.session import is_embedded
from raysearch.errors import RaysearchError
from raysearch.shards.plan import ClipBatch
from raysearch.shards.stages import Outcome, ShardJob, attach_local_audio, make_shards

_READERS = 4


def run_batches(batches: Sequence[ClipBatch], cache: Path, gpus: int = 0) -> Generator[Outcome, None, None]:
    """Outcomes as they finish. With `gpus`, the batches run on up to that many."""
    embedded, run = is_embedded(), secrets.token_hex(8)
    extraction = partial(make_shards, device="cuda" if gpus else "cpu", cache=cache if embedded else None)
    with _quiet_context():
        dataset = ray.data.from_blocks([_pack(ShardJob(batch, run)) for batch in batches])
        options: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow"}
        if not embedded:
            # Reading holds no CPU, since a head node often offers none.
            here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
            readers = ray.data.TaskPoolStrategy(size=_READERS)
            dataset = dataset.map_batches(
                _stage, fn_args=[attach_local_audio], compute=readers, num_cpus=0, label_selector=here, **options
            )
        if gpus:
            # Actors keep their network from batch to batch, and give the card's memory back when they end.
            pool = ray.data.ActorPoolStrategy(min_size=1, max_size=gpus)
            dataset = dataset.map_batches(_Actor, fn_args=[extraction], compute=pool, num_cpus=1, num_gpus=1, **options)
        else:
            dataset = dataset.map_batches(_stage, fn_args=[extraction], num_cpus=1, **options)
        try:
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for outcome in _unpack(block):
                    if isinstance(outcome, RaysearchError):
                        raise outcome
                    yield outcome
        finally:
            # An abandoned iterator would leave its tasks running until it is collected.
            if dataset._current_executor:
                dataset._current_executor.shutdown(force=False)


def _stage(block: pa.Table, step: Callable[[ShardJob], ShardJob | Outcome]) -> pa.Table:
    """A user's mistake travels on as data: raised, Ray Data would wrap it in tracebacks."""
    (job,) = _unpack(block)
    try:
        return _pack(job if isinstance(job, RaysearchError) else step(job))
    except RaysearchError as error:
        return _pack(RaysearchError(str(error)))


class _Actor:
    def __call__(self, block: pa.Table, step: Callable[[ShardJob], Outcome]) -> pa.Table:
        return _stage(block, step)


def _pack(item: object) -> pa.Table:
    return pa.table({"item": pa.array([cloudpickle.dumps(item)], pa.large_binary())})


def _unpack(block: pa.Table) -> list[Any]:
    return [cloudpickle.loads(item.as_buffer()) for item in block.column("item")]


@contextmanager
def _quiet_context() -> Iterator[None]:
    """Ray Data without its output."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray\.data")
        context = ray.data.DataContext.get_current().copy()
        context.enable_progress_bars = context.print_on_execution_start = context.use_legacy_dataset_ids = False
        context.target_max_block_size = None  # Batches are already bounded.
        stack.enter_context(ray.data.DataContext.current(context))
        logger = logging.getLogger("ray.data")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        yield
