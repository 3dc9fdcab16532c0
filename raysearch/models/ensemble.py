"""The mean of several models' outputs."""

import numpy as np
from numpy.typing import NDArray

from raysearch.corpus.task import Outputs, Task
from raysearch.evaluation.metrics import probabilities

Weights = NDArray[np.float64]


def combine(task: Task, outputs: Outputs, weights: Weights) -> Outputs:
    """The weighted mean of values or probabilities.

    outputs: [members, clips, outputs]; weights: [members].
    """
    shares = weights[:, None, None]
    if task.is_regression:
        return (shares * outputs).sum(axis=0).astype(np.float32)
    mean = (shares * np.stack([probabilities(member) for member in outputs])).sum(axis=0)
    return np.log(mean + 1e-30).astype(np.float32)
