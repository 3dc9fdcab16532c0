"""Late fusion: weighted greedy ensemble selection (Caruana and others, 2004)."""

import numpy as np
from numpy.typing import NDArray

from raysearch.corpus.task import Outputs, Targets, Task
from raysearch.evaluation.metrics import probabilities
from raysearch.models.calibration import clip_weights

ROUNDS = 20
CROSS_FIT_FOLDS = 5

Weights = NDArray[np.float64]


def combine(task: Task, outputs: Outputs, weights: Weights) -> Outputs:
    """The weighted mean of values or probabilities.

    outputs: [members, clips, outputs]; weights: [members], or [members, clips] for weights that vary by clip.
    """
    shares = weights.reshape(len(weights), -1, 1)
    if task.is_regression:
        return (shares * outputs).sum(axis=0).astype(np.float32)
    mean = (shares * np.stack([probabilities(member) for member in outputs])).sum(axis=0)
    return np.log(mean + 1e-30).astype(np.float32)


def select(task: Task, metric: str, targets: Targets, outputs: Outputs) -> Weights:
    """[members]: each round adds, with replacement, the member that most lowers the ensemble's loss.

    The loss is the log loss or the squared error: accuracy moves in steps, and chasing it fits the dev clips.
    """
    weights = clip_weights(task, metric, targets)
    if task.is_regression:
        terms = outputs[..., 0] - targets
    else:
        right = np.arange(len(targets)), targets.astype(np.int64)
        terms = np.stack([probabilities(member)[right] for member in outputs])
    counts, total = np.zeros(len(outputs)), np.zeros(len(targets))
    for size in range(1, ROUNDS + 1):
        means = (total + terms) / size  # [members, clips]: the ensemble with each member added
        best = int(np.argmin((np.square(means) if task.is_regression else -np.log(means + 1e-9)) @ weights))
        counts[best] += 1
        total += terms[best]
    return counts / ROUNDS


def cross_fit_folds(groups: NDArray[np.int64]) -> list[NDArray[np.bool_]]:
    """Masks that divide the clips by speaker; by clip where there is one speaker alone."""
    _, numbers = np.unique(groups, return_inverse=True)
    folds = (numbers if numbers.max() > 0 else np.arange(len(groups))) % CROSS_FIT_FOLDS
    return [folds == fold for fold in np.unique(folds)]


def cross_fitted_weights(
    task: Task, metric: str, targets: Targets, outputs: Outputs, groups: NDArray[np.int64]
) -> Weights:
    """[members, clips]: for each clip, weights that were selected without its speaker."""
    weights = np.empty(outputs.shape[:2])
    for held in cross_fit_folds(groups):
        weights[:, held] = select(task, metric, targets[~held], outputs[:, ~held])[:, None]
    return weights
