"""Commands that show and complete a sweep's results."""

import shutil
import sys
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
    from raysearch.cli.display import print_configurations, print_json
    from raysearch.records import Results
    from raysearch.reporting.standings import standings_text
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
        print(standings_text(results))
        print_configurations(results)


@app.command("list")
def list_sweeps(json: o.Json = False, workdir: o.Workdir = None) -> None:
    """Show the workdir's sweeps side by side, the latest first."""
    from raysearch.cli.display import print_json, print_overview
    from raysearch.sweeps.overview import overview

    sweeps = overview(api.workdir_path(workdir))
    if json:
        print_json(sweeps)
    elif sweeps:
        print_overview(sweeps)
    else:
        print(f"There are no sweeps in {api.workdir_path(workdir)}.")


@app.command(epilog="raysearch errors moods | head -20")
def errors(name: o.Name, model: o.Model = None, workdir: o.Workdir = None) -> None:
    """Print a CSV of every held-out clip, the most confidently wrong first. Bad labels gather at the top."""
    from raysearch.sweeps.outcome import errors_file

    store = api.open_sweep(name, workdir)
    results = store.results()
    with errors_file(store, results, model).open(encoding="utf-8", newline="") as file:
        shutil.copyfileobj(file, sys.stdout)
    if results.row(model).held_out != "folds" and not results.sweep.outer_folds:
        print(
            "Some training clips were never held out, and are not listed. A sweep with --cv lists all.", file=sys.stderr
        )


@app.command()
def robustness(
    name: o.Name,
    grid: o.Grid = None,
    test_corpora: o.TestCorpora = None,
    data: Annotated[str | None, typer.Option(help="The sweep's corpus, if it has moved.")] = None,
    workdir: o.Workdir = None,
) -> None:
    """Run or complete a sweep's robustness grid."""
    from raysearch.cli.display import print_robustness

    print_robustness(api.robustness(name, workdir=workdir, data=data, grid=grid, test_corpora=test_corpora or ()))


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
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 5000, or a free one.")] = None,
    workdir: o.Workdir = None,
    cluster: o.Cluster = None,
) -> None:
    """Serve MLflow on this machine's loopback address, opened on the runs."""
    from raysearch.tracking.ui import landing_url, serve_ui, usual_port

    def announce(url: str) -> None:
        print(f"MLflow is at {url}\nPress Ctrl-C to stop.", flush=True)

    port = usual_port() if port is None else port
    if cluster:
        with remote(cluster, None) as there:
            there.ui(port, lambda server: announce(landing_url(server, name)))
    else:
        serve_ui(api.workdir_path(workdir), port, name, announce)
