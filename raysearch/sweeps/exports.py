"""What a sweep adds to an export: the best row that can be exported, and what int8 weights cost on dev."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from raysearch.corpus.corpus import Corpus
from raysearch.corpus.waveforms import waveform_of
from raysearch.errors import RaysearchError
from raysearch.evaluation.metrics import measure
from raysearch.exporting.graph import obstacles
from raysearch.exporting.onnx_file import Exported, Graphs, run
from raysearch.models.bundle import Bundle, read_bundle
from raysearch.models.decisions import Units
from raysearch.records import WINNER, ModelResult, Results
from raysearch.reporting.spreadsheet import read_csv
from raysearch.sweeps.outcome import errors_file
from raysearch.sweeps.store import Store
from raysearch.sweeps.stored_corpus import read_for_sweep

_MOST_CLIPS = 500


def export_bundle(bundle: Bundle, path: Path, int8: bool, store: Store | None, model: str | None) -> Exported:
    """`store` is the sweep whose row `model` it is, if any."""
    if path.is_dir():
        raise RaysearchError(f"{path} is a folder. Name the file to write, like {path / 'model.onnx'}.")
    if members := obstacles(bundle):
        raise RaysearchError(
            f"This model cannot be exported, because of {', '.join(members)}. Only pretrained encoders, and networks "
            f"that read Mel bands or MFCCs, can. {_alternative(store, model) if store else ''}".strip()
        )
    graphs = Graphs(bundle, int8)
    exported = graphs.write(path)
    if int8 and store is None:
        exported.notes.append("To learn what int8 costs in dev score, export by the sweep's name.")
    elif int8 and store:
        try:
            before, after, clips = _dev_scores(store, model, graphs)
        except RaysearchError as error:
            exported.notes.append(f"What int8 costs in dev score is unknown: {error}")
        else:
            exported.dev_change, metric = after - before, store.results().sweep.ranked_by
            exported.notes.append(
                f"On {clips} dev clips, int8 takes {metric} from {before:.3f} to {after:.3f} ({after - before:+.3f})."
            )
    return exported


def _alternative(store: Store, model: str | None) -> str:
    results = store.results()
    metric, wanted = results.sweep.ranked_by, results.row(model)
    for row in results.models:
        if row.bundle and row.name != WINNER and not obstacles(read_bundle(store.folder / row.bundle)):
            own, theirs = row.dev.values[metric], wanted.dev.values[metric]
            return (
                f"The best row that can is {row.name}, whose dev {metric} is {own:.3f} against {theirs:.3f} "
                f"({own - theirs:+.3f}): add --model {shlex.quote(row.name)}"
            )
    return "No row of this sweep can." if results.is_finished else "The other rows get their models when it ends."


def _dev_scores(store: Store, model: str | None, graphs: Graphs) -> tuple[float, float, int]:
    """Without and with int8, and the number of dev clips.

    The final model has learnt from dev, and would be right whatever its rounding. So each clip's held-out
    prediction is moved by as much as the rounding moves the final model's.
    """
    results, settings = store.results(), store.settings()
    corpus, task = read_for_sweep(settings.request, store, []), results.sweep.task
    if corpus.fingerprint != settings.record.fingerprint:
        raise RaysearchError("The corpus has changed since the sweep.")
    held_out = _held_out(store, results, results.row(model), corpus)
    dev = [at for at in corpus.indices("dev") if at in held_out]
    units = Units.named([corpus.clips[at].unit for at in dev])
    most = max(_MOST_CLIPS * len(units.firsts) // len(dev), 1)
    dev = [
        at
        for at, kept in zip(
            dev, np.random.default_rng(0).permutation(len(units.firsts))[units.of_clip] < most, strict=True
        )
        if kept
    ]
    clips = [corpus.clips[at] for at in dev]
    exact, rounded = (
        task.outputs_for(run(graph, (waveform_of(clip) for clip in clips))) for graph in (graphs.exact, graphs.asked)
    )
    outputs, units = task.outputs_for(np.array([held_out[at] for at in dev])), Units.named([c.unit for c in clips])
    before, after = (
        measure(results.sweep.ranked_by, task, corpus.targets[dev][units.firsts], units.mean(each))
        for each in (outputs, outputs + rounded - exact)
    )
    return before, after, len(dev)


def _held_out(store: Store, results: Results, row: ModelResult, corpus: Corpus) -> dict[int, Sequence[float]]:
    """By clip."""
    places = {(clip.path, clip.start_s or 0.0, clip.end_s or 0.0): at for at, clip in enumerate(corpus.clips)}
    with errors_file(store, results, row.name).open(encoding="utf-8", newline="") as file:
        return {
            places[cells["path"], float(cells.get("start") or 0), float(cells.get("end") or 0)]: [
                float(cells[column]) for column in corpus.task.number_columns
            ]
            for cells in read_csv(file)
        }
