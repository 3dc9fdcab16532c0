"""The narrowest interval that so few speakers and clips allow.

Resampling shows only the variation that the sample has. Near a perfect score, or with few speakers, that is too little.
"""

import numpy as np
from scipy.special import betaincinv

from raysearch.evaluation.bootstrap import Bootstrap
from raysearch.evaluation.metrics import sign
from raysearch.tasks import Task
from raysearch.tasks.scale import CORRELATIONS

_HIDDEN_LIKENESS = 0.6
"""Over the number of speakers: the correlation among a speaker's clips that a sample of that many could hide."""
_MOST_LIKENESS = 0.15
_Z = 1.96
_NEARLY_ONE = 1 - 1e-6


def least_interval(metric: str, task: Task, value: float, bootstrap: Bootstrap) -> tuple[float, float]:
    clips = _independent_clips(metric, task, bootstrap)
    if metric in CORRELATIONS:  # Fisher's z, with the variance that Bonett and Wright (2000) give for ranks.
        reach = _Z * np.sqrt((1 + value**2 / 2) / max(clips - 3, 0.5))
        low, high = np.tanh(np.arctanh(np.clip(value, -_NEARLY_ONE, _NEARLY_ONE)) + np.array([-reach, reach]))
    elif sign(metric) < 0:  # For errors with tails like Laplace's, their mean size varies by 1 / √clips of itself.
        low, high = value * np.exp(np.array([-1, 1]) * _Z / np.sqrt(clips))
    else:  # Clopper and Pearson's, for a share of that many clips.
        right, wrong = max(value, 0) * clips, (1 - value) * clips
        low = betaincinv(right, wrong + 1, 0.025) if right > 0 else 0.0
        high = betaincinv(right + 1, wrong, 0.975) if wrong > 0 else 1.0
    return float(low), float(high)


def _independent_clips(metric: str, task: Task, bootstrap: Bootstrap) -> float:
    """How many unrelated clips would tell as much (Kish's effective size)."""
    weights = task.clip_weights(metric, bootstrap.targets).reshape(len(bootstrap.targets), -1).sum(axis=1)
    by_speaker = np.bincount(bootstrap.groups, weights / weights.sum())
    likeness = min(_HIDDEN_LIKENESS / np.count_nonzero(by_speaker), _MOST_LIKENESS)
    return float(
        1 / ((1 - likeness) * np.square(weights / weights.sum()).sum() + likeness * np.square(by_speaker).sum())
    )
