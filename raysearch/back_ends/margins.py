"""Solves ridge and support vector problems for many costs, classes and folds from one Gram matrix.

Both minimise |w|² / 2 + C · Σ weight · (distance of an output from its allowed interval)². Ridge allows one point,
an SVM everything past the margin, an SVR a tube. Newton's method solves an SVM exactly, as a few ridge problems on
the clips that lie outside their intervals. A clip of weight zero is held out, and still gets its output.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from raysearch.errors import RaysearchWarning
from raysearch.tasks import Floats

Matrix = NDArray[np.float32]

_MOST_STEPS = 100
_STEP_SIZES = 0.5 ** np.arange(12)
_LEAST_GAIN = 1e-6
# Rounding can push a float32 Gram matrix's eigenvalues this share of its trace below zero.
_ROUNDING = 3e-7


class Solution(NamedTuple):
    coefficients: Floats  # [clips or dimensions, outputs]
    bias: Floats  # [outputs]
    fitted: Floats  # [clips, outputs]


@dataclass(frozen=True)
class Goal:
    """Each array is [clips, outputs], but for `weights` [clips]. `values` lie inside their intervals."""

    values: Floats
    lowest: Floats
    highest: Floats
    weights: Floats


class Problem(Protocol):
    def ridge(self, cost: float, weights: Floats, targets: Floats) -> Solution: ...

    def objective(self, cost: float, weights: Floats, solution: Solution, misses: Floats) -> float:
        """What `ridge` minimises, for one output that misses its targets by `misses` [clips]."""


def _factor(gram: Matrix, diagonal: Floats | float) -> tuple[Matrix, bool]:
    """Overwrites `gram`. Its transpose is the same matrix in LAPACK's order, which saves a copy."""
    gram[np.diag_indices_from(gram)] += diagonal
    return cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)


class Dual:
    """A coefficient for each clip, from the kernel [clips, clips]."""

    def __init__(self, kernel: Matrix) -> None:
        self._kernel, self._rounding = kernel, _ROUNDING * float(np.trace(kernel))

    def ridge(self, cost: float, weights: Floats, targets: Floats) -> Solution:
        rows = np.flatnonzero(weights)
        penalty, wanted = self._penalty(cost, weights[rows]), targets[rows]
        factor = _factor(self._kernel[rows].take(rows, axis=1), penalty)
        solved = cho_solve(factor, np.c_[np.ones(len(rows)), wanted].astype(np.float32), check_finite=False)
        of_ones = solved[:, 0].astype(np.float64)
        bias = of_ones @ wanted / of_ones.sum()
        coefficients = np.zeros(targets.shape)
        coefficients[rows] = solved[:, 1:] - of_ones[:, None] * bias
        fitted = self._kernel @ coefficients.astype(np.float32) + bias
        # At a large C the product's rounding would hide on which side of its target an output lies.
        fitted[rows] = wanted - penalty[:, None] * coefficients[rows]
        return Solution(coefficients, bias, fitted)

    def objective(self, cost: float, weights: Floats, solution: Solution, misses: Floats) -> float:
        rows = weights > 0
        norm = np.vdot(solution.coefficients, solution.fitted - solution.bias)
        return float(norm + np.square(misses[rows]) @ (1 / self._penalty(cost, weights[rows])))

    def _penalty(self, cost: float, weights: Floats) -> Floats:
        return 0.5 / cost / weights + self._rounding


class Primal:
    """A coefficient for each column of a centred design [clips, dimensions]."""

    def __init__(self, design: Matrix) -> None:
        self._design, self._rounding = design, _ROUNDING * float(np.einsum("ij,ij->i", design, design).sum())
        self._weights, self._updates_left = np.zeros(len(design)), 0
        self._gram: Matrix

    def ridge(self, cost: float, weights: Floats, targets: Floats) -> Solution:
        total = float(weights.sum())
        centre, mean = (weights / total).astype(np.float32) @ self._design, weights @ targets / total
        gram = self._weighted_gram(weights) - np.outer(total * centre, centre).astype(np.float32)
        factor = _factor(gram, self._penalty(cost))
        moments = ((targets - mean) * weights[:, None]).astype(np.float32).T @ self._design
        coefficients = cho_solve(factor, moments.T, check_finite=False)
        bias = mean - centre @ coefficients
        return Solution(coefficients.astype(np.float64), bias, self._design @ coefficients + bias)

    def objective(self, cost: float, weights: Floats, solution: Solution, misses: Floats) -> float:
        return float(self._penalty(cost) * np.square(solution.coefficients).sum() + weights @ np.square(misses))

    def _penalty(self, cost: float) -> float:
        return 0.5 / cost + self._rounding

    def _weighted_gram(self, weights: Floats) -> Matrix:
        """Newton's steps change few weights, so the matrix is updated. Starting afresh now and then bounds rounding."""
        changed = np.flatnonzero(weights != self._weights)
        self._updates_left -= 2 * len(changed)
        if self._updates_left < 0:
            rows = self._design[weights > 0]
            rows *= np.sqrt(weights[weights > 0], dtype=np.float32)[:, None]
            self._gram, self._updates_left = rows.T @ rows, len(rows)
        elif len(changed):
            rows = self._design[changed]
            self._gram += (rows.T * (weights - self._weights)[changed].astype(np.float32)) @ rows
        self._weights = weights
        return self._gram


def fit_intervals(problem: Problem, cost: float, goal: Goal, start: Solution | None = None) -> Solution:
    """`start` is a solution for a nearby cost."""
    if goal.lowest is goal.highest:
        return problem.ridge(cost, goal.weights, goal.values)
    start = start or problem.ridge(cost, goal.weights, goal.values)
    columns = [
        _newton(problem, cost, goal.weights, goal.lowest[:, [at]], goal.highest[:, [at]], _column(start, at))
        for at in range(len(start.bias))
    ]
    return side_by_side(columns)


def side_by_side(solutions: Sequence[Solution]) -> Solution:
    return Solution(*(np.concatenate(parts, axis=-1) for parts in zip(*solutions, strict=True)))


def _column(solution: Solution, at: int) -> Solution:
    return Solution(*(part[..., [at]] for part in solution))


def _newton(problem: Problem, cost: float, weights: Floats, lowest: Floats, highest: Floats, now: Solution) -> Solution:
    """For one output."""

    def misses(solution: Solution) -> Floats:
        return (np.clip(solution.fitted, lowest, highest) - solution.fitted)[:, 0] * (weights > 0)

    value = problem.objective(cost, weights, now, misses(now))
    for _ in range(_MOST_STEPS):
        sides = np.sign(misses(now))
        if sides.any():
            aim = problem.ridge(cost, weights * np.abs(sides), np.clip(now.fitted, lowest, highest))
        else:
            aim = Solution(0 * now.coefficients, now.bias, 0 * now.fitted + now.bias)
        if np.array_equal(np.sign(misses(aim)), sides):
            return aim
        for size in _STEP_SIZES:
            moved = Solution(*(here + size * (there - here) for here, there in zip(now, aim, strict=True)))
            lower = problem.objective(cost, weights, moved, misses(moved))
            if lower < value * (1 - _LEAST_GAIN):
                break
        else:
            return now
        now, value = moved, lower
    warnings.warn(
        f"An SVM with C = {cost:g} had not converged after {_MOST_STEPS} steps.", RaysearchWarning, stacklevel=1
    )
    return now
