"""Solves ridge and support vector problems for many costs and classes from one Gram matrix.

Both minimise |w|² / 2 + C · Σ weight · (distance of an output from its allowed interval)². Ridge allows
one point, an SVM everything past the margin, an SVR a tube. So an SVM is a series of ridge problems whose
targets are the last outputs moved into their intervals, and one factorisation serves every class and
step. Unlike coordinate descent, that takes much the same time at any C and on any data.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

Matrix = NDArray[np.float32]
Solution = tuple[Matrix, Matrix, Matrix]
"""Coefficients [clips or dimensions, outputs], bias [outputs] and the fitted outputs [clips, outputs]."""
Ridge = Callable[[Matrix], Solution]

_MOST_STEPS = 40
_TOLERANCE = 2e-3
# Rounding can push a float32 Gram matrix's eigenvalues this share of its trace below zero.
_ROUNDING = 3e-7


class Problem(Protocol):
    def ridge(self, cost: float) -> Ridge: ...


def _factor(gram: Matrix, cost: float, weights: Matrix) -> tuple[tuple[Matrix, bool], Matrix]:
    penalty = (0.5 / cost / weights + _ROUNDING * np.trace(gram)).astype(np.float32)
    penalised = gram.copy()
    penalised[np.diag_indices_from(penalised)] += penalty
    # The transpose is the same matrix in LAPACK's order, which saves a copy.
    return cho_factor(penalised.T, lower=True, overwrite_a=True, check_finite=False), penalty


class Dual:
    """A coefficient for each clip, from the kernel [clips, clips]."""

    def __init__(self, kernel: Matrix, weights: Matrix) -> None:
        self.kernel, self.weights = kernel, weights

    def ridge(self, cost: float) -> Ridge:
        factor, penalty = _factor(self.kernel, cost, self.weights)
        of_ones = cho_solve(factor, np.ones_like(penalty), check_finite=False)

        def solve(targets: Matrix) -> Solution:
            bias = of_ones @ targets / of_ones.sum()
            coefficients = cho_solve(factor, targets - bias, check_finite=False)
            return coefficients, bias, targets - penalty[:, None] * coefficients

        return solve


class Primal:
    """A coefficient for each column of the design [clips, dimensions], which it overwrites."""

    def __init__(self, design: Matrix, weights: Matrix) -> None:
        self.shares = weights / weights.sum()
        self.roots = np.sqrt(weights)[:, None]
        self.centre = self.shares @ design
        design -= self.centre
        design *= self.roots
        self.design = design
        self.gram = design.T @ design

    def ridge(self, cost: float) -> Ridge:
        factor, _ = _factor(self.gram, cost, np.ones(len(self.gram), np.float32))

        def solve(targets: Matrix) -> Solution:
            mean = self.shares @ targets
            coefficients = cho_solve(factor, (((targets - mean) * self.roots).T @ self.design).T, check_finite=False)
            return coefficients, mean - self.centre @ coefficients, self.design @ coefficients / self.roots + mean

        return solve


def fit_intervals(ridge: Ridge, start: Matrix, lowest: Matrix, highest: Matrix) -> Solution:
    """Accelerated projection from the targets `start`. All three arrays are [clips, outputs]."""
    targets = previous = start
    for step in range(_MOST_STEPS):
        solution = ridge(targets)
        nearest = np.clip(solution[2], lowest, highest)
        if np.abs(nearest - targets).max() < _TOLERANCE:
            break
        targets, previous = nearest + step / (step + 3) * (nearest - previous), nearest
    return solution
