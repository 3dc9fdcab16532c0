"""Early fusion: finalists' representations side by side, under a new linear back end. No network is retrained."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import ray

from raysearch.corpus.corpus import Indices
from raysearch.corpus.task import Outputs
from raysearch.execution import predictions
from raysearch.execution.tasks import Call
from raysearch.models.calibration import Calibration
from raysearch.models.ensemble import cross_fit_folds
from raysearch.sweeps.candidates import Candidate, best_of_each_space, weakest_evidence
from raysearch.sweeps.state import Sweep

Groups = dict[str, list[Candidate]]


class Representations:
    """Representations of some clips, each computed once and held in Ray's object store."""

    def __init__(self, sweep: Sweep, clips: Indices) -> None:
        self._sweep, self.clips = sweep, clips
        self._stored: dict[Path, ray.ObjectRef] = {}

    def of(self, member: Candidate, weights: Path) -> ray.ObjectRef:
        if weights not in self._stored:
            sweep, recipe = self._sweep, member.recipe
            share = recipe.family.resources(recipe.config, sweep.hardware)
            features = sweep.references(recipe.front_ends)
            arguments = sweep.corpus.task, member.single(weights), features, self.clips, share
            self._stored[weights] = Call(weights, "", predictions.embed, arguments, share).submit()
        return self._stored[weights]

    def rows(self, clips: Indices) -> Indices:
        return np.searchsorted(self.clips, clips)


def fuse_early(sweep: Sweep, finalists: Sequence[Candidate], known: Indices, deadline: float) -> list[Candidate]:
    """The fusions of one fold's finalists that there is time for. `known` is its train and dev clips."""
    groups, representations = _groups(finalists), Representations(sweep, known)
    batches = (_calls(sweep, name, members, representations) for name, members in groups.items())
    outputs: dict[str, dict[int, Outputs]] = defaultdict(dict)
    for (name, at), by_cost in sweep.pool.run_until(batches, deadline):
        outputs[name][at] = by_cost
    return [
        _candidate(sweep, name, members, outputs[name])
        for name, members in groups.items()
        if len(outputs[name]) == _folds_in_common(members)
    ]


def back_end_call(
    sweep: Sweep, fusion: Candidate, weights: Mapping[Candidate, Path], representations: Representations
) -> Call:
    """Fits a fusion's back end on all the clips of `representations`."""
    vectors = [representations.of(member, weights[member]) for member in fusion.members]
    arguments = sweep.corpus.task, sweep.corpus.targets[representations.clips], fusion.chosen["cost"], *vectors
    return Call(fusion, f"The back end of {fusion.name}", predictions.fit_early_back_end, arguments)


def _groups(finalists: Sequence[Candidate]) -> Groups:
    """Most promising first: all spaces, the leader with each other space, then the variations on those."""
    able = [finalist for finalist in finalists if finalist.recipe.family.fuses_early]
    bests = best_of_each_space(able)
    groups: Groups = {"early-all": bests} if len(bests) > 2 else {}
    for other in bests[1:]:
        groups["early-" + "+".join(sorted([bests[0].space, other.space]))] = [bests[0], other]
    if len(bests) == 2:
        for other in able:
            if other.space == bests[1].space and other is not bests[1]:
                groups[f"early-{bests[0].space}+{other.name}"] = [bests[0], other]
    for best in bests if len(bests) <= 2 else ():
        # Such as autoencoders that clip the spectrogram at different thresholds.
        by_input = {str(f.recipe.document.get("features")): f for f in reversed(able) if f.space == best.space}
        if len(by_input) > 1:
            groups[f"early-{best.space}"] = list(by_input.values())
    return groups


def _folds_in_common(members: Sequence[Candidate]) -> int:
    return min(len(member.fits) for member in members)


def _calls(sweep: Sweep, name: str, members: Sequence[Candidate], representations: Representations) -> list[Call]:
    calls = []
    for at in range(_folds_in_common(members)):
        partition = members[0].fits[at][0]
        # Two fits' representations do not line up, so both sides of a fold come from that fold's own fit.
        vectors = [representations.of(member, member.fits[at][1]) for member in members]
        split = (
            representations.rows(partition.train),
            sweep.corpus.targets[partition.train],
            representations.rows(partition.dev),
        )
        arguments = sweep.corpus.task, *split, *vectors
        calls.append(Call((name, at), f"The fusion {name}", predictions.fuse_early, arguments))
    return calls


def _candidate(sweep: Sweep, name: str, members: Sequence[Candidate], by_fold: Mapping[int, Outputs]) -> Candidate:
    clips = np.concatenate([members[0].fits[at][0].dev for at in range(len(by_fold))])
    order = np.argsort(clips)
    clips = clips[order]
    by_cost = np.concatenate([by_fold[at] for at in range(len(by_fold))], axis=1)[:, order]

    def choose(among: np.ndarray) -> tuple[int, Calibration]:
        best = int(np.argmax([sweep.score(clips[among], outputs[among]) for outputs in by_cost]))
        targets = sweep.corpus.targets[clips[among]]
        return best, Calibration.fit(sweep.corpus.task, sweep.inputs.metric, targets, by_cost[best][among])

    # Each speaker is scored with the C that the other speakers chose.
    outputs = np.empty_like(by_cost[0])
    for held in cross_fit_folds(sweep.corpus.groups[clips]):
        best, calibration = choose(~held)
        outputs[held] = calibration(by_cost[best][held])
    best, calibration = choose(np.ones(len(clips), bool))
    return Candidate(
        name=name,
        kind="early_fusion",
        held_out=weakest_evidence(members),
        clips=clips,
        outputs=outputs,
        calibration=calibration,
        score=sweep.score(clips, outputs),
        members=dict.fromkeys(members, 1.0),
        chosen={"cost": predictions.EARLY_BACK_END.costs[best]},
    )
