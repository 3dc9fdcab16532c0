"""Refits each space's best trials and scores them on clips that those fits never saw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from raysearch.corpus.splits import Partition, inner_partitions
from raysearch.corpus.task import Outputs
from raysearch.execution import predictions
from raysearch.execution.executor import KEPT_MODELS
from raysearch.execution.tasks import Call
from raysearch.families.base import ModelState
from raysearch.files import file_name
from raysearch.models.composite import Recipe, Single
from raysearch.models.state_file import read_state, write_state
from raysearch.records import TrialRecord
from raysearch.search.study import Study, seed_of
from raysearch.sweeps.candidates import Candidate, HeldOut, calibrated
from raysearch.sweeps.state import Sweep

INNER_FOLDS = 4
SEEDS = 2
COSTLY_FINALISTS = 2
LARGE_DEV_CLIPS = 1000
"""A dev set this large ranks finalists well enough by itself."""
_FAR_BEHIND = 0.1
"""A space that trails by this share of the leader's score is kept only for fusion, and one seed does for that."""
_TASK_S = 0.1
"""What a task costs beyond its fit."""


@dataclass(frozen=True)
class _Protocol:
    held_out: HeldOut
    finalists: int
    """How many of a space's are refitted."""
    refits: int
    """Of each."""


@dataclass(frozen=True)
class _Refit:
    partition: Partition
    seed: int
    weights: Path

    @property
    def outputs_path(self) -> Path:
        return self.weights.with_suffix(".outputs")

    @property
    def outputs(self) -> Outputs:
        return read_state(self.outputs_path).arrays["outputs"]


@dataclass(frozen=True)
class _Finalist:
    trial: TrialRecord
    rank: int
    leads_its_fold: bool
    held_out: HeldOut
    refits: list[_Refit]

    @property
    def name(self) -> str:
        return f"{self.trial.space}#{self.trial.number}"

    @property
    def is_refitted(self) -> bool:
        return bool(self.refits) and all(refit.outputs_path.exists() for refit in self.refits)


def finalists_of(study: Study) -> list[TrialRecord]:
    """The best trials, and the space's own first guess, whose score owes nothing to picking the luckiest."""
    first = [record for record in study.best[KEPT_MODELS:] if record.number == 0 and study.space.try_first]
    return study.best[:KEPT_MODELS] + first


def seconds_after_search(sweep: Sweep, study: Study, studies: Sequence[Study]) -> float:
    """A guess at the core-seconds that a space's present finalists will need, fusion and final models included."""
    if not study.best:
        return 0.0
    protocol, family = _protocol(sweep, study, _leader(study.fold, studies)), study.space.family
    fit_s = [refit_seconds(trial) + _TASK_S for trial in finalists_of(study)]
    # Fusions usually want one finalist's final model besides the best one's.
    finals_s = family.finish_cost * sum(fit_s[:2])
    fusion_s = family.fuses_early * (protocol.refits + 1) * (min(family.finish_cost, 1) * fit_s[0] + _TASK_S)
    return protocol.refits * sum(fit_s[: protocol.finalists]) + finals_s + fusion_s


def refit_finalists(sweep: Sweep, studies: Sequence[Study], deadline: float) -> dict[str, list[Candidate]]:
    """By fold. A finalist that there is no time to refit keeps the model and the dev score of its trial."""
    finalists = [finalist for fold in sweep.inputs.partitions for finalist in _plan(sweep, fold, studies)]
    sweep.progress.stage("finalists", sum(len(finalist.refits) for finalist in finalists))
    # What is all but free goes first, then each fold's leader, then every space's best before any second best.
    in_order = sorted(finalists, key=lambda f: (f.trial.seconds > 1, not f.leads_its_fold, f.rank, f.trial.seconds))
    for refit, (state, outputs) in sweep.pool.run_until((_calls(sweep, f) for f in in_order), deadline):
        write_state(refit.weights, state)
        write_state(refit.outputs_path, ModelState({}, {"outputs": outputs}))

    refitted = {(f.trial.fold, f.trial.space) for f in finalists if f.is_refitted}
    unrefitted = [
        finalist
        for finalist in finalists
        if not finalist.is_refitted
        and (
            (finalist.rank == 0 and (finalist.trial.fold, finalist.trial.space) not in refitted)
            or _is_worth_fusing(sweep, finalist)
        )
    ]
    searched = dict(sweep.pool.run_all(_predict_dev(sweep, finalist) for finalist in unrefitted))
    candidates: dict[str, list[Candidate]] = {fold: [] for fold in sweep.inputs.partitions}
    for finalist in finalists:
        trial = finalist.trial
        if finalist.is_refitted:
            candidates[trial.fold].append(_from_refits(sweep, finalist))
        elif outputs := searched.get((trial.fold, finalist.name)):
            partition = sweep.inputs.partitions[trial.fold]
            fits = [(partition, sweep.searched_path(trial))]
            candidates[trial.fold].append(_candidate(sweep, finalist, "search", fits, [outputs[finalist.name]]))
    return candidates


