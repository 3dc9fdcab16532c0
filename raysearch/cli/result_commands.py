"""Commands that show and complete a sweep's results."""

from pathlib import Path
from typing import Annotated

import typer

from raysearch import api
from raysearch.cli import shared_options as o
from raysearch.cli.sweep_commands import remote

app = typer.Typer()


@app.command()
def best(
    name: o.Name, json: o.Json = False, workdir: o.Workdir = None, cluster: o.Cluster = None, address: o.Address = None
) -> None:
    """Show the leaderboard and the best configurations."""
    from raysearch.cli.display import print_configurations, print_json, print_leaderboard
    from raysearch.records import Results
    from raysearch.reporting.summary import summarise
    from raysearch.sweeps.store import RESULTS

    if cluster or address:
        with remote(cluster, address) as there:
            results = Results.model_validate_json(there.read(name, RESULTS))
    else:
        results = api.open_sweep(name, workdir).results()
    if json:
        print_json(summarise(results))
    else:
        print_leaderboard(results)
        print_configurations(results)


@app.command()
def robustness(
    name: o.Name,
    grid: o.Grid = None,
    test_corpora: o.TestCorpora = None,
    data: Annotated[str | None, typer.Option(help="The sweep's corpus, if it has moved.")] = None,
    workdir: o.Workdir = None,
) -> None:
    """Run or complete a sweep's robustness grid."""
    from raysearch.cli.display import print_robustness, watching

    with watching() as watcher:
        results = api.robustness(
            name, workdir=workdir, data=data, grid=grid, test_corpora=test_corpora or (), progress=watcher
        )
    print_robustness(results)


@app.command()
def report(
    name: o.Name,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: in the sweep's folder.")] = None,
    workdir: o.Workdir = None,
) -> None:
    """Write a sweep's report as one self-contained HTML file."""
    print(api.report(name, workdir=workdir, output=output))


@app.command()
def ui(
    name: Annotated[str | None, typer.Argument(help="The sweep to open. Default: the latest.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 5000,
    workdir: o.Workdir = None,
    cluster: o.Cluster = None,
) -> None:
    """Serve MLflow on this machine's loopback address, opened on the runs."""
    from raysearch.tracking.ui import landing_url, serve_ui

    def announce(url: str) -> None:
        print(f"MLflow is at {url}\nPress Ctrl-C to stop.", flush=True)

    if cluster:
        with remote(cluster, None) as there:
            there.ui(port, lambda server: announce(landing_url(server, name)))
    else:
        serve_ui(api.workdir_path(workdir), port, name, announce)
