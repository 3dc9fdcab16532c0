"""The test stage, once every choice is made: bundles, predictions and the leaderboard."""

import io
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import ray

from raysearch.corpus.corpus import Indices
from raysearch.corpus.task import Outputs
from raysearch.evaluation.compare import verdicts
from raysearch.evaluation.metrics import sign
from raysearch.evaluation.scores import Scores
from raysearch.execution import predictions
from raysearch.execution.tasks import Call
from raysearch.files import file_name, write_atomically
from raysearch.models.bundle import write_bundle
from raysearch.models.composite import Composite, front_ends
from raysearch.models.evaluate import score_clips
from raysearch.models.predictor import predictions_from
from raysearch.records import MAIN_FOLD, WINNER, ModelResult, Results
from raysearch.reporting.spreadsheet import write_csv
from raysearch.search.study import Study
from raysearch.sweeps.candidates import Candidate, standing
from raysearch.sweeps.selection import Selection
from raysearch.sweeps.state import Sweep
from raysearch.sweeps.variant_tables import tables

_CHUNK_CLIPS = 256
_MIXED_EVIDENCE = (
    "Dev scores that were measured in different ways do not compare. "
    "A model with weaker evidence wins only if it is clearly better on the same clips."
)


def search_results(sweep: Sweep, studies: Sequence[Study]) -> Results:
    """The leaderboard of a sweep that stops after its search."""
    dev_clips, metric = len(sweep.inputs.partitions[MAIN_FOLD].dev), sweep.inputs.metric
    rows = [
        ModelResult(
            name=study.space.name,
            kind="space",
            config=study.best[0].config,
            chosen=study.best[0].chosen,
            trials=len(study.records),
            trial=study.best[0].number,
            held_out="search",
            dev=Scores(clips=dev_clips, values={metric: study.best[0].score or 0.0}),
        )
        for study in studies
        if study.best
    ]
    return Results(sweep=sweep.settings.record, models=sorted(rows, key=lambda r: -sign(metric) * r.dev.values[metric]))


def final_models(selections: Mapping[str, Selection]) -> dict[str, dict[str, Composite]]:
    """By fold and leaderboard name."""
    return {
        fold: selection.models | ({WINNER: selection.models[selection.winner]} if len(selections) > 1 else {})
        for fold, selection in selections.items()
    }


def bundle_path(fold: str, name: str) -> Path:
    """Relative to the sweep's folder."""
    return (Path() if fold == MAIN_FOLD else Path("folds", fold)) / "bundles" / file_name(name)


def test_results(sweep: Sweep, studies: Sequence[Study], selections: Mapping[str, Selection]) -> Results:
    sweep.progress.stage("test")
    main, models = selections[MAIN_FOLD], final_models(selections)
    order = sorted(main.rows, key=lambda name: (name != main.winner, standing(main.rows[name])))
    searched = {study.space.name: study for study in studies if study.fold == MAIN_FOLD}
    rows = [_row(sweep, name, main.rows[name], searched.get(name)) for name in order]
    if WINNER in models[MAIN_FOLD]:
        procedure = {"name": WINNER, "kind": "selection", "members": {main.winner: 1.0}, "importances": {}}
        rows.insert(0, rows[0].model_copy(update=procedure, deep=True))

    clips, outputs = _predict_test(sweep, models, [row.name for row in rows])
    is_scored = bool((~np.isnan(sweep.corpus.targets[clips])).any())
    for row in rows:
        row.bundle = bundle_path(MAIN_FOLD, row.name).as_posix()
        for fold in models if row.name in outputs else [MAIN_FOLD]:
            folder = sweep.store.folder / bundle_path(fold, row.name)
            write_bundle(folder, sweep.corpus.task, models[fold][row.name], self_contained=fold == MAIN_FOLD)
        row.size_bytes = sum(f.stat().st_size for f in (sweep.store.folder / row.bundle).rglob("*") if f.is_file())
        if row.name in outputs:
            row.predictions = f"predictions/{file_name(row.name)}.csv"
            _write_predictions(sweep, sweep.store.folder / row.predictions, clips, outputs[row.name])
            row.test = _scores(sweep, clips, outputs[row.name]) if is_scored else None

    if is_scored:
        rivals = [row.name for row in rows[1:] if row.name != main.winner and row.name in outputs]
        ranked = [(name, outputs[name]) for name in [rows[0].name, *rivals]]
    else:
        clips = sweep.inputs.partitions[MAIN_FOLD].dev
        ranked = [(name, main.rows[name].outputs_on(clips)) for name in order]
    corpus, split = sweep.corpus, "test" if is_scored else "dev"
    judged = verdicts(
        sweep.inputs.metric,
        corpus.task,
        corpus.targets[clips],
        corpus.groups[clips],
        ranked,
        split,
        sweep.settings.record.seed,
    )
    if len({row.held_out for row in rows}) > 1:
        judged.append(_MIXED_EVIDENCE)
    return Results(
        sweep=sweep.settings.record.model_copy(deep=True),
        models=rows,
        verdicts=judged,
        tables=tables(sweep, studies, rows),
    )


