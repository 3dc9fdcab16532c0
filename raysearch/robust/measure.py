"""The robustness stage: every leaderboard model on perturbed test clips, and on other corpora."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raysearch.audio.perturb import WITHOUT_AMOUNT
from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.budget.clock import part_way
from raysearch.corpus.corpus import Corpus
from raysearch.corpus.splits import Partition
from raysearch.corpus.waveforms import waveform_of
from raysearch.evaluation.metrics import measure_all
from raysearch.execution import predictions
from raysearch.execution.calls import Call, Pool
from raysearch.families.base import Hardware
from raysearch.features.front_end import FrontEnd
from raysearch.models.composite import Composite, Models, front_ends, singles
from raysearch.models.decisions import Decisions
from raysearch.models.familiar import TEXTURE
from raysearch.records import MAIN_FOLD, ModelResult, Results, RobustnessRow
from raysearch.robust.grid import CLEAN, Condition, Grid
from raysearch.robust.stress import Subject, gpus_for, stress
from raysearch.tasks import Outputs, labelled

_PROFILED_CLIPS = 8
_LEAST_SUBSAMPLE = 30
_FOR_THE_WINNER = 0.75
_RIDING_ALONG = 1.1
_TIER_RATIO = 3
_GPU_LAUNCHES_S = 0.005
"""For one clip through an encoder, however small."""
_OVERHEAD = 1.3
"""Of a task beyond what was profiled: perturbing, restoring and moving results."""


@dataclass
class Robustness:
    """Adds to `results` the rows that it lacks, or has only for a subsample."""

    pool: Pool
    hardware: Hardware
    corpus: Corpus
    partitions: Mapping[str, Partition]
    models: Models
    results: Results

    def run(self, grid: Grid, other_corpora: Mapping[str, Corpus], deadline: float = math.inf) -> None:
        self._profile()
        known = labelled(self.corpus.targets)
        tested = {fold: p.test[known[p.test]] for fold, p in self.partitions.items() if known[p.test].any()}
        clips = sum(len(test) for test in tested.values())
        rows = [row for row in self.results.models if row.test]
        conditions = [c for c in grid.conditions() if any(_lacks(row, c, clips) for row in rows)]
        for name, other in other_corpora.items():
            self._score_corpus(f"corpus-{name}", other, deadline)
        passes = 1 + sum(condition.repeats for condition in conditions)
        if conditions and clips * passes <= self._clips_by(deadline, rows, tested):
            self._perturb(rows, tested, conditions, deadline)
        elif conditions:
            ends_by, first = part_way(_FOR_THE_WINNER, deadline), grid.one_of_each_kind()
            # Rows that share the winner's encoder cost next to nothing more.
            most_s = _RIDING_ALONG * self._clip_seconds(rows[:1], tested)
            riders = rows[:1]
            for row in rows[1:]:
                riders += [row] * (self._clip_seconds([*riders, row], tested) <= most_s)
            self._perturb(riders, self._affordable(riders, tested, 1 + len(first), ends_by), first, deadline)
            tiers = self._tiers(rows, tested)
            for at, tier in enumerate(tiers):
                ends_by = part_way(1 / (len(tiers) - at), deadline)
                subsample = self._affordable(tier, tested, passes, ends_by)
                size = sum(map(len, subsample.values()))
                self._perturb(
                    tier, subsample, [c for c in conditions if any(_lacks(r, c, size) for r in tier)], ends_by
                )
        order = [condition.name for condition in grid.conditions()]
        for row in rows:
            row.robustness.sort(key=lambda r: order.index(r.condition) if r.condition in order else len(order))
        sweep = self.results.sweep
        incomplete = (
            f"Robustness was measured on a subsample or in part: `raysearch robustness {sweep.name}` completes it."
        )
        sweep.notes[:] = [note for note in sweep.notes if note != incomplete]
        if any(_lacks(row, condition, clips) for row in rows for condition in grid.conditions()):
            sweep.notes.append(incomplete)

    def _profile(self) -> None:
        """Latencies and attention maps, which also tell what the grid will cost."""
        from raysearch.devices import encoder_gflops

        models, dev = self.models[MAIN_FOLD], self.partitions[MAIN_FOLD].dev
        clips = [self.corpus.clips[clip] for clip in dev[:: math.ceil(len(dev) / _PROFILED_CLIPS)]]
        waveforms = [waveform_of(clip) for clip in clips]
        call = Call(None, "Timing the models", predictions.profile, (self.corpus.task, dict(models), waveforms))
        [(_, (self._seconds, alone_s, attention))] = self.pool.run_all([call])
        if self.hardware.gpus:  # They were timed on a core, and will run on the cards.
            audio_s, gflops = float(np.mean(list(map(len, waveforms)))) / SAMPLE_RATE, encoder_gflops(0, 1, False)
            for encoder in (each for each in front_ends(models.values()) if each.wants_gpu):
                self._seconds[encoder] = _GPU_LAUNCHES_S + audio_s * encoder.gflop_a_second / gflops
        for row in self.results.models:
            model = models[row.name]
            row.latency_ms = 1000 * (_profiled_seconds(alone_s, [model]) + alone_s[TEXTURE])
            if (weights := attention.get(singles([model])[0].name)) is not None and row.kind == "space":
                row.attention = np.round(weights.astype(np.float64), 5).tolist()

    def _clip_seconds(self, rows: Sequence[ModelResult], folds: Iterable[str]) -> float:
        each = [_profiled_seconds(self._seconds, [self.models[fold][row.name] for row in rows]) for fold in folds]
        return _OVERHEAD * max(float(np.mean(each)), 1e-5)

    def _clips_by(self, deadline: float, rows: Sequence[ModelResult], folds: Iterable[str]) -> float:
        """How many all the workers can put through these models once."""
        gpus = gpus_for([self.models[MAIN_FOLD][row.name] for row in rows], self.hardware)
        return (deadline - time.time()) * (gpus or self.pool.slots) / self._clip_seconds(rows, folds)

    def _affordable(
        self, rows: Sequence[ModelResult], tested: Mapping[str, np.ndarray], passes: int, deadline: float
    ) -> dict[str, np.ndarray]:
        clips = self._clips_by(deadline, rows, tested) / passes
        return _subsample(tested, int(max(clips, _LEAST_SUBSAMPLE)))

    def _tiers(self, rows: Sequence[ModelResult], folds: Iterable[str]) -> list[list[ModelResult]]:
        """Models of like cost, cheapest first, so that an encoder does not force its subsample on the others."""
        tiers: list[list[ModelResult]] = []
        for row in sorted(rows, key=lambda row: self._clip_seconds([row], folds)):
            if not tiers or self._clip_seconds([row], folds) > _TIER_RATIO * self._clip_seconds(tiers[-1][-1:], folds):
                tiers.append([])
            tiers[-1].append(row)
        return tiers

    def _perturb(
        self,
        rows: Sequence[ModelResult],
        tested: Mapping[str, np.ndarray],
        conditions: list[Condition],
        deadline: float,
    ) -> None:
        if not conditions or time.time() >= deadline:
            return
        subjects = [
            Subject({row.name: self.models[fold][row.name] for row in rows}, self.corpus, test)
            for fold, test in tested.items()
        ]
        clip_seconds = self._clip_seconds(rows, tested) / _OVERHEAD
        outputs = stress(
            self.pool, self.hardware, self.corpus.task, subjects, [CLEAN, *conditions], deadline, clip_seconds
        )
        for condition in conditions:
            assert condition.perturbation is not None
            kind = condition.perturbation.kind
            amount = None if kind in WITHOUT_AMOUNT else condition.perturbation.amount
            for row in rows if CLEAN in outputs and condition in outputs else ():
                clean = _scores(subjects, row.name, outputs[CLEAN][row.name][0])
                _add(
                    row,
                    _measured(condition.name, kind, amount, subjects, row.name, outputs[condition][row.name], clean),
                )

    def _score_corpus(self, name: str, other: Corpus, deadline: float) -> None:
        known = np.flatnonzero(labelled(other.targets))
        rows = [row for row in self.results.models if _done(row, name)[0] < len(known)]
        if not rows:
            return
        affordable = min(max(self._clips_by(deadline, rows, [MAIN_FOLD]) / 4, _LEAST_SUBSAMPLE), len(known))
        clips = _subsample({MAIN_FOLD: known}, int(affordable))[MAIN_FOLD]
        subject = Subject({r.name: self.models[MAIN_FOLD][r.name] for r in rows}, other, clips)
        outputs = stress(self.pool, self.hardware, other.task, [subject], [CLEAN], deadline)
        for row in rows if outputs else ():
            at_home = (row.test or row.dev).values
            _add(row, _measured(name, "corpus", None, [subject], row.name, outputs[CLEAN][row.name], at_home))


def _profiled_seconds(seconds: Mapping[FrontEnd | str, float], models: Sequence[Composite]) -> float:
    """For one clip. A fit of another fold is taken to cost what its space's did in the main one."""
    by_space = {part.partition("#")[0]: s for part, s in seconds.items() if isinstance(part, str)}
    fits = sum(seconds.get(s.name, by_space.get(s.name.partition("#")[0], 0)) for s in singles(models))
    return fits + sum(seconds.get(front_end, 0.001) for front_end in front_ends(models))


