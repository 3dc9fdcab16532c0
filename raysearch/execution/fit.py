"""The fits of a sweep as a worker receives them: a trial, a refit, and an early fusion's back end."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import ray

from raysearch.back_ends.back_end import BackEndSettings
from raysearch.back_ends.fitting import cross_validate, fit_back_end
from raysearch.corpus.corpus import Indices
from raysearch.execution.checkpoint import FileCheckpoint
from raysearch.execution.weighing import Weigher
from raysearch.execution.work import Report, Work, claim_device
from raysearch.families.base import RUNG_FACTOR, Context, Labelled, Model, ModelState, Step
from raysearch.families.waveform_settings import WaveformSettings
from raysearch.features.front_end import Features, FrontEnd
from raysearch.limits import Cost
from raysearch.models.composite import Recipe, Runner, Single
from raysearch.records import HeldOut
from raysearch.selection.candidates import Candidate
from raysearch.selection.folds import Folds
from raysearch.selection.race import Rivals
from raysearch.tasks import Outputs, Targets

References = Mapping[FrontEnd, ray.ObjectRef]
EARLY_BACK_END = BackEndSettings(kind="linear_svm")


@dataclass(frozen=True)
class Labels:
    """All the labels that leave the driver for one outer fold: those of its train and dev clips."""

    clips: Indices
    targets: Targets
    folds: Folds
    rows_a_copy: int
    """In the shared features, a clip's copies lie this many rows apart."""

    def held_out(self, fold: HeldOut) -> Indices:
        return self.clips[:0] if fold == "final" else self.folds.clips[self.folds.rows(fold)]

    def of(self, references: References, clips: Indices, shares: tuple[float, ...] = (1.0,)) -> Labelled:
        rows = np.concatenate([clips + copy * self.rows_a_copy for copy in range(len(shares))])
        targets = np.concatenate([self.targets[np.searchsorted(self.clips, clips)]] * len(shares))
        return Labelled(features_of(references, rows), targets, shares)


def shares_of(waveform: WaveformSettings, scores_copies: bool) -> tuple[float, ...]:
    """A fit that `scores_copies` itself gets the first even if it is not to learn from it."""
    if waveform.copies and waveform.share:
        return (1 - waveform.share, *[waveform.share / waveform.copies] * waveform.copies)
    return (1.0, 0.0) if waveform.copies and scores_copies else (1.0,)


def features_of(references: References, clips: Indices) -> Features:
    return {front_end: ray.get(reference).take(clips) for front_end, reference in references.items()}


@dataclass(frozen=True, kw_only=True, repr=False)
class _FamilyFit(Work):
    recipe: Recipe
    features: References
    """By the front ends that the family names."""
    labels: ray.ObjectRef
    seed: int
    unlabelled: Indices
    warm_start: ray.ObjectRef | None = None

    def unpack(self, held_out: HeldOut, report: Report) -> tuple[Labels, Indices, Context]:
        """The labels, the clips to fit, and the context."""
        _ = self.recipe.family  # Its libraries are loaded before their threads are limited, and before the timing.
        labels: Labels = ray.get(self.labels)
        context = Context(
            task=labels.folds.task,
            score=labels.folds.score_against,
            seed=self.seed,
            device=claim_device(self.resources),
            deadline=self.deadline,
            unlabelled=features_of(self.features, self.unlabelled) if len(self.unlabelled) else None,
            warm_start=ray.get(self.warm_start) if self.warm_start else None,
        )
        report.started_at = time.time()
        return labels, np.setdiff1d(labels.clips, labels.held_out(held_out)), context

    def predict(self, model: Model, clips: Indices) -> Outputs:
        return _finite(model.predict(features_of(self.features, clips)))

    def predict_copies(self, model: Model, labels: Labels, held_out: int) -> Outputs | None:
        has_copies = self.recipe.waveform.copies
        return self.predict(model, labels.held_out(held_out) + labels.rows_a_copy) if has_copies else None


