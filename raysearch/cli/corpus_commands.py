"""Commands for what goes into a sweep: the corpus, its shards and the spaces."""

from typing import Annotated, Any

import typer

from raysearch import api
from raysearch.cli import shared_options as o

app = typer.Typer()


@app.command(epilog="raysearch inspect clips/ --speaker-pattern '^([^_]+)_'")
@o.with_corpus_options
def inspect(data: o.Data, json: o.Json = False, seed: o.Seed = 0, workdir: o.Workdir = None, **corpus: Any) -> None:
    """Show what was understood of a corpus, and what is wrong with it."""
    from raysearch.cli.display import print_corpus, print_json

    (print_json if json else print_corpus)(api.inspect(data, seed=seed, workdir=workdir, **corpus))


@app.command(epilog="raysearch prepare corpus.csv --space pretrained")
@o.with_corpus_options
def prepare(
    data: o.Data,
    spaces: o.Spaces = None,
    skip_spaces: o.SkipSpaces = None,
    budget: Annotated[str | None, typer.Option(help="That of the sweep to come, which picks the encoder.")] = None,
    augment: o.Augment = True,
    seed: o.Seed = 0,
    workdir: o.Workdir = None,
    **corpus: Any,
) -> None:
    """Compute a corpus's feature shards ahead of a sweep."""
    done, notes = api.prepare(
        data,
        spaces=spaces,
        skip_spaces=skip_spaces,
        budget=budget,
        augment=augment,
        seed=seed,
        workdir=workdir,
        **corpus,
    )
    print(*notes, f"Features (a clip through a front end): {done.computed} computed, {done.reused} cached.", sep="\n")


@app.command()
def spaces(
    names: Annotated[list[str] | None, typer.Argument(metavar="[SPACE]...", help="Built-in names or files.")] = None,
) -> None:
    """List the built-in search spaces, or check and show the named ones."""
    import yaml

    from raysearch.spaces.space_files import built_in_spaces, read_space
    from raysearch.spaces.yaml_file import read_yaml

    if not names:
        for name, path in built_in_spaces().items():
            print(f"{name:32} {' '.join(read_yaml(path).get('description', '').split())}")
        return
    for name in names:
        space = read_space(name)
        size = f"{space.size:,} combinations" if space.size else "a continuum of configurations"
        print(f"# {space.name} is valid: {len(space.parameters)} searched parameters, {size}.")
        print(yaml.safe_dump(space.document(), sort_keys=False, default_flow_style=None, allow_unicode=True))