def _scores(subjects: Sequence[Subject], model: str, outputs: Outputs) -> dict[str, float]:
    """outputs: [clips of all subjects in order, outputs]"""
    corpus, parts = subjects[0].corpus, np.split(outputs, np.cumsum([len(each.indices) for each in subjects])[:-1])
    made = Decisions.joined(
        [
            each.models[model].calibration.decide(corpus, each.indices, part)
            for each, part in zip(subjects, parts, strict=True)
        ]
    )
    return measure_all(corpus.task, corpus.targets[made.clips], made.outputs, made.ruled)


def _measured(
    condition: str,
    kind: str,
    amount: float | None,
    subjects: Sequence[Subject],
    model: str,
    outputs: Outputs,
    clean: dict[str, float],
) -> RobustnessRow:
    repeats = [_scores(subjects, model, repeat) for repeat in outputs]
    by_metric = {metric: [repeat[metric] for repeat in repeats] for metric in repeats[0]}
    return RobustnessRow(
        condition=condition,
        kind=kind,
        amount=amount,
        repeats=len(repeats),
        clips=outputs.shape[1],
        mean={metric: float(np.mean(values)) for metric, values in by_metric.items()},
        deviation={metric: float(np.std(values, ddof=len(values) > 1)) for metric, values in by_metric.items()},
        clean=clean,
    )


def _add(row: ModelResult, measured: RobustnessRow) -> None:
    if (measured.clips, measured.repeats) > _done(row, measured.condition):
        row.robustness = [other for other in row.robustness if other.condition != measured.condition] + [measured]


def _done(row: ModelResult, condition: str) -> tuple[int, int]:
    """Clips and repeats."""
    return next(((each.clips, each.repeats) for each in row.robustness if each.condition == condition), (0, 0))


def _lacks(row: ModelResult, condition: Condition, clips: int) -> bool:
    return _done(row, condition.name) < (clips, condition.repeats)


def _subsample(clips: Mapping[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    kept = np.random.default_rng(0).permutation(np.concatenate(list(clips.values())))[:count]
    return {fold: chosen for fold, of_fold in clips.items() if len(chosen := np.intersect1d(of_fold, kept))}
