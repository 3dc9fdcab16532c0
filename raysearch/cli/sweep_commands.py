"""Commands that start, watch and stop sweeps."""

import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raysearch import api
from raysearch.cli import shared_options as o
from raysearch.errors import RaysearchError

if TYPE_CHECKING:
    from raysearch.remote.cluster_sweeps import Remote
    from raysearch.sweeps.request import SweepRequest

app = typer.Typer()
_METRIC_HELP = (
    "What to optimise. Classes: uar (the default), accuracy, f1, auc, recall, and for two also sensitivity and "
    "specificity. A scale: spearman (the default), pearson, ccc, mae, rmse. Several labels: auc by default."
)


@app.command()
def demo(workdir: o.Workdir = None) -> None:
    """Run the whole flow on a small synthetic corpus."""
    from raysearch.corpus.synthetic import write_synthetic_corpus
    from raysearch.sweeps.request import SweepRequest

    folder = api.workdir_path(workdir) / "demo-corpus"
    print(f"Making a synthetic corpus in {folder}. It is generated sound, so its scores say nothing of real speech.")
    manifest = write_synthetic_corpus(folder)
    _run(SweepRequest.parse(data=manifest, name="demo", spaces=["functionals", "transformer"], trials=4), workdir)


@app.command(epilog="raysearch sweep corpus.csv --budget 30m --speaker-column patient --score-by speaker")
@o.with_corpus_options
def sweep(
    data: o.Data,
    spaces: o.Spaces = None,
    skip_spaces: o.SkipSpaces = None,
    name: Annotated[str | None, typer.Option(help="Default: named after the corpus.")] = None,
    trials: Annotated[int | None, typer.Option(help="For each space. Default: 20 if --space is given.")] = None,
    budget: Annotated[
        str | None, typer.Option(help="For the whole command, like 30m. Default: 10m without --space.")
    ] = None,
    metric: Annotated[str | None, typer.Option(help=_METRIC_HELP)] = None,
    min_sensitivity: Annotated[
        float | None, typer.Option(help="For two classes: choose a threshold that finds this share of the positives.")
    ] = None,
    max_latency: Annotated[
        str | None, typer.Option(help="The winner's longest time for a clip on one core, like 20ms.")
    ] = None,
    max_size: Annotated[str | None, typer.Option(help="The largest size of the winner's bundle, like 5MB.")] = None,
    seed: o.Seed = 0,
    concurrency: Annotated[int | None, typer.Option(help="Trials at once. Default: as many as fit.")] = None,
    cv: Annotated[str | None, typer.Option(metavar="K|loso", help="Nest the search in outer speaker folds.")] = None,
    search_only: Annotated[bool, typer.Option("--search-only", help="Stop after the search, with dev scores.")] = False,
    official_dev: Annotated[
        bool, typer.Option("--official-dev", help="Rank on the dev split alone, not over folds.")
    ] = False,
    augment: o.Augment = True,
    select_robust: Annotated[
        bool, typer.Option("--select-robust", help="Count the perturbed score as much as the clean one.")
    ] = False,
    adapt_to_speaker: Annotated[
        bool, typer.Option("--adapt-to-speaker", help="Let the model use a speaker's other, unlabelled clips.")
    ] = False,
    breakdown: o.Breakdown = None,
    unlabelled: Annotated[str | None, typer.Option(help="More audio for autoencoders and codebooks.")] = None,
    test_corpora: o.TestCorpora = None,
    warm_start: Annotated[str | None, typer.Option(help="Start networks from this sweep or bundle.")] = None,
    robustness_grid: o.Grid = None,
    workdir: o.Workdir = None,
    storage: o.Storage = None,
    cluster: o.Cluster = None,
    address: o.Address = None,
    detach: Annotated[bool, typer.Option("--detach", help="Submit to the cluster and return.")] = False,
    **corpus: Any,
) -> None:
    """Search for the best model. The same command resumes; a larger --trials or --budget extends."""
    given = dict(locals())
    from raysearch.sweeps.request import SweepRequest

    known = {field.alias or name for name, field in SweepRequest.model_fields.items()} - {"corpus"}
    asked = {key: value for key, value in given.items() if key in known}
    request = SweepRequest.parse(**asked, **corpus)
    if cluster or address:
        _run_remotely(request, workdir, cluster, address, detach)
    elif detach:
        raise RaysearchError("--detach needs --cluster or --address.")
    else:
        _run(request, workdir)


