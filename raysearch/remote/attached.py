"""Brings a sweep home from a cluster or from storage, and into the local MLflow."""

from collections.abc import Callable
from pathlib import Path

from raysearch.errors import RaysearchError
from raysearch.records import Results
from raysearch.remote.cluster_sweeps import Remote
from raysearch.remote.storage import Storage
from raysearch.sweeps.publish import publish
from raysearch.sweeps.request import SweepRequest, check_name
from raysearch.sweeps.store import Store


def run_remotely(
    request: SweepRequest,
    workdir: Path,
    cluster: Path | None,
    address: str | None,
    on_output: Callable[[str], object] = lambda text: None,
) -> Results:
    """Submits a sweep, follows it to its end and pulls it."""
    store = Store(workdir, request.name)
    with Remote(cluster, address) as remote:
        remote.submit(request, workdir)
        for text in remote.follow(request.name):
            on_output(text)
        remote.pull(request.name, workdir)
    results = store.results()
    results.sweep.notes += filter(None, [publish(store)])
    return results


def pull_sweep(
    name: str, workdir: Path, cluster: Path | None, address: str | None, storage: str | None
) -> tuple[Store, str | None]:
    """The local copy, and a message if MLflow could not be brought up to date."""
    store = Store(workdir, check_name(name))
    if storage:
        stored = Storage(store, storage)
        if not stored.holds_sweep():
            raise RaysearchError(f"The storage holds no sweep '{name}'.")
        with store.locked():
            stored.fetch()
    elif cluster or address:
        with Remote(cluster, address) as remote:
            remote.pull(name, workdir)
    else:
        raise RaysearchError("Say where to pull from, with --cluster, --address or --storage.")
    return store, publish(store)
