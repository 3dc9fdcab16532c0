"""The test stage, once every choice is made: the first and only use of a test label."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import ray

from raysearch.corpus.corpus import Indices
from raysearch.corpus.task import Outputs
from raysearch.evaluation.metrics import measure
from raysearch.evaluation.shortcuts import within_groups
from raysearch.evaluation.verdicts import verdicts
from raysearch.execution import predictions
from raysearch.execution.tasks import Call
from raysearch.files import file_name
from raysearch.models.composite import Composite, front_ends
from raysearch.models.predictor import predictions_from
from raysearch.records import MAIN_FOLD, WINNER, Results
from raysearch.reporting.spreadsheet import write_csv
from raysearch.selection.candidates import Row
from raysearch.sweeps.answer import bundle_path
from raysearch.sweeps.evidence import Evidence
from raysearch.sweeps.leaderboard import leaderboard
from raysearch.sweeps.sweep import Sweep
from raysearch.sweeps.variant_tables import is_a_papers, tables

_CHUNK_CLIPS = 256

Models = dict[str, dict[str, Composite]]
"""By outer fold, then by leaderboard name."""


def test_results(
    sweep: Sweep, evidence: Mapping[str, Evidence], rankings: Mapping[str, Sequence[Row]]
) -> tuple[Results, Models, dict[str, str]]:
    """Also returns the models, and each file of predictions by its path."""
    sweep.progress.stage("test")
    main, record = rankings[MAIN_FOLD], sweep.settings.record
    rows = leaderboard(evidence[MAIN_FOLD], main, sweep.assess)
    models = {fold: {row.name: evidence[fold].model(row) for row in ranking} for fold, ranking in rankings.items()}
    if len(rankings) > 1:
        procedure = {"name": WINNER, "kind": "selection", "members": {main[0].name: 1.0}, "importances": {}}
        rows.insert(0, rows[0].model_copy(update=procedure, deep=True))
        for fold, ranking in rankings.items():
            models[fold][WINNER] = models[fold][ranking[0].name]

    tabulated = _papers_fusions(evidence[MAIN_FOLD])
    clips, outputs = _predict_test(sweep, models | {MAIN_FOLD: tabulated | models[MAIN_FOLD]})
    targets, texts = sweep.corpus.targets[clips], {}
    is_scored = bool((~np.isnan(targets)).any())
    for row in rows:
        row.bundle = bundle_path(MAIN_FOLD, row.name).as_posix()
        if row.name in outputs:
            row.predictions = f"predictions/{file_name(row.name)}.csv"
            texts[row.predictions] = _predictions_csv(sweep, clips, outputs[row.name])
            row.test = sweep.assess(clips, outputs[row.name]) if is_scored else None
    scores = {name: measure(record.ranked_by, record.task, targets, outputs[name]) for name in outputs if is_scored}

    if is_scored:
        rivals = [row.name for row in rows[1:] if row.name != main[0].name and row.name in outputs]
        ranked = [(name, outputs[name]) for name in [rows[0].name, *rivals]]
    else:
        clips = evidence[MAIN_FOLD].outer.contest.folds.clips[: min(len(row.outputs) for row in main[:2])]
        ranked = [(row.name, row.outputs[: len(clips)]) for row in main[:2]]
    held_out, split = (sweep.corpus.targets[clips], sweep.corpus.groups[clips]), "test" if is_scored else "dev"
    results = Results(
        sweep=record.model_copy(deep=True),
        models=rows,
        verdicts=verdicts(record.metric, record.task, *held_out, ranked, split, record.seed)
        + within_groups(sweep.corpus, clips, ranked[0][1], split),
        tables=tables(sweep, evidence[MAIN_FOLD], scores),
    )
    kept = {fold: {n: m for n, m in of.items() if fold == MAIN_FOLD or n in outputs} for fold, of in models.items()}
    return results, kept, texts


def _papers_fusions(evidence: Evidence) -> dict[str, Composite]:
    return {
        name: evidence.model(Row(name, "early_fusion", {fusion: 1.0}, fusion.outputs, fusion.score))
        for name, fusion in evidence.outer.contest.early_fusions.items()
        if all(map(is_a_papers, fusion.members))
    }


def _predict_test(sweep: Sweep, models: Models) -> tuple[Indices, dict[str, Outputs]]:
    """The test clips of all folds, and the outputs of each row that has a model in every one of them."""
    tests = {fold: partition.test for fold, partition in sweep.inputs.partitions.items() if len(partition.test)}
    names = [name for name in models[MAIN_FOLD] if tests and all(name in models[fold] for fold in tests)]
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
    for fold, test in tests.items():
        rows, speakers = np.searchsorted(clips, test), [sweep.corpus.clips[at].speaker for at in test]
        for name in names:
            outputs[name][rows] = models[fold][name].calibration.adapted(outputs[name][rows], speakers)
    return clips, dict(outputs)


def _predictions_csv(sweep: Sweep, indices: Indices, outputs: Outputs) -> str:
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
    return text.getvalue()
