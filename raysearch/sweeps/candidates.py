"""A model in the running, with the held-out evidence for it, and the rule that picks a winner."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from raysearch.corpus.corpus import Indices
from raysearch.corpus.splits import Partition
from raysearch.corpus.task import Outputs
from raysearch.evaluation.compare import share_better
from raysearch.models.calibration import Calibration
from raysearch.models.composite import Recipe, Single
from raysearch.models.state_file import read_state
from raysearch.records import TrialRecord
from raysearch.sweeps.state import Sweep

HeldOut = Literal["folds", "seeds", "search"]
EVIDENCE: tuple[HeldOut, ...] = ("search", "seeds", "folds")
"""From the weakest to the strongest."""
_CLEARLY_BETTER = 0.9


@dataclass(eq=False)
class Candidate:
    name: str
    kind: Literal["space", "early_fusion", "late_fusion"]
    held_out: HeldOut
    clips: Indices
    """Train and dev where `held_out` is "folds", else dev."""
    outputs: Outputs
    """For `clips`, calibrated, each from a fit that did not see the clip."""
    calibration: Calibration
    score: float
    """Signed so that higher is better, like `robust_score`."""
    trial: TrialRecord | None = None
    fits: list[tuple[Partition, Path]] = field(default_factory=list)
    """The weights behind `outputs`. The first fit held out dev."""
    members: "dict[Candidate, float]" = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)
    robust_outputs: Outputs | None = None
    """[conditions, dev clips, outputs], where the sweep selects for robustness."""
    robust_score: float | None = None

    @property
    def merit(self) -> float:
        return self.score if self.robust_score is None else (self.score + self.robust_score) / 2

    @property
    def space(self) -> str:
        assert self.trial is not None
        return self.trial.space

    @property
    def recipe(self) -> Recipe:
        assert self.trial is not None
        return Recipe(self.trial.config)

    def single(self, weights: Path) -> Single:
        return Single(self.name, self.recipe, read_state(weights), self.calibration)

    def outputs_on(self, clips: Indices) -> Outputs:
        return self.outputs[np.searchsorted(self.clips, clips)]


def calibrated(sweep: Sweep, clips: Indices, outputs: Outputs, **fields: Any) -> Candidate:
    calibration = Calibration.fit(sweep.corpus.task, sweep.inputs.metric, sweep.corpus.targets[clips], outputs)
    outputs = calibration(outputs)
    return Candidate(clips=clips, outputs=outputs, calibration=calibration, score=sweep.score(clips, outputs), **fields)


def weakest_evidence(candidates: Sequence[Candidate]) -> HeldOut:
    return min((candidate.held_out for candidate in candidates), key=EVIDENCE.index)


def best_evidenced(candidates: Sequence[Candidate]) -> list[Candidate]:
    strongest = max((candidate.held_out for candidate in candidates), key=EVIDENCE.index)
    return [candidate for candidate in candidates if candidate.held_out == strongest]


def standing(candidate: Candidate) -> tuple[int, float]:
    """A sort key. Scores compare only within one kind of evidence, so the stronger kinds come first."""
    return -EVIDENCE.index(candidate.held_out), -candidate.merit


def best_of_each_space(finalists: Sequence[Candidate]) -> list[Candidate]:
    """A finalist that was refitted outranks one that was not, whose score is the search's own optimistic one."""
    best: dict[str, Candidate] = {}
    for finalist in sorted(finalists, key=standing):
        best.setdefault(finalist.space, finalist)
    return sorted(best.values(), key=lambda candidate: -candidate.merit)


def pick_winner(sweep: Sweep, partition: Partition, candidates: Sequence[Candidate]) -> Candidate:
    """The best of those with the strongest evidence, unless one of the others is clearly better on dev.

    A tie goes to the earlier candidate, so a fusion must do better than its members.
    """
    strongest = best_evidenced(candidates)
    holder = max(strongest, key=lambda candidate: candidate.merit)
    challenger = max((c for c in candidates if c not in strongest), key=lambda c: c.merit, default=None)
    if challenger is None:
        return holder
    corpus, dev = sweep.corpus, partition.dev
    share = share_better(
        sweep.inputs.metric,
        corpus.task,
        corpus.targets[dev],
        challenger.outputs,
        holder.outputs_on(dev),
        corpus.groups[dev],
        sweep.inputs.request.seed,
    )
    return challenger if share >= _CLEARLY_BETTER and challenger.merit > holder.merit else holder
