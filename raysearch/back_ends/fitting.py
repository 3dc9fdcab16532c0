"""Fits back ends: every C and every fold from one scaler and one Gram matrix.

Rows are the clips and then each of their perturbed copies. `shares` gives the weight of each of those runs of rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysearch.back_ends.back_end import ONE_STEP, BackEnd, BackEndSettings, Vectors, blocks, rbf, scaled
from raysearch.back_ends.lattice import Lattice
from raysearch.back_ends.margins import Dual, Goal, Primal, Problem, Solution, fit_intervals, side_by_side
from raysearch.corpus.corpus import Indices
from raysearch.tasks import Floats, Outputs, Targets, Task, labelled
from raysearch.tasks.base import BaseTask

EXACT_KERNEL_CLIPS = 8_000
"""Past this, an RBF machine is built on `LANDMARKS` of the clips (Nyström), so memory grows linearly."""
LANDMARKS = 3_000

# A dimension that hardly varied in training must not decide a prediction alone.
_MOST_DEVIATIONS = 5.0


@dataclass(frozen=True)
class Validated:
    back_end: BackEnd
    """With the best C, fitted without the first fold."""
    score: float
    choices: list[Outputs]
    """For each C that was tried, the held-out outputs, fold after fold."""
    perturbed: Outputs | None
    """With the best C, the held-out outputs for the clips' first copies."""


def fit_back_end(
    settings: BackEndSettings,
    task: Task,
    vectors: Vectors,
    targets: Targets,
    cost: float,
    shares: Sequence[float] = (1.0,),
) -> BackEnd:
    weights = _row_weights(len(targets), shares, np.zeros(0, np.int64))
    space = _Geometry(settings, vectors, np.flatnonzero(weights))
    return space.back_end(cost, _Path(space, task, targets, weights).solve(cost))


def cross_validate(
    settings: BackEndSettings,
    task: Task,
    vectors: Vectors,
    targets: Targets,
    folds: Sequence[Indices],
    score: Callable[[Targets, Outputs], float],
    is_late: Callable[[], bool] = lambda: False,
    shares: Sequence[float] = (1.0,),
) -> Validated:
    """Holds out each fold of clips in turn, for each C from the smallest until `is_late`. A tie goes to the smaller."""
    weights = [_row_weights(len(targets), shares, fold) for fold in folds]
    space = _Geometry(settings, vectors, np.flatnonzero(weights[0]))
    paths = [_Path(space, task, targets, of_fold) for of_fold in weights]
    firsts, outputs = [], []
    for cost in settings.costs:
        solutions = [path.solve(cost) for path in paths]
        firsts.append(solutions[0])
        fitted = [solution.fitted.reshape(len(shares), -1, task.outputs) for solution in solutions]
        held_out = [of_fold[:2, fold] for of_fold, fold in zip(fitted, folds, strict=True)]
        outputs.append(np.concatenate(held_out, axis=1, dtype=np.float32))
        if is_late():
            break
    choices = [of_cost[0] for of_cost in outputs]
    scores = [score(targets[np.concatenate(folds)], choice) for choice in choices]
    best = int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))
    perturbed = outputs[best][1] if len(shares) > 1 else None
    return Validated(space.back_end(settings.costs[best], firsts[best]), scores[best], choices, perturbed)


