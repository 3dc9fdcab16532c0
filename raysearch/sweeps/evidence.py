"""What one outer fold keeps on disk: its folds, every trial's held-out predictions, and the weights that matter."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from raysearch.back_ends.back_end import BackEnd
from raysearch.budget.spends import OuterFold
from raysearch.corpus.corpus import Corpus, Indices
from raysearch.corpus.splits import Partition, inner_folds
from raysearch.families.base import ModelState
from raysearch.files import file_name
from raysearch.models.calibration import Calibration
from raysearch.models.composite import Composite, EarlyFusion, LateFusion, Single
from raysearch.models.state_file import read_state, write_state
from raysearch.records import HeldOut
from raysearch.selection.candidates import Candidate, Row
from raysearch.selection.rules import rule_for
from raysearch.sweeps.store import Store
from raysearch.tasks import Outputs

INNER_FOLDS = 4
_PERTURBED = "perturbed-"


def fixed_folds(store: Store, fold: str, corpus: Corpus, partition: Partition, seed: int) -> list[Indices]:
    """Dev, then the parts of train. Once stored they stay, whatever a later release would deal."""
    path = store.folder / "folds" / fold / "folds.safetensors"
    if not path.exists():
        dealt = inner_folds(corpus, partition, INNER_FOLDS, seed)
        write_state(path, ModelState({}, {str(at): clips for at, clips in enumerate(dealt)}))
    stored = read_state(path).arrays
    return [stored[str(at)] for at in range(len(stored))]


class Evidence:
    """Keeps an `OuterFold` and its files in step. Making one reads what earlier runs left."""

    def __init__(self, store: Store, outer: OuterFold) -> None:
        self._store, self.outer = store, outer
        self.fusion_choices: dict[str, dict[str, Any]] = {}
        self._by_fold: dict[str, dict[str, Outputs]] = {}
        records = [record for study in outer.studies.values() for record in study.records]
        for record in sorted(records, key=lambda record: record.number):
            name = record.name
            outer.records[name] = record
            kinds: list[HeldOut] = [*range(len(outer.contest.folds)), "final"]
            if record.score is not None and (found := {k for k in kinds if self._weights_path(name, k).exists()}):
                outer.weights[name] = found
            if record.score is not None and self._outputs_path(name).exists():
                self._by_fold[name] = read_state(self._outputs_path(name)).arrays
                self._enter(record.space, name)

    def clear(self, trial: str) -> None:
        """A driver that was killed may have left files under a number that is now used again."""
        self._outputs_path(trial).unlink(missing_ok=True)
        self._weights_path(trial, 0).unlink(missing_ok=True)

    def add_outputs(self, space: str, trial: str, first_fold: int, outputs: Outputs, perturbed: Outputs | None) -> None:
        """For one fold, or several in a row. A fold that has outputs already keeps them."""
        edges = np.array(self.outer.contest.folds.edges[first_fold + 1 :]) - self.outer.contest.folds.edges[first_fold]
        by_fold = self._by_fold.setdefault(trial, {})
        for prefix, whole in {"": outputs, _PERTURBED: perturbed}.items():
            for at, part in enumerate(() if whole is None else np.split(whole, edges[edges < len(whole)])):
                by_fold.setdefault(f"{prefix}{first_fold + at}", part)
        write_state(self._outputs_path(trial), ModelState({"trial": trial}, self._by_fold[trial]))
        self._enter(space, trial)

    def add_weights(self, name: str, weights: Mapping[HeldOut, ModelState]) -> None:
        for held_out, state in weights.items():
            write_state(self._weights_path(name, held_out), state)
            self.outer.weights.setdefault(name, set()).add(held_out)

    def drop_weights(self, in_use: Collection[str]) -> list[str]:
        """Of the trials that can no longer be part of an answer. Returns their names."""
        outer, contest = self.outer, self.outer.contest
        wanted = {*in_use, *contest.in_the_running(), *(member.name for row in outer.rows for member in row.members)}
        wanted |= {member for fusion in contest.early_fusions.values() for member in fusion.members}
        dropped = [name for name in outer.weights if name in contest.trials and name not in wanted]
        for name in dropped:
            for held_out in outer.weights.pop(name):
                self._weights_path(name, held_out).unlink(missing_ok=True)
        return dropped

    def state(self, name: str, held_out: HeldOut) -> ModelState:
        return read_state(self._weights_path(name, held_out))

    def single(self, trial: str, held_out: HeldOut, calibration: Calibration | None = None) -> Single:
        name = trial if held_out == "final" else f"{trial}/fold-{held_out}"
        return Single(name, self.outer.recipe(trial), self.state(trial, held_out), calibration or Calibration())

    def fits_of(self, name: str) -> list[HeldOut]:
        """What a candidate's model is made of: its final fit or, lacking that, a bag of its fits on the folds."""
        at_hand = self.outer.weights.get(name, set())
        most = 1 if self.outer.contest.folds.limits else None  # A bag is several times as large and as slow.
        return ["final"] if "final" in at_hand else sorted(at_hand)[:most]

    def model(self, row: Row) -> Composite:
        members = tuple(self._model(member, self.fits_of(member.name)) for member in row.members)
        is_late = row.kind == "late_fusion"
        model = LateFusion(row.name, members, tuple(row.members.values()), row.calibration) if is_late else members[0]
        rule = rule_for(self.outer.contest.folds, row.outputs)
        return replace(model, calibration=replace(model.calibration, adaptation=row.adaptation, rule=rule))

    def _model(self, candidate: Candidate, fits: list[HeldOut]) -> Composite:
        if candidate.members:
            # The back end was fitted to these very weights' representations.
            parts = tuple(self.single(member, 0, self._calibration(member)) for member in candidate.members)
            back_end = BackEnd.from_arrays(self.state(candidate.name, fits[0]).arrays)
            return EarlyFusion(candidate.name, parts, back_end, candidate.calibration)
        bag = tuple(self.single(candidate.name, held_out, candidate.calibration) for held_out in fits)
        return bag[0] if len(bag) == 1 else LateFusion(candidate.name, bag, (1 / len(bag),) * len(bag), Calibration())

    def _calibration(self, trial: str) -> Calibration:
        return self.outer.contest.trials[trial].calibration

    def _enter(self, space: str, trial: str) -> None:
        """Folds may end out of order. A trial counts for those up to the first that it lacks."""
        parts, by_fold = list[Outputs](), self._by_fold[trial]
        while len(parts) < len(self.outer.contest.folds) and str(len(parts)) in by_fold:
            parts.append(by_fold[str(len(parts))])
        keys = [f"{_PERTURBED}{fold}" for fold in range(len(parts))]
        perturbed = np.concatenate([by_fold[key] for key in keys]) if by_fold.keys() >= set(keys) else None
        self.outer.contest.enter(space, trial, np.concatenate(parts), perturbed, self.outer.records[trial].footprint)

    def _outputs_path(self, trial: str) -> Path:
        return self._store.trial_path("held_out", self.outer.name, trial)

    def _weights_path(self, name: str, held_out: HeldOut) -> Path:
        """A trial's own weights outlast the sweep, for an extension. The others can be fitted again."""
        if held_out == 0 and name not in self.fusion_choices:
            return self._store.trial_path("searched", self.outer.name, name)
        return self._store.scratch / self.outer.name / f"{file_name(name)}.{held_out}.safetensors"
