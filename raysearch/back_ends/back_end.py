"""From one vector a clip to a prediction: a scaler and a linear or RBF machine, with C chosen on dev."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from raysearch.corpus.task import Outputs, Targets, Task
from raysearch.families.base import Section

Vectors = NDArray[np.float32]
"""[clips, dimensions]"""

EXACT_KERNEL_CLIPS = 8_000
"""Past this, an RBF machine is built on `LANDMARKS` of the clips (Nyström), so memory grows linearly."""
LANDMARKS = 3_000

_BLOCK_CLIPS = 1_024
# A dimension that hardly varied in training must not decide a prediction alone.
_MOST_DEVIATIONS = 5.0
_LOGIT_SPREAD = 2.0
_ABSENT_LOGIT = -30.0
_LINEAR_COSTS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_RIDGE_COSTS = (3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 1e-2, 1e-1)
_RBF_COSTS = (0.3, 1.0, 3.0, 10.0, 100.0)


class BackEndSettings(Section):
    kind: Literal["linear_svm", "rbf_svm", "ridge", "rbf_ridge"] = "linear_svm"
    """In a regression task an SVM is an SVR. Both use the squared loss; classes go one against the rest."""
    class_weight: Literal["balanced", "none"] = "balanced"
    scaling: Literal["standard", "global"] = "standard"
    """Unit variance for each dimension, or only on average, which keeps their relative sizes."""
    gamma: float = Field(default=0.5, gt=0)
    """The RBF kernel is exp(-gamma · mean squared difference of the scaled vectors)."""
    epsilon: float = Field(default=0.1, ge=0)
    """Half the width of an SVR's tube, in standard deviations of the target."""
    cost: float | None = Field(default=None, gt=0)
    """C. Without it, every fit tries the kind's grid and keeps the best on dev."""

    @property
    def is_rbf(self) -> bool:
        return self.kind.startswith("rbf")

    @property
    def costs(self) -> tuple[float, ...]:
        if self.cost is not None:
            return (self.cost,)
        return _RBF_COSTS if self.is_rbf else _RIDGE_COSTS if self.kind == "ridge" else _LINEAR_COSTS

    @property
    def usual_cost(self) -> float:
        """For a fit that has neither dev clips nor a C from a search."""
        return self.costs[(len(self.costs) - 1) // 2]


def _scaled(vectors: Vectors, mean: Vectors, deviation: Vectors, limit: float) -> Vectors:
    scaled = np.subtract(vectors, mean, dtype=np.float32)
    scaled /= deviation
    return np.clip(scaled, -limit, limit, out=scaled)


def _rbf(vectors: Vectors, support: Vectors, gamma: float) -> Vectors:
    kernel = vectors @ support.T
    kernel *= 2
    kernel -= np.einsum("ij,ij->i", vectors, vectors)[:, None]
    kernel -= np.einsum("ij,ij->i", support, support)
    kernel *= gamma / support.shape[1]
    # The floor keeps denormal numbers, which are very slow, out of the factorisation.
    return np.exp(np.clip(kernel, -20, 0, out=kernel), out=kernel)


def _blocks(vectors: Vectors) -> list[Vectors]:
    return [vectors[start : start + _BLOCK_CLIPS] for start in range(0, max(len(vectors), 1), _BLOCK_CLIPS)]


@dataclass(frozen=True, eq=False)
class BackEnd:
    cost: float
    gamma: float
    limit: float
    mean: Vectors  # [dimensions]
    deviation: Vectors  # [dimensions]
    support: Vectors  # [support clips, dimensions], scaled; empty for a linear machine
    weights: Vectors  # [dimensions or support clips, outputs]
    bias: Vectors  # [outputs]

    def predict(self, vectors: Vectors) -> Outputs:
        return np.concatenate([self.from_design(self.design(block)) for block in _blocks(vectors)])

    def design(self, vectors: Vectors) -> Vectors:
        """What the weights apply to. It is the same for every back end of one path."""
        scaled = _scaled(vectors, self.mean, self.deviation, self.limit)
        return _rbf(scaled, self.support, self.gamma) if len(self.support) else scaled

    def from_design(self, design: Vectors) -> Outputs:
        return (design @ self.weights.astype(np.float64) + self.bias).astype(np.float32)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Every name starts with `back_end.`, so a model can keep them beside arrays of its own."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["numbers"] = np.array([self.cost, self.gamma, self.limit])
        return {f"back_end.{name}": np.ascontiguousarray(array) for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Ignores arrays that are not a back end's."""
        cost, gamma, limit = arrays["back_end.numbers"].tolist()
        return cls(cost, gamma, limit, **{name: arrays[f"back_end.{name}"] for name in _ARRAYS})


_ARRAYS = ("mean", "deviation", "support", "weights", "bias")


def _scaler(settings: BackEndSettings, vectors: Vectors) -> tuple[Vectors, Vectors, float]:
    mean = vectors.mean(axis=0, dtype=np.float64)
    variance = np.sum([np.square(block - mean).sum(axis=0) for block in _blocks(vectors)], axis=0) / len(vectors)
    if not np.isfinite(variance).all():
        raise FloatingPointError("The back end's input is not finite.")
    varies = variance > 1e-12 * np.square(mean) + 1e-30
    is_standard = settings.scaling == "standard"
    deviation = np.where(varies, np.sqrt(variance if is_standard else variance.mean()), np.inf)
    return mean.astype(np.float32), deviation.astype(np.float32), _MOST_DEVIATIONS if is_standard else np.inf


@dataclass(frozen=True)
class _Goal:
    """The targets as the solver takes them: each array is [clips, outputs], but for `weights` [clips]."""

    values: Vectors
    lowest: Vectors
    highest: Vectors
    weights: Vectors

    @classmethod
    def of(cls, settings: BackEndSettings, task: Task, targets: Targets) -> Self:
        weights = np.ones(len(targets), np.float32)
        if task.is_regression:
            values = ((targets - targets.mean()) / (targets.std() or 1.0)).astype(np.float32)[:, None]
            lowest, highest = values - settings.epsilon, values + settings.epsilon
        else:
            _, classes, counts = np.unique(targets, return_inverse=True, return_counts=True)
            values = 2 * np.eye(len(counts), dtype=np.float32)[classes] - 1
            lowest, highest = np.where(values > 0, values, -np.inf), np.where(values < 0, values, np.inf)
            if settings.class_weight == "balanced":
                weights = (counts.mean() / counts[classes]).astype(np.float32)
        is_ridge = settings.kind.endswith("ridge")
        return cls(values, values if is_ridge else lowest, values if is_ridge else highest, weights)


def _to_outputs(
    task: Task, targets: Targets, weights: Vectors, bias: Vectors, fitted: Vectors
) -> tuple[Vectors, Vectors]:
    """Weights and bias that give the labels' units, or logits of one size whatever C was."""
    if task.is_regression:
        return weights * float(targets.std()), bias * float(targets.std()) + float(targets.mean())
    gain = _LOGIT_SPREAD / max(float(fitted.std()), 1e-3)
    present = np.unique(targets).astype(np.int64)
    all_weights = np.zeros((len(weights), task.outputs), np.float32)
    all_bias = np.full(task.outputs, _ABSENT_LOGIT, np.float32)
    all_weights[:, present] = gain * (weights - weights.mean(axis=1, keepdims=True))
    all_bias[present] = gain * (bias - bias.mean())
    return all_weights, all_bias


def back_end_path(
    settings: BackEndSettings, task: Task, vectors: Vectors, targets: Targets, costs: Sequence[float] | None = None
) -> Iterator[tuple[float, BackEnd]]:
    """A back end for each C of the kind's grid, smallest first, from one scaler and one Gram matrix."""
    # Imported here since prediction needs no SciPy.
    from raysearch.back_ends.margins import Dual, Primal, Problem, fit_intervals

    mean, deviation, limit = _scaler(settings, vectors)
    scaled = _scaled(vectors, mean, deviation, limit)
    goal = _Goal.of(settings, task, targets)
    clips, dimensions = scaled.shape
    support = np.empty((0, dimensions), np.float32)
    to_weights: Vectors | None = None
    problem: Problem
    if settings.is_rbf and clips <= EXACT_KERNEL_CLIPS:
        support = scaled
        problem = Dual(_rbf(scaled, scaled, settings.gamma), goal.weights)
    elif settings.is_rbf:
        support = scaled[np.random.default_rng(0).choice(clips, LANDMARKS, replace=False)]
        spectrum, basis = np.linalg.eigh(_rbf(support, support, settings.gamma))
        kept = spectrum > 1e-6 * spectrum[-1]
        to_weights = basis[:, kept] / np.sqrt(spectrum[kept])
        design = np.concatenate([_rbf(block, support, settings.gamma) @ to_weights for block in _blocks(scaled)])
        problem = Primal(design, goal.weights)
    elif clips <= dimensions:
        to_weights = scaled.T
        problem = Dual(scaled @ scaled.T, goal.weights)
    else:
        problem = Primal(scaled, goal.weights)

    for cost in costs or settings.costs:
        weights, bias, fitted = fit_intervals(problem.ridge(cost), goal.values, goal.lowest, goal.highest)
        weights, bias = _to_outputs(
            task, targets, weights if to_weights is None else to_weights @ weights, bias, fitted
        )
        yield cost, BackEnd(cost, settings.gamma, limit, mean, deviation, support, weights, bias)


def fit_back_end(settings: BackEndSettings, task: Task, vectors: Vectors, targets: Targets, cost: float) -> BackEnd:
    return next(back_end_path(settings, task, vectors, targets, (cost,)))[1]


def choose_back_end(
    settings: BackEndSettings,
    task: Task,
    train_vectors: Vectors,
    train_targets: Targets,
    dev_vectors: Vectors,
    dev_targets: Targets,
    score: Callable[[Targets, Outputs], float],
) -> tuple[BackEnd, float]:
    """The back end with the best dev score, and that score. A tie goes to the smaller C."""
    path = [back_end for _, back_end in back_end_path(settings, task, train_vectors, train_targets)]
    designs = (path[0].design(block) for block in _blocks(dev_vectors))
    outputs = np.concatenate([[back_end.from_design(design) for back_end in path] for design in designs], axis=1)
    scores = [score(dev_targets, of_one_cost) for of_one_cost in outputs]
    best = int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))
    return path[best], scores[best]
