"""Options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from raysearch.corpus.options import CorpusOptions, flag

Data = Annotated[str, typer.Argument(help="A table with path and label columns, or a folder. May be a URI.")]
Name = Annotated[str, typer.Argument(help="The sweep's name.")]
Source = Annotated[str, typer.Argument(metavar="NAME|BUNDLE", help="A sweep's name, or a bundle's folder.")]
Workdir = Annotated[
    Path | None,
    typer.Option(help="Where sweeps, shards and MLflow live. Default: $RAYSEARCH_WORKDIR or ./raysearch-runs."),
]
Spaces = Annotated[
    list[str] | None,
    typer.Option("--space", help="A built-in space or a YAML file; repeatable. Default: every family."),
]
SkipSpaces = Annotated[list[str] | None, typer.Option("--skip-space", help="Leave a space out; repeatable.")]
Augment = Annotated[bool, typer.Option(help="Train on perturbed copies of the clips too.")]
Seed = Annotated[int, typer.Option(help="Seeds the splits, the sampler and the fits.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Model = Annotated[str | None, typer.Option(help="A row of the sweep's leaderboard. Default: the winner.")]
Breakdown = Annotated[list[str] | None, typer.Option(help="Break the scores down by this column; repeatable.")]
TestCorpora = Annotated[list[str] | None, typer.Option("--test-corpus", help="Also score on this corpus; repeatable.")]
Grid = Annotated[str | None, typer.Option("--robustness-grid", help="A YAML file of robustness conditions.")]
Cluster = Annotated[Path | None, typer.Option(help="The cluster's file, as given to `ray up`.")]
Address = Annotated[str | None, typer.Option(help="The URL of a cluster's Ray Jobs server.")]
Storage = Annotated[str | None, typer.Option(help="A URI or folder that keeps a copy of the sweep as it is made.")]
_METAVARS = {"task": "classification|regression"}


def with_corpus_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Gives a command that ends in `**corpus` one option for each field of `CorpusOptions`."""
    signature = inspect.signature(command)
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=typer.Option(field.default, flag(name), help=field.description, metavar=_METAVARS.get(name)),
            annotation=bool if field.annotation is bool else list[str] | None if name == "label_column" else str | None,
        )
        for name, field in CorpusOptions.model_fields.items()
        if field.description
    ]
    own = list(signature.parameters.values())[:-1]
    command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    command.__annotations__ |= {parameter.name: parameter.annotation for parameter in added}
    return command
