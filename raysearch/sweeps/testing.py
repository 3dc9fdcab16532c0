"""The test stage, once every choice is made: the first and only use of a test label."""

from collections.abc import Mapping, Sequence

import numpy as np
import ray

from raysearch.evaluation.metrics import judged_by, measure
from raysearch.evaluation.shortcuts import within_groups
from raysearch.evaluation.verdicts import verdicts
from raysearch.execution import predictions
from raysearch.execution.calls import Call
from raysearch.files import file_name
from raysearch.models.composite import Composite, Models, front_ends
from raysearch.models.decisions import Decisions
from raysearch.records import MAIN_FOLD, WINNER, Results
from raysearch.selection.candidates import Row
from raysearch.selection.folds import Folds
from raysearch.selection.rules import held_out_decisions
from raysearch.sweeps.answer import bundle_path
from raysearch.sweeps.evidence import Evidence
from raysearch.sweeps.leaderboard import leaderboard
from raysearch.sweeps.prediction_files import errors_csv, predictions_csv
from raysearch.sweeps.sweep import Sweep
from raysearch.sweeps.variant_tables import is_a_papers, tables
from raysearch.tasks import Outputs, labelled

_CHUNK_CLIPS = 256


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
    by_clip, tested = _predict_test(sweep, models | {MAIN_FOLD: tabulated | models[MAIN_FOLD]})
    corpus, folds, texts = sweep.corpus, evidence[MAIN_FOLD].outer.contest.folds, {}
    is_scored = any(labelled(corpus.targets[decisions.clips]).any() for decisions in tested.values())
    held_out = {row.name: row.outputs for row in main} | {WINNER: main[0].outputs}
    for row in rows:
        row.bundle = bundle_path(MAIN_FOLD, row.name).as_posix()
        row.errors = f"errors/{file_name(row.name)}.csv"
        every_clip = _with_dev(sweep, folds, models[MAIN_FOLD][row.name], held_out[row.name], by_clip.get(row.name))
        texts[row.errors] = errors_csv(corpus, every_clip)
        if row.name in tested:
            row.predictions = f"predictions/{file_name(row.name)}.csv"
            texts[row.predictions] = predictions_csv(corpus, tested[row.name])
            row.test = sweep.assess(tested[row.name], row is rows[0]) if is_scored else None
    scores = {
        name: measure(record.ranked_by, record.task, corpus.targets[made.clips], made.outputs)
        for name, made in tested.items()
        if is_scored
    }

    if is_scored:
        rivals = [row.name for row in rows[1:] if row.name != main[0].name and row.name in tested]
        leaders = {name: tested[name] for name in [rows[0].name, *rivals[:1]]}
    else:
        shared = min(len(row.outputs) for row in main[:2])
        leaders = {row.name: held_out_decisions(folds, row.outputs[:shared]) for row in main[:2]}
    ranked = [
        ("the winner" if name == WINNER else name, judged_by(record.metric, made.outputs, made.ruled))
        for name, made in leaders.items()
    ]
    clips, split = next(iter(leaders.values())).clips, "test" if is_scored else "dev"
    results = Results(
        sweep=record.model_copy(deep=True),
        models=rows,
        verdicts=verdicts(
            record.metric, record.task, corpus.targets[clips], corpus.groups[clips], ranked, split, record.seed
        )
        + within_groups(corpus, clips, ranked[0][1], split),
        tables=tables(sweep, evidence[MAIN_FOLD], scores),
    )
    kept = {fold: {n: m for n, m in of.items() if fold == MAIN_FOLD or n in tested} for fold, of in models.items()}
    return results, kept, texts


def _papers_fusions(evidence: Evidence) -> dict[str, Composite]:
    return {
        name: evidence.model(Row(name, "early_fusion", {fusion: 1.0}, fusion.outputs, fusion.score))
        for name, fusion in evidence.outer.contest.early_fusions.items()
        if all(map(is_a_papers, fusion.members))
    }


def _with_dev(sweep: Sweep, folds: Folds, model: Composite, outputs: Outputs, tested: Decisions | None) -> Decisions:
    """Every clip that was held out. One that an outer fold has tested goes by that."""
    clips = folds.clips[: len(outputs)]
    rows = ~np.isin(clips, tested.clips if tested else [])
    dev = model.calibration.rule(sweep.corpus.task, outputs[rows], clips[rows], None)
    return Decisions.joined([dev, tested] if tested else [dev])


def _predict_test(sweep: Sweep, models: Models) -> tuple[dict[str, Decisions], dict[str, Decisions]]:
    """Clip by clip, and as they are scored: the decisions of each row that has a model in every fold."""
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
    outputs = {name: np.empty((len(clips), sweep.corpus.task.outputs), np.float32) for name in names}
    for chunk, predicted in sweep.pool.run_all(calls):
        for name, of_chunk in predicted.items():
            outputs[name][np.searchsorted(clips, chunk)] = of_chunk

    def decided(name: str, by_clip: bool) -> Decisions:
        return Decisions.joined(
            [
                models[fold][name].calibration.decide(
                    sweep.corpus, test, outputs[name][np.searchsorted(clips, test)], by_clip
                )
                for fold, test in tests.items()
            ]
        )

    return {name: decided(name, by_clip=True) for name in names}, {name: decided(name, by_clip=False) for name in names}
