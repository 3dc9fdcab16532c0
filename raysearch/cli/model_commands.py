"""Commands that use a finished model. None of them starts Ray."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from raysearch import api
from raysearch.cli import shared_options as o
from raysearch.corpus.options import CorpusOptions

app = typer.Typer()
Files = Annotated[list[str], typer.Argument(help="Audio files, folders or tables.")]
Start = Annotated[str | None, typer.Option(help=CorpusOptions.model_fields["start_column"].description)]
End = Annotated[str | None, typer.Option(help=CorpusOptions.model_fields["end_column"].description)]
SpeakerColumn = Annotated[str | None, typer.Option(help=CorpusOptions.model_fields["speaker_column"].description)]
SpeakerPattern = Annotated[str | None, typer.Option(help=CorpusOptions.model_fields["speaker_pattern"].description)]
ScoreBy = Annotated[str | None, typer.Option(help=CorpusOptions.model_fields["score_by"].description)]


@app.command(epilog="raysearch predict moods clip.wav more-clips/ list.csv > predictions.csv")
def predict(
    source: o.Source,
    files: Files,
    model: o.Model = None,
    workdir: o.Workdir = None,
    start_column: Start = None,
    end_column: End = None,
    speaker_column: SpeakerColumn = None,
    speaker_pattern: SpeakerPattern = None,
    score_by: ScoreBy = None,
) -> None:
    """Print a CSV of path, prediction and probabilities. A clip that cannot be read is named, and the exit is 1."""
    from raysearch.corpus.read import list_audio
    from raysearch.reporting.spreadsheet import write_csv

    options = CorpusOptions(
        start_column=start_column,
        end_column=end_column,
        speaker_column=speaker_column,
        speaker_pattern=speaker_pattern,
        score_by=score_by,
    )
    clips, unreadable = list_audio(files, options), list[Exception]()
    predictor = api.load(source, model=model, workdir=workdir)
    unit = score_by if any(clip.unit for clip in clips) else None
    if predictions := predictor.predict(clips, on_unreadable=unreadable.append, score_by=unit):
        rows = ([made.path, *predictor.task.cells(made.answer), *[made.clips] * bool(unit)] for made in predictions)
        write_csv(sys.stdout, [unit or "path", *predictor.task.columns, *["clips"] * bool(unit)], rows)
    if unreadable:
        sys.exit("\n".join(f"Error: {error}" for error in unreadable))


@app.command()
def embed(
    source: o.Source,
    files: Files,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .parquet, .csv or .arff file. Default: print CSV.")
    ] = None,
    model: o.Model = None,
    workdir: o.Workdir = None,
    start_column: Start = None,
    end_column: End = None,
) -> None:
    """Write the representation that a model has learnt, for each clip."""
    from raysearch.corpus.read import list_audio
    from raysearch.reporting.embedding_files import check_format, write_embeddings, write_embeddings_csv

    if output:
        check_format(output)
    clips = list_audio(files, CorpusOptions(start_column=start_column, end_column=end_column))
    predictor = api.load(source, model=model, workdir=workdir)
    vectors = predictor.embed(clips)
    if output:
        write_embeddings(output, predictor.task, clips, vectors)
    else:
        write_embeddings_csv(sys.stdout, predictor.task, clips, vectors)


@app.command(epilog="raysearch evaluate moods other-corpus.csv --breakdown sex")
@o.with_corpus_options
def evaluate(
    source: o.Source,
    data: o.Data,
    model: o.Model = None,
    breakdown: o.Breakdown = None,
    json: o.Json = False,
    workdir: o.Workdir = None,
    **corpus: Any,
) -> None:
    """Score a model on the labelled clips of a corpus, less any that it learnt from."""
    from raysearch.cli.display import print_json, print_scores

    scores, notes = api.evaluate(source, data, model=model, workdir=workdir, breakdown=breakdown, **corpus)
    if json:
        print_json(scores.model_dump(mode="json") | {"values": scores.shown, "notes": notes})
    else:
        print_scores(scores, notes)