def _plan(sweep: Sweep, fold: str, studies: Sequence[Study]) -> Iterator[_Finalist]:
    request, partition = sweep.inputs.request, sweep.inputs.partitions[fold]
    partition = replace(partition, test=partition.test[:0])
    leader = _leader(fold, studies)
    inner = inner_partitions(sweep.corpus, partition, INNER_FOLDS, request.seed)
    for study in (study for study in studies if study.fold == fold and study.best):
        protocol = _protocol(sweep, study, leader)
        held_out = protocol.held_out
        parts = inner if held_out == "folds" else [partition] * protocol.refits
        for rank, trial in enumerate(finalists_of(study)):
            stem = sweep.store.scratch / fold / f"{file_name(trial.space)}.{trial.number}.{held_out}"
            refits = [
                _Refit(part, seed_of(request.seed, fold, trial.space, trial.number, at), Path(f"{stem}.{at}.weights"))
                for at, part in enumerate(parts if rank < protocol.finalists else [])
            ]
            yield _Finalist(trial, rank, study is leader and rank == 0, held_out, refits)


def _leader(fold: str, studies: Sequence[Study]) -> Study:
    return max((study for study in studies if study.fold == fold), key=lambda study: study.merit)


def _protocol(sweep: Sweep, study: Study, leader: Study) -> _Protocol:
    best, partition = Recipe(study.best[0].config), sweep.inputs.partitions[study.fold]
    is_close = leader.merit - study.merit <= _FAR_BEHIND * abs(leader.merit)
    seeds = SEEDS if is_close and best.family.uses_seed else 1
    if best.family.is_costly(best.config, sweep.hardware):
        return _Protocol("seeds", COSTLY_FINALISTS, seeds)
    is_divisible = len(np.unique(sweep.corpus.groups[partition.train])) > 1
    if sweep.inputs.request.official_dev or len(partition.dev) >= LARGE_DEV_CLIPS or not is_divisible:
        return _Protocol("seeds", KEPT_MODELS + 1, seeds)
    return _Protocol("folds", KEPT_MODELS + 1, INNER_FOLDS)


def _calls(sweep: Sweep, finalist: _Finalist) -> list[Call]:
    trial, calls = finalist.trial, []
    for refit in finalist.refits:
        if not refit.outputs_path.exists():
            fit = sweep.fit(Recipe(trial.config), refit.partition, refit.seed, chosen=trial.chosen)
            purpose = f"A refit of {finalist.name}"
            calls.append(Call(refit, purpose, predictions.refit, (fit,), fit.resources, refit_seconds(trial)))
    return calls


def refit_seconds(trial: TrialRecord) -> float:
    """A refit stops at the epoch that the trial chose, where the trial went on to see if it got better."""
    return trial.seconds * min(trial.chosen.get("epochs", trial.progress) / max(trial.progress, 1), 1)


def _is_worth_fusing(sweep: Sweep, finalist: _Finalist) -> bool:
    """A learnt representation that took long to train is offered to early fusion even without a refit."""
    recipe = Recipe(finalist.trial.config)
    return recipe.family.fuses_early and recipe.family.is_costly(recipe.config, sweep.hardware)


def _predict_dev(sweep: Sweep, finalist: _Finalist) -> Call:
    trial, recipe = finalist.trial, Recipe(finalist.trial.config)
    models = {finalist.name: Single(finalist.name, recipe, read_state(sweep.searched_path(trial)))}
    arguments = sweep.corpus.task, models, sweep.references(recipe.front_ends), sweep.inputs.partitions[trial.fold].dev
    return Call((trial.fold, finalist.name), f"Predicting with {finalist.name}", predictions.predict, arguments)


def _from_refits(sweep: Sweep, finalist: _Finalist) -> Candidate:
    refits = finalist.refits
    if finalist.held_out == "seeds":
        # The lower median, not the mean of their outputs, which would be an ensemble's score.
        by_score = sorted(refits, key=lambda refit: sweep.score(refit.partition.dev, refit.outputs))
        refits = [by_score[(len(refits) - 1) // 2]]
    fits = [(refit.partition, refit.weights) for refit in refits]
    return _candidate(sweep, finalist, finalist.held_out, fits, [refit.outputs for refit in refits])


def _candidate(
    sweep: Sweep, finalist: _Finalist, held_out: HeldOut, fits: list[tuple[Partition, Path]], outputs: list[Outputs]
) -> Candidate:
    clips = np.concatenate([partition.dev for partition, _ in fits])
    order = np.argsort(clips)
    return calibrated(
        sweep,
        clips[order],
        np.concatenate(outputs)[order],
        name=finalist.name,
        kind="space",
        held_out=held_out,
        trial=finalist.trial,
        fits=fits,
        chosen=finalist.trial.chosen,
    )
