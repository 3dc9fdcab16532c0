"""Streams batches through Ray Data. A block is one row, which holds a pickled job or its outcome."""

import logging
import secrets
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow as pa
import ray
import ray.data
from ray import cloudpickle

from raysearch.errors import RaysearchError
from raysearch.shards.plan import Batch
from raysearch.shards.stages import Job, Outcome, attach_local_audio, make_shards

_READERS = 4


def run_batches(batches: Sequence[Batch], cache: Path, gpus: int = 0) -> Generator[Outcome, None, None]:
    """Outcomes as they finish. With `gpus`, the batches run on up to that many."""
    embedded, run = _is_embedded(), secrets.token_hex(8)
    extraction = partial(make_shards, device="cuda" if gpus else "cpu", cache=cache if embedded else None)
    with _lean_context(embedded):
        dataset = ray.data.from_blocks([_pack(Job(batch, run)) for batch in batches])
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


def _stage(block: pa.Table, step: Callable[[Job], Job | Outcome]) -> pa.Table:
    """A user's mistake travels on as data: raised, Ray Data would wrap it in tracebacks."""
    (job,) = _unpack(block)
    try:
        return _pack(job if isinstance(job, RaysearchError) else step(job))
    except RaysearchError as error:
        return _pack(RaysearchError(str(error)))


class _Actor:
    def __call__(self, block: pa.Table, step: Callable[[Job], Outcome]) -> pa.Table:
        return _stage(block, step)


def _pack(item: object) -> pa.Table:
    return pa.table({"item": pa.array([cloudpickle.dumps(item)], pa.large_binary())})


def _unpack(block: pa.Table) -> list[Any]:
    return [cloudpickle.loads(item.as_buffer()) for item in block.column("item")]


def _is_embedded() -> bool:
    """Whether this process started Ray. A cluster that it joined may gain nodes at any moment."""
    return bool(ray._private.worker._global_node.head) and len(ray.nodes()) == 1


@contextmanager
def _lean_context(embedded: bool) -> Iterator[None]:
    """Ray Data without its output and, on one machine, without the helpers that serve a cluster."""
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
        if embedded:
            # Two actors, for the dashboard and the autoscaler, would take the workers that Ray has started ahead
            # of time, and the first batch would wait for them and for new workers. Ray has no switch for either.
            from ray.data._internal import stats
            from ray.data._internal.execution import streaming_executor
            from ray.data._internal.execution.interfaces import ExecutionResources

            # Told of twice the CPUs, Ray Data keeps the next task queued, and no core waits for the driver.
            resources = ray.cluster_resources()
            total = ExecutionResources.from_resource_dict(resources | {"CPU": 2 * resources["CPU"]})
            fixed_size = mock.Mock(get_total_resources=lambda: total, try_trigger_scaling=lambda: None)
            stack.enter_context(mock.patch.object(stats, "get_or_create_stats_actor", mock.Mock))
            stack.enter_context(
                mock.patch.object(streaming_executor, "create_cluster_autoscaler", return_value=fixed_size)
            )
        yield