@app.command(hidden=True)
def job(request_file: Path, workdir: o.Workdir = None) -> None:
    """What a submitted sweep runs on the cluster's head."""
    from raysearch.sweeps.request import SweepRequest

    _run(SweepRequest.model_validate_json(request_file.read_bytes()), workdir, address="auto")


@app.command()
def status(
    name: o.Name, workdir: o.Workdir = None, cluster: o.Cluster = None, address: o.Address = None, json: o.Json = False
) -> None:
    """Show how far a sweep has come."""
    from raysearch.cli.display import print_json
    from raysearch.sweeps.store import Status
    from raysearch.sweeps.watching import status_line

    if cluster or address:
        with remote(cluster, address) as there:
            now = Status.model_validate({"name": name} | there.status(name))
    else:
        now = api.open_sweep(name, workdir).live_status()
    if json:
        print_json(now.model_dump())
    else:
        print(f"{name}: {now.state}. {status_line(now)}" + (f"\n{now.error}" if now.error else ""))


@app.command()
def logs(name: o.Name, workdir: o.Workdir = None, cluster: o.Cluster = None, address: o.Address = None) -> None:
    """Print a remote sweep's output, or a local sweep's trials."""
    if cluster or address:
        with remote(cluster, address) as there:
            print(there.logs(name), end="")
        return
    from raysearch.cli.display import trial_line
    from raysearch.search.journal import read_trials

    for trial in read_trials(api.open_sweep(name, workdir).folder):
        print(trial_line(trial))


@app.command()
def stop(name: o.Name, workdir: o.Workdir = None, cluster: o.Cluster = None, address: o.Address = None) -> None:
    """Stop a running sweep. Its leader and its finished trials stay, and the same command resumes it."""
    if cluster or address:
        with remote(cluster, address) as there:
            there.stop(name)
    else:
        api.open_sweep(name, workdir).stop()
    print(f"Stopped {name}.")


@app.command()
def pull(
    name: o.Name,
    workdir: o.Workdir = None,
    cluster: o.Cluster = None,
    address: o.Address = None,
    storage: o.Storage = None,
) -> None:
    """Bring a sweep from a cluster or from storage into the workdir and the local MLflow."""
    from raysearch.remote.attached import pull_sweep

    store, problem = pull_sweep(name, api.workdir_path(workdir), cluster, address, storage)
    print(f"Pulled {name} to {store.folder}." + (f"\n{problem}" if problem else ""))


def remote(cluster: Path | None, address: str | None) -> "Remote":
    from raysearch.remote.cluster_sweeps import Remote

    return Remote(cluster, address)


def _run(request: "SweepRequest", workdir: Path | None, address: str | None = None) -> None:
    started_at = time.time()
    from raysearch.cli.display import print_results
    from raysearch.sweeps.watching import watching

    interrupted = f"Interrupted. `raysearch best {request.name}` shows the leader, and the same command resumes."
    with _on_interrupt(interrupted), watching() as watcher:
        from raysearch.remote.storage import storage_for
        from raysearch.sweeps.run import run_sweep

        folder = api.workdir_path(workdir)
        results = run_sweep(request, folder, address, watcher, started_at, storage_for(request, folder))
    print_results(results, workdir, is_local=address is None)


def _run_remotely(
    request: "SweepRequest", workdir: Path | None, cluster: Path | None, address: str | None, detach: bool
) -> None:
    from raysearch.cli.display import print_next_steps
    from raysearch.remote.attached import run_remotely

    later = f"Use `raysearch status`, `logs`, `stop` and `pull {request.name}` with the same --cluster or --address."
    if detach:
        with remote(cluster, address) as there:
            there.submit(request, api.workdir_path(workdir))
        print(f"Submitted {request.name}. {later}")
        return
    with _on_interrupt(f"Detached: once submitted, the sweep goes on. {later}"):
        results = run_remotely(
            request, api.workdir_path(workdir), cluster, address, lambda t: print(t, end="", flush=True)
        )
    print_next_steps(results, workdir)


@contextlib.contextmanager
def _on_interrupt(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(message, file=sys.stderr)
        raise typer.Exit(130) from None