def drop_outdated(folder: Path, results: Results, folds: Sequence[str]) -> None:
    """Removes the bundles and predictions of fusions that an extended search no longer has."""
    current = {folder / bundle_path(fold, row.name) for row in results.models for fold in folds}
    for bundle in {*folder.glob("bundles/*"), *folder.glob("folds/*/bundles/*")} - current:
        shutil.rmtree(bundle, ignore_errors=True)
    for file in set(folder.glob("predictions/*.csv")) - {folder / (row.predictions or "") for row in results.models}:
        file.unlink()


def _row(sweep: Sweep, name: str, candidate: Candidate, study: Study | None) -> ModelResult:
    robust = candidate.robust_score
    return ModelResult(
        name=name,
        kind=candidate.kind,
        config=candidate.trial.config if candidate.trial else None,
        chosen=candidate.chosen,
        trials=len(study.records) if study else 0,
        trial=candidate.trial.number if candidate.trial else None,
        members={member.name: weight for member, weight in candidate.members.items()},
        held_out=candidate.held_out,
        dev=_scores(sweep, candidate.clips, candidate.outputs),
        dev_robust=None if robust is None else sign(sweep.inputs.metric) * robust,
        importances=study.importances() if study else {},
    )


def _scores(sweep: Sweep, clips: Indices, outputs: Outputs) -> Scores:
    request = sweep.inputs.request
    return score_clips(sweep.corpus, clips, outputs, request.breakdown, request.seed)


def _predict_test(
    sweep: Sweep, models: Mapping[str, Mapping[str, Composite]], names: Sequence[str]
) -> tuple[Indices, dict[str, Outputs]]:
    """The test clips of all folds, and the outputs of each row that has a model in every one of them."""
    tests = {fold: partition.test for fold, partition in sweep.inputs.partitions.items() if len(partition.test)}
    names = [name for name in names if tests and all(name in models[fold] for fold in tests)]
    calls = []
    for fold, test in tests.items():
        of_fold = {name: models[fold][name] for name in names}
        shared, features = ray.put(of_fold), sweep.references(front_ends(of_fold.values()))
        for chunk in np.array_split(test, -(-len(test) // _CHUNK_CLIPS)):
            arguments = sweep.corpus.task, shared, features, chunk
            calls.append(Call(chunk, "Predicting the test clips", predictions.predict, arguments))
    clips = np.sort(np.concatenate([*tests.values(), np.zeros(0, np.int64)]))
    outputs: dict[str, Outputs] = defaultdict(lambda: np.empty((len(clips), sweep.corpus.task.outputs), np.float32))
    for chunk, predicted in sweep.pool.run_all(calls):
        for name, of_chunk in predicted.items():
            outputs[name][np.searchsorted(clips, chunk)] = of_chunk
    return clips, dict(outputs)


def _write_predictions(sweep: Sweep, path: Path, indices: Indices, outputs: Outputs) -> None:
    task, clips = sweep.corpus.task, [sweep.corpus.clips[at] for at in indices]
    rows = [
        [
            clip.id,
            clip.path,
            clip.speaker or "",
            clip.label or "",
            made.prediction,
            *(made.probabilities or {}).values(),
        ]
        for clip, made in zip(clips, predictions_from(task, [clip.path for clip in clips], outputs), strict=True)
    ]
    text = io.StringIO()
    write_csv(text, ["id", "path", "speaker", "label", "prediction", *task.probability_columns], rows)
    write_atomically(path, text.getvalue())
