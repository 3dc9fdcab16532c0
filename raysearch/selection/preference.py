"""The one rule by which a perturbed score counts beside a clean one."""

import math

import numpy as np
from numpy.typing import ArrayLike

from raysearch.corpus.corpus import Indices
from raysearch.evaluation.metrics import sign
from raysearch.selection.folds import Folds


def point(folds: Folds) -> float:
    """A hundredth of a score, or of the error of guessing."""
    return 0.01 * (1 if sign(folds.metric) > 0 else abs(folds.guessing(len(folds))))


def slack(folds: Folds, is_lucky: bool) -> float:
    """How much clean score robustness may cost: a point.

    The best of many on the same clips `is_lucky` by about another, which it would not keep on new clips.
    """
    return math.inf if folds.select_robust else point(folds) * (1 + is_lucky)


def preferred(clean: ArrayLike, perturbed: ArrayLike, slack: float) -> Indices:
    """Best first, along the first axis. A tie goes to the earlier. `perturbed` is NaN where it is unknown.

    Those within `slack` of the best clean score lead, by both scores. The others follow by their clean score.
    """
    clean, perturbed = np.asarray(clean, np.float64), np.asarray(perturbed, np.float64)
    leads = (clean >= clean.max(axis=0) - slack) & np.isfinite(perturbed)
    return np.lexsort((-np.where(leads, clean + perturbed, clean), ~leads), axis=0)
