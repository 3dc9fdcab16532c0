"""Turns the planner's spends into work for the executor, and files what comes back."""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import ray

from raysearch.budget.spends import Fitting, JointFit, NewTrial, Refit
from raysearch.execution.executor import Assignment
from raysearch.execution.fit import FusionFit, Labels, RepeatFit, TrialFit
from raysearch.execution.weighing import Weigher, stored_bytes
from raysearch.execution.work import Report
from raysearch.families.base import ModelState, Resources
from raysearch.families.waveform_settings import WaveformSettings
from raysearch.features.treated import bare
from raysearch.limits import Cost
from raysearch.models.composite import Recipe
from raysearch.models.state_file import write_state
from raysearch.records import MAIN_FOLD, TrialRecord
from raysearch.search.study import Proposal, Study
from raysearch.seeds import seed_of
from raysearch.sweeps.evidence import Evidence
from raysearch.sweeps.store import FORMAT_VERSION
from raysearch.sweeps.sweep import Sweep
from raysearch.sweeps.variant_tables import is_a_papers

_BACK_END_S = 1e-3

Checkpoints = Callable[[str], str] | None
"""Names a trial's checkpoint in a place that every worker can reach, if there is such a place."""


class Fits:
    """Those of one outer fold."""

    def __init__(
        self, sweep: Sweep, evidence: Evidence, checkpoints: Checkpoints, on_trial: Callable[[TrialRecord], None]
    ) -> None:
        self._sweep, self._evidence, self._outer = sweep, evidence, evidence.outer
        self._checkpoints, self._on_trial = checkpoints, on_trial
        self._partition = sweep.inputs.partitions[self._outer.name]
        known = np.union1d(self._partition.train, self._partition.dev)
        # The one place where labels leave the driver.
        labels = Labels(known, sweep.corpus.targets[known], self._outer.contest.folds, len(sweep.inputs.all_clips))
        self._labels, self._growth = ray.put(labels), len(known) / len(self._partition.train)
        self._warm_starts = {family: ray.put(model.state) for family, model in sweep.inputs.warm_start.models.items()}
        self._shares: dict[Study, Resources] = {}
        self._ended_with: dict[str, Resources] = {}

    def share(self, spend: Fitting) -> Resources | None:
        """For a new trial it is that of the space's last one, if there was one."""
        if isinstance(spend, NewTrial):
            return self._shares.get(spend.study)
        trials = [spend.trial] if isinstance(spend, Refit) else spend.members
        shares = (self._ended_with.get(trial) or self._resources(self._outer.recipe(trial)) for trial in trials)
        return max(shares, key=lambda share: share.gpus)

    def assign(self, spend: Fitting) -> Assignment | None:
        """None if a space turns out to hold no other configuration."""
        if isinstance(spend, NewTrial):
            spend.study.move_to(spend.rung)
            proposal = spend.study.propose()
            return self._trial(spend, proposal) if proposal else None
        return self._refit(spend) if isinstance(spend, Refit) else self._fusion(spend)

    def _trial(self, spend: NewTrial, proposal: Proposal) -> Assignment:
        outer, study, recipe = self._outer, spend.study, Recipe(proposal.config)
        inputs, gauge = self._sweep.inputs, self._sweep.inputs.gauge
        seed = seed_of(self._sweep.inputs.request.seed, outer.name, study.space.name, proposal.number)
        depth = len(outer.contest.folds) if recipe.family.scores_every_fold else 1
        identity = json.dumps([FORMAT_VERSION, self._sweep.settings.record.uid, seed, depth, proposal.config])
        is_previewed = outer.name == MAIN_FOLD and is_a_papers(study.space.name) and len(self._partition.test)
        work = TrialFit(
            **self._common(spend, recipe, seed),
            rivals=outer.contest.rivals(study.space.name, depth),
            weigher=Weigher(gauge.limits, gauge.footprint(recipe.front_ends), inputs.probes, self._growth),
            preview=self._partition.test if is_previewed else None,
            checkpoint_uri=self._checkpoints and self._checkpoints(hashlib.sha256(identity.encode()).hexdigest()[:24]),
        )
        self._shares[study] = work.resources

        def should_stop(report: Report) -> bool:
            assert report.signed_score is not None
            return study.should_prune(proposal, report.progress, report.signed_score)

        return Assignment(work, partial(self._record, study, proposal), should_stop, spend.is_essential)

    def _record(self, study: Study, proposal: Proposal, report: Report) -> None:
        assert report.state is not None
        shared = ("state", "chosen", "curves", "progress", "started_at", "seconds", "node", "error")
        record = TrialRecord(
            space=study.space.name,
            fold=study.fold,
            number=proposal.number,
            config=proposal.config,
            score=None if report.signed_score is None else study.sign * report.signed_score,
            **{field: getattr(report, field) for field in shared},
        )
        if report.cost and report.signed_score is not None:
            front_ends = Recipe(record.config).front_ends
            record.footprint = self._sweep.inputs.gauge.footprint(front_ends) | {record.name: report.cost}
        self._outer.records[record.name] = record
        if report.resources:
            self._ended_with[record.name] = report.resources
        # The files reach the disk before the record that promises them.
        self._evidence.clear(record.name)
        self._evidence.add_weights(record.name, report.weights)
        if report.outputs is not None:
            self._evidence.add_outputs(record.space, record.name, 0, report.outputs, report.perturbed)
        if report.variants and study.fold == MAIN_FOLD:
            rows = [variant.columns | {"dev": study.sign * variant.score} for variant in report.variants]
            previews = {str(at): v.preview for at, v in enumerate(report.variants) if v.preview is not None}
            path = self._sweep.store.trial_path("variants", study.fold, record.name)
            write_state(path, ModelState({"rows": rows}, previews))
        study.finish(proposal, record)
        self._sweep.notes += [f"{record.space}: {note}" for note in report.notes]
        self._on_trial(record)

    def _refit(self, spend: Refit) -> Assignment:
        trial, evidence = self._outer.records[spend.trial], self._evidence
        is_searched = spend.held_out in (0, "final") and 0 in self._outer.weights.get(trial.name, ())
        seed = seed_of(self._sweep.inputs.request.seed, trial.fold, trial.name, spend.held_out)
        work = RepeatFit(
            **self._common(spend, Recipe(trial.config), seed),
            held_out=spend.held_out,
            chosen=trial.chosen,
            searched=ray.put(evidence.state(trial.name, 0)) if is_searched else None,
        )

        def keep(report: Report) -> None:
            self._note(f"A refit of {trial.name}", report)
            evidence.add_weights(trial.name, report.weights)
            if report.outputs is not None and spend.held_out != "final":
                evidence.add_outputs(trial.space, trial.name, spend.held_out, report.outputs, report.perturbed)

        return Assignment(work, keep)

    def _fusion(self, spend: JointFit) -> Assignment:
        members = [self._evidence.single(member, 0) for member in spend.members]
        front_ends = [front_end for member in members for front_end in member.recipe.front_ends]
        each = [member.recipe.waveform for member in members]
        waveform = WaveformSettings(copies=min(w.copies for w in each), share=max(w.share for w in each))
        work = FusionFit(
            resources=self.share(spend) or Resources(),
            deadline=_finite(spend.deadline),
            members=[ray.put(member) for member in members],
            waveform=waveform,
            features=self._sweep.references(front_ends, waveform.copies),
            labels=self._labels,
        )

        def keep(report: Report) -> None:
            self._note(f"The fusion {spend.name}", report)
            if report.outputs is None:
                return
            contest = self._outer.contest
            footprint = {name: cost for each in spend.members for name, cost in contest.trials[each].footprint.items()}
            footprint[spend.name] = Cost(
                stored_bytes(report.weights["final"]), _BACK_END_S * contest.folds.limits.is_timed
            )
            if not contest.folds.limits.excess(footprint):
                self._evidence.fusion_choices[spend.name] = report.chosen
                self._evidence.add_weights(spend.name, report.weights)
                contest.enter_early_fusion(spend.name, spend.members, report.outputs, report.perturbed, footprint)

        return Assignment(work, keep)

    def _common(self, spend: Fitting, recipe: Recipe, seed: int) -> dict[str, Any]:
        sweep = self._sweep
        references = sweep.references(recipe.front_ends, recipe.waveform.copies)
        return {
            "resources": (isinstance(spend, Refit) and self.share(spend)) or self._resources(recipe),
            "deadline": _finite(spend.deadline),
            "recipe": recipe,
            "features": {bare(front_end): reference for front_end, reference in references.items()},
            "labels": self._labels,
            "seed": seed,
            "unlabelled": len(sweep.corpus) + np.arange(len(sweep.inputs.unlabelled)),
            "warm_start": self._warm_starts.get(recipe.document["family"]),
        }

    def _resources(self, recipe: Recipe) -> Resources:
        return recipe.family.resources(recipe.config, self._sweep.hardware)

    def _note(self, purpose: str, report: Report) -> None:
        if report.error and report.state != "out_of_time":
            self._sweep.notes.append(f"{purpose} failed: {report.error[:500]}")


def _finite(deadline: float) -> float | None:
    return deadline if np.isfinite(deadline) else None
