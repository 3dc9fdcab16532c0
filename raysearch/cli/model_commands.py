"""Commands that use a finished model. None of them starts Ray."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from raysearch import api
from raysearch.cli import shared_options as o
from raysearch.corpus.options import CorpusOptions
from raysearch.errors import RaysearchError

app = typer.Typer()
Files = Annotated[list[str], typer.Argument(help="Audio files, folders or tables.")]


@app.command(epilog="raysearch predict moods call.mp3 --window 3s --hop 1s > timeline.csv")
@o.with_corpus_options
def predict(
    source: o.Source,
    files: Files,
    model: o.Model = None,
    window: Annotated[str | None, typer.Option(help="Predict a timeline, in windows of this length, like 3s.")] = None,
    hop: Annotated[str | None, typer.Option(help="From one window's start to the next. Default: a window.")] = None,
    audacity: Annotated[Path | None, typer.Option(help="Also write one recording's labels for Audacity here.")] = None,
    workdir: o.Workdir = None,
    **corpus: Any,
) -> None:
    """Print a CSV of path, prediction and probabilities. A clip that cannot be read is named, and the exit is 1."""
    from raysearch.corpus.read import list_audio
    from raysearch.files import write_atomically
    from raysearch.reporting.predictions import audacity_labels, write_predictions

    clips, unreadable = list_audio(files, CorpusOptions.parse(corpus)), list[Exception]()
    unit = corpus["score_by"] if any(clip.unit for clip in clips) else None
    if audacity and (unit or len({clip.uri for clip in clips}) > 1):
        raise RaysearchError("--audacity labels one recording: give one file, or its segments, and no --score-by.")
    if audacity and audacity.exists() and any(Path(each).resolve() == audacity.resolve() for each in files):
        raise RaysearchError(f"--audacity would overwrite {audacity}, which is an input. Name another file.")
    predictor = api.load(source, model=model, workdir=workdir)
    needs_times = audacity and window is None and any(clip.start_s is clip.end_s is None for clip in clips)
    length = predictor.usual_s if needs_times else window
    if made := predictor.predict(clips, on_unreadable=unreadable.append, window=length, hop=hop, score_by=unit):
        write_predictions(sys.stdout, predictor.task, made, unit)
        if audacity:
            write_atomically(audacity, audacity_labels(predictor.task, made))
    if unreadable:
        sys.exit("\n".join(f"Error: {error}" for error in unreadable))


@app.command()
@o.with_corpus_options
def embed(
    source: o.Source,
    files: Files,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .parquet, .csv or .arff file. Default: print CSV.")
    ] = None,
    model: o.Model = None,
    workdir: o.Workdir = None,
    **corpus: Any,
) -> None:
    """Write the representation that a model has learnt, for each clip."""
    from raysearch.corpus.read import list_audio
    from raysearch.reporting.embedding_files import check_format, write_embeddings, write_embeddings_csv

    if output:
        check_format(output)
    clips = list_audio(files, CorpusOptions.parse(corpus))
    predictor = api.load(source, model=model, workdir=workdir)
    vectors = predictor.embed(clips)
    if output:
        write_embeddings(output, predictor.task, clips, vectors)
    else:
        write_embeddings_csv(sys.stdout, predictor.task, clips, vectors)


@app.command(epilog="raysearch export moods -o moods.onnx")
def export(
    source: o.Source,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write, like model.onnx.")],
    model: o.Model = None,
    int8: Annotated[bool, typer.Option("--int8", help="Store the networks' weights in one byte each.")] = False,
    workdir: o.Workdir = None,
) -> None:
    """Write a model as one ONNX file, from waveform to probabilities or values."""
    print(api.export(source, output, model=model, int8=int8, workdir=workdir))


@app.command(epilog="raysearch register moods --model transformer")
def register(name: o.Name, model: o.Model = None, workdir: o.Workdir = None) -> None:
    """Put a row of the leaderboard in MLflow's model registry, and print the URI to serve it by."""
    print(api.register(name, model=model, workdir=workdir))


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