def _row_weights(rows: int, shares: Sequence[float], held_out: Indices) -> Floats:
    """A clip's copies are held out with it."""
    weights = np.outer(shares, np.ones(rows // len(shares)))
    weights[:, held_out] = 0
    return weights.ravel()


class _Geometry:
    """All that a back end takes from the vectors alone, learnt from the rows `train`.

    No label shapes it, so every fold may share it.
    """

    def __init__(self, settings: BackEndSettings, vectors: Vectors, train: Indices) -> None:
        self.settings, self._train = settings, train
        self._scaler = _scaler(settings, vectors[train])
        self._scaled = points = scaled(vectors, *self._scaler)
        self._lattice: Lattice | None = None
        if settings.is_rbf:  # A machine is fitted to the very points that it keeps.
            self._lattice = Lattice.holding(learnt := points[train])
            points[train] = self._lattice.snapped(learnt)
        clips, dimensions = points.shape
        self._kernel: Vectors | None = None
        self._landmarks, self._whitening = points[:0], None
        if settings.is_rbf and clips <= EXACT_KERNEL_CLIPS:
            self._kernel = rbf(points, points, settings.gamma)
        elif not settings.is_rbf and clips <= dimensions:
            self._kernel = points @ points.T
        else:
            if settings.is_rbf:
                self._landmarks = points[
                    np.random.default_rng(0).choice(train, min(LANDMARKS, len(train)), replace=False)
                ]
                spectrum, basis = np.linalg.eigh(rbf(self._landmarks, self._landmarks, settings.gamma))
                kept = spectrum > 1e-6 * spectrum[-1]
                self._whitening = basis[:, kept] / np.sqrt(spectrum[kept])
                parts = [rbf(block, self._landmarks, settings.gamma) @ self._whitening for block in blocks(points)]
                self._scaled = np.concatenate(parts)
            self._centre = self._scaled.mean(axis=0)
            self._scaled -= self._centre

    @property
    def coefficients(self) -> int:
        return len(self._kernel) if self._kernel is not None else int(self._scaled.shape[1])

    def problem(self) -> Problem:
        return Primal(self._scaled) if self._kernel is None else Dual(self._kernel)

    def back_end(self, cost: float, solution: Solution) -> BackEnd:
        weights, bias = solution.coefficients.astype(np.float32), solution.bias.astype(np.float32)
        support = self._landmarks
        if self._kernel is None:
            bias = bias - self._centre @ weights
            weights = weights if self._whitening is None else self._whitening @ weights
        elif self.settings.is_rbf:
            # An empty support would mean a linear machine.
            used = np.flatnonzero(weights.any(axis=1)) if weights.any() else self._train[:1]
            support, weights = self._scaled[used], weights[used]
        else:
            weights = self._scaled.T @ weights
        mean, deviation, limit = self._scaler
        kept, steps = (self._lattice.in_steps(support), self._lattice.steps) if self._lattice else (support, ONE_STEP)
        return BackEnd(cost, self.settings.gamma, limit, mean, deviation, kept, steps, weights, bias)


class _Path:
    """The machines of one fold, for rising costs."""

    def __init__(self, space: _Geometry, task: Task, targets: Targets, weights: Floats) -> None:
        self._machines = [_Machine(space, part.task, part.targets(targets), weights) for part in task.machines]

    def solve(self, cost: float) -> Solution:
        return side_by_side([machine.solve(cost) for machine in self._machines])


class _Machine:
    """For the outputs that learn from the same clips. Each solution starts from the one before."""

    def __init__(self, space: _Geometry, task: BaseTask, targets: Targets, weights: Floats) -> None:
        self._space, self._problem, self._task = space, space.problem(), task
        self._weights = weights * labelled(targets)
        self._train = np.flatnonzero(self._weights)
        self._targets = targets[self._train]
        self._last: Solution | None = None

    def solve(self, cost: float) -> Solution:
        """In the task's own outputs. They are zero for a target that no training clip has."""
        if not len(self._train):
            none = np.zeros(self._task.outputs)
            return Solution(np.tile(none, (self._space.coefficients, 1)), none, np.tile(none, (len(self._weights), 1)))
        self._last = fit_intervals(self._problem, cost, self._goal, self._last)
        mixing, offset = self._task.link(self._targets, self._last.fitted[self._train])
        coefficients, bias, fitted = (part @ mixing for part in self._last)
        return Solution(coefficients, bias + offset, fitted + offset)

    @cached_property
    def _goal(self) -> Goal:
        settings, weights = self._space.settings, self._weights.copy()
        if settings.class_weight == "balanced":
            weights[self._train] *= self._task.balance(self._targets)
        margins = self._task.margins(self._targets, settings.epsilon)
        values, lowest, highest = every_row = np.zeros((3, len(weights), margins.values.shape[1]))
        every_row[:, self._train] = margins
        is_ridge = settings.kind.endswith("ridge")
        return Goal(values, values if is_ridge else lowest, values if is_ridge else highest, weights)


def _scaler(settings: BackEndSettings, vectors: Vectors) -> tuple[Vectors, Vectors, float]:
    mean = vectors.mean(axis=0, dtype=np.float64)
    variance = np.sum([np.square(block - mean).sum(axis=0) for block in blocks(vectors)], axis=0) / len(vectors)
    if not np.isfinite(variance).all():
        raise FloatingPointError("The back end's input is not finite.")
    varies = variance > 1e-12 * np.square(mean) + 1e-30
    is_standard = settings.scaling == "standard"
    deviation = np.where(varies, np.sqrt(variance if is_standard else variance.mean()), np.inf)
    return mean.astype(np.float32), deviation.astype(np.float32), _MOST_DEVIATIONS if is_standard else np.inf
