"""The command that checks a machine or a cluster before a sweep."""

import json
import sys
from typing import Annotated

import typer

from raysearch import api
from raysearch.cli import shared_options as o
from raysearch.cli.sweep_commands import remote

app = typer.Typer()


@app.command(epilog="raysearch doctor --cluster cluster.yaml --storage s3://bucket/runs")
def doctor(
    cluster: o.Cluster = None,
    address: o.Address = None,
    storage: Annotated[str | None, typer.Option(help="Also check this URI or folder.")] = None,
    workdir: o.Workdir = None,
    as_job: Annotated[bool, typer.Option("--as-job", hidden=True)] = False,
) -> None:
    """Check the GPU, encoder, storage, MLflow and disk on each kind of node. The exit is 1 if any check fails."""
    from raysearch.reporting.console import table_text

    if cluster or address:
        with remote(cluster, address) as there:
            findings = there.examine(storage)
    else:
        from raysearch.cluster.doctor import examine

        findings = [list(each) for each in examine("auto" if as_job else None, storage, api.workdir_path(workdir))]
    if as_job:
        print(json.dumps(findings))
        return
    print(table_text(["node", "check", "verdict", "detail"], findings))
    if any(verdict == "failed" for _, _, verdict, _ in findings):
        sys.exit(1)
