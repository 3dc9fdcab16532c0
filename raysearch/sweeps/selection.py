"""From finished trials to each fold's final models and winner. Nothing here touches the test clips."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from raysearch.back_ends.back_end import BackEnd
from raysearch.budget.clock import part_way
from raysearch.corpus.splits import Partition
from raysearch.execution import predictions
from raysearch.execution.tasks import Call
from raysearch.files import file_name
from raysearch.models.composite import Composite, EarlyFusion, LateFusion, Single
from raysearch.models.state_file import read_state, write_state
from raysearch.records import MAIN_FOLD
from raysearch.robustness.grid import SELECTION_CONDITIONS
from raysearch.robustness.stress import Subject, stress
from raysearch.search.study import Study, seed_of
from raysearch.sweeps.candidates import Candidate, best_of_each_space, pick_winner
from raysearch.sweeps.early_fusion import Representations, back_end_call, fuse_early
from raysearch.sweeps.finalists import refit_finalists, refit_seconds
from raysearch.sweeps.late_fusion import fuse_late
from raysearch.sweeps.state import Sweep

# Shares of the time that is left when each step begins.
_FOR_REFITS = 0.65
_FOR_EARLY_FUSION = 0.4
_FOR_FINAL_FITS = 0.8


@dataclass
class Selection:
    """One fold's outcome. Its rows are keyed by their name on the leaderboard."""

    rows: dict[str, Candidate]
    winner: str
    models: dict[str, Composite] = field(default_factory=dict)


def select(sweep: Sweep, studies: Sequence[Study]) -> dict[str, Selection]:
    deadline, partitions = sweep.clock.selection_deadline(), sweep.inputs.partitions
    finalists = refit_finalists(sweep, studies, part_way(_FOR_REFITS, deadline))
    sweep.progress.stage("fusion")
    fusion_deadline = part_way(_FOR_EARLY_FUSION, deadline)
    selections = {
        fold: _fuse_and_rank(sweep, partition, finalists[fold], part_way(1 / (len(partitions) - at), fusion_deadline))
        for at, (fold, partition) in enumerate(partitions.items())
    }
    sweep.progress.stage("final models")
    weights = _fit_finals(sweep, selections, part_way(_FOR_FINAL_FITS, deadline))
    for fold, selection in selections.items():
        built = _build(sweep, list(selection.rows.values()), weights, _known(partitions[fold]).train)
        selection.models = {name: built[candidate] for name, candidate in selection.rows.items()}
    return selections


def _fuse_and_rank(sweep: Sweep, partition: Partition, finalists: list[Candidate], deadline: float) -> Selection:
    early = fuse_early(sweep, finalists, _known(partition).train, deadline)
    if sweep.inputs.request.select_robust:
        _perturb_dev(sweep, partition, finalists + early)
    late = fuse_late(sweep, finalists + early, partition.dev)
    for candidate in [*finalists, *early, *late]:
        if candidate.robust_outputs is not None:
            scores = [sweep.score(partition.dev, outputs) for outputs in candidate.robust_outputs]
            candidate.robust_score = float(np.mean(scores))
    rows = {best.space: best for best in best_of_each_space(finalists)} | {f.name: f for f in [*early, *late]}
    winner = pick_winner(sweep, partition, list(rows.values()))
    return Selection(rows, next(name for name, candidate in rows.items() if candidate is winner))


def _perturb_dev(sweep: Sweep, partition: Partition, candidates: Sequence[Candidate]) -> None:
    """With the fits that held out dev."""
    weights = {candidate: candidate.fits[0][1] for candidate in candidates if candidate.fits}
    models = {c.name: model for c, model in _build(sweep, candidates, weights, partition.train).items()}
    subject = Subject(models, [sweep.corpus.clips[clip] for clip in partition.dev])
    outputs = stress(sweep.pool, sweep.hardware, sweep.corpus.task, [subject], SELECTION_CONDITIONS)
    for candidate in candidates:
        candidate.robust_outputs = np.concatenate([outputs[each][candidate.name] for each in SELECTION_CONDITIONS])


def _fit_finals(sweep: Sweep, selections: Mapping[str, Selection], deadline: float) -> dict[Candidate, Path]:
    """Weights from train and dev together; where time runs out, the trial's own, from train."""
    winners = [single for s in selections.values() for single in _singles([s.rows[s.winner]])]
    others = [single for s in selections.values() for single in _singles(list(s.rows.values()))]
    needed = list(dict.fromkeys(sorted(winners, key=_final_seconds) + sorted(others, key=_final_seconds)))
    paths = {}
    for candidate in needed:
        assert candidate.trial is not None
        paths[candidate] = sweep.store.scratch / candidate.trial.fold / f"{file_name(candidate.name)}.final"
    batches = ([_final_call(sweep, candidate)] for candidate in needed if not paths[candidate].exists())
    for candidate, state in sweep.pool.run_until(batches, deadline):
        write_state(paths[candidate], state)
    for candidate in needed:
        assert candidate.trial is not None
        if not paths[candidate].exists():
            paths[candidate] = sweep.searched_path(candidate.trial)
            if candidate.trial.fold == MAIN_FOLD:
                sweep.notes.append(
                    f"{candidate.name} was not refitted on train and dev; it has learnt from train alone."
                )
    return paths


def _final_call(sweep: Sweep, candidate: Candidate) -> Call:
    trial = candidate.trial
    assert trial is not None
    seed = seed_of(sweep.inputs.request.seed, trial.fold, candidate.name, "final")
    fit = sweep.fit(candidate.recipe, _known(sweep.inputs.partitions[trial.fold]), seed, chosen=trial.chosen)
    arguments = fit, read_state(sweep.searched_path(trial))
    purpose = f"The final fit of {candidate.name}"
    return Call(candidate, purpose, predictions.finish, arguments, fit.resources, _final_seconds(candidate))


def _final_seconds(candidate: Candidate) -> float:
    assert candidate.trial is not None
    return refit_seconds(candidate.trial) * candidate.recipe.family.finish_cost


def _build(
    sweep: Sweep, candidates: Sequence[Candidate], weights: Mapping[Candidate, Path], clips: np.ndarray
) -> dict[Candidate, Composite]:
    """The candidates as models, on the given weights, with early fusions' back ends fitted to `clips`."""
    singles: dict[Candidate, Single] = {single: single.single(weights[single]) for single in _singles(candidates)}
    representations = Representations(sweep, clips)
    calls = (back_end_call(sweep, c, weights, representations) for c in candidates if c.kind == "early_fusion")
    back_ends: dict[Candidate, BackEnd] = dict(sweep.pool.run_all(calls))
    members: dict[Candidate, Single | EarlyFusion] = dict(singles)
    for fusion, back_end in back_ends.items():
        parts = tuple(singles[member] for member in fusion.members)
        members[fusion] = EarlyFusion(fusion.name, parts, back_end, fusion.calibration)
    late = {
        c: LateFusion(c.name, tuple(members[member] for member in c.members), tuple(c.members.values()), c.calibration)
        for c in candidates
        if c.kind == "late_fusion"
    }
    return {**members, **late}


def _singles(candidates: Sequence[Candidate]) -> Iterator[Candidate]:
    for candidate in candidates:
        yield from _singles(list(candidate.members)) if candidate.members else [candidate]


def _known(partition: Partition) -> Partition:
    """Train and dev as one training set."""
    return Partition(np.union1d(partition.train, partition.dev), partition.dev[:0], partition.test[:0])