@dataclass(frozen=True, kw_only=True, repr=False)
class TrialFit(_FamilyFit):
    """Holds out dev and, if its family can, every other fold too."""

    rivals: Rivals
    """Behind these, nobody wants the weights."""
    weigher: Weigher
    preview: Indices | None = None
    checkpoint_uri: str | None = None

    def run(self, report: Report) -> Iterator[None]:
        self.weigher.check(Cost())
        labels, train, context = self.unpack(0, report)
        family, dev = self.recipe.family, labels.held_out(0)
        others = range(1, len(labels.folds)) if family.scores_every_fold else ()
        context = replace(
            context,
            folds=[np.searchsorted(train, labels.held_out(fold)) for fold in others],
            preview=None if self.preview is None else features_of(self.features, self.preview),
            checkpoint=FileCheckpoint(self.checkpoint_uri) if self.checkpoint_uri else None,
        )

        def weigh(state: ModelState) -> None:
            probes = [features_of(self.features, np.array([clip])) for clip in self.weigher.probes]
            report.cost = self.weigher.cost(self.recipe, context.task, state, probes)
            self.weigher.check(report.cost)

        def sum_up(step: Step) -> None:
            model = cache(step.snapshot)
            choices = [_finite(outputs) for outputs in step.choices] or [self.predict(model(), dev)]
            report.outputs = labels.folds.cross_fitted(choices)
            report.perturbed = step.perturbed if family.scores_every_fold else self.predict_copies(model(), labels, 0)
            candidate = Candidate("", labels.folds, report.outputs, raw_perturbed=report.perturbed)
            report.weights = {0: model().state()} if self.rivals.admit(candidate) else {}
            if report.weights or self.weigher.limits:
                weigh(report.weights.get(0) or model().state())

        shares = shares_of(self.recipe.waveform, family.scores_every_fold)
        of_dev = shares if family.scores_every_fold else (1.0,)
        clips = labels.of(self.features, train, shares), labels.of(self.features, dev, of_dev)
        rung = family.prune_after or math.inf
        for step in family.fit(self.recipe.config, *clips, context):
            _note(report, step)
            if step.score is not None and step.progress >= rung:
                rung *= RUNG_FACTOR
                sum_up(step)
                yield
            elif step.score is not None and family.prune_after and self.weigher.limits and report.cost is None:
                weigh(step.snapshot().state())  # One epoch shows it.
        if family.was_cut(step, context) or step.score is None:
            report.state = "out_of_time"
        if step.score is not None:
            sum_up(step)


@dataclass(frozen=True, kw_only=True, repr=False)
class RepeatFit(_FamilyFit):
    """A trial's configuration again, with what the trial chose and no dev clips to choose on."""

    held_out: HeldOut
    chosen: Mapping[str, Any]
    searched: ray.ObjectRef | None = None
    """The trial's own weights, which held out dev."""

    def run(self, report: Report) -> Iterator[None]:
        labels, train, context = self.unpack(self.held_out, report)
        family, config = self.recipe.family, self.recipe.config
        clips = labels.of(self.features, train, shares_of(self.recipe.waveform, scores_copies=False))
        context = replace(context, chosen=self.chosen)
        if self.searched and self.held_out == 0:
            model = family.restore(config, context.task, ray.get(self.searched), context.device)
        elif self.searched and self.held_out == "final":
            model = family.finish(config, ray.get(self.searched), clips, context)
        else:
            model = family.refit(config, clips, context)
        # The final fit predicts a few clips too, to show that it has not diverged.
        outputs = self.predict(model, train[:8] if self.held_out == "final" else labels.held_out(self.held_out))
        report.outputs, report.weights = outputs, {self.held_out: model.state()}
        report.perturbed = None if self.held_out == "final" else self.predict_copies(model, labels, self.held_out)
        yield from ()


@dataclass(frozen=True, kw_only=True, repr=False)
class FusionFit(Work):
    """Trials' representations side by side, under a new back end. No network is retrained."""

    members: Sequence[ray.ObjectRef]
    waveform: WaveformSettings
    features: References
    labels: ray.ObjectRef

    def run(self, report: Report) -> Iterator[None]:
        labels: Labels = ray.get(self.labels)
        folds, members = labels.folds, list[Single](ray.get(list(self.members)))
        _ = [member.recipe.family for member in members]
        runner = Runner(folds.task, claim_device(self.resources))
        clips = labels.of(self.features, labels.clips, shares_of(self.waveform, scores_copies=True))
        known = folds.task, np.hstack([runner.embed(member, clips.features) for member in members]), clips.targets
        rows = [np.searchsorted(labels.clips, labels.held_out(fold)) for fold in range(len(folds))]
        is_late = Context(folds.task, folds.score_against, deadline=self.deadline).is_late
        found = cross_validate(EARLY_BACK_END, *known, rows, folds.score_against, is_late, clips.shares)
        final = fit_back_end(EARLY_BACK_END, *known, found.back_end.cost, clips.shares)
        report.outputs, report.chosen = _finite(folds.cross_fitted(found.choices)), {"cost": final.cost}
        report.perturbed = found.perturbed
        report.weights = {0: ModelState({}, found.back_end.arrays()), "final": ModelState({}, final.arrays())}
        yield from ()


def _finite(outputs: Outputs) -> Outputs:
    if not np.isfinite(outputs).all():
        raise FloatingPointError("The predictions are not finite.")
    return outputs


def _note(report: Report, step: Step) -> None:
    if step.score is not None and not math.isfinite(step.score):
        raise FloatingPointError("The dev score is not finite.")
    report.progress, report.signed_score, report.chosen = step.progress, step.score, step.chosen
    report.variants += step.variants
    for name, value in step.curves.items():
        if math.isfinite(value):
            report.curves[name].append((step.progress, float(value)))
