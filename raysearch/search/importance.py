"""Which settings move a space's score, by an additive model of its trials.

Measures that look at where the best trials lie show where the sampler gathered, whether or not that mattered.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raysearch.tasks import Floats

_PENALTY = 0.1
_LEAST_GAIN = 0.05
"""Of the leave-one-out error. A setting that explains less is taken for noise."""
_MOST_TRIALS = 2000


def importances(configs: Sequence[Mapping[str, Any]], scores: Sequence[float]) -> dict[str, float]:
    """For each setting that varies, the share of the scores' variance that goes with it."""
    configs, goal = configs[-_MOST_TRIALS:], np.array(scores[-_MOST_TRIALS:])
    keys = dict.fromkeys(key for config in configs for key in config)
    terms = {key: term for key in keys if (term := _terms([config.get(key) for config in configs])).size}
    goal = (goal - goal.mean()) / (goal.std() or 1)
    kept, error = list[str](), _fit([], goal)[1]
    while errors := {key: _fit([terms[k] for k in (*kept, key)], goal)[1] for key in terms if key not in kept}:
        best = min(errors, key=errors.__getitem__)
        if errors[best] >= (1 - _LEAST_GAIN) * error:
            break
        kept, error = [*kept, best], errors[best]
    effects = dict(
        zip(kept, (float(effect.var()) for effect in _fit([terms[key] for key in kept], goal)[0]), strict=True)
    )
    return {key: effects.get(key, 0.0) / max(sum(effects.values()), 1) for key in terms}


def _terms(values: list[Any]) -> Floats:
    """[trials, terms], centred: a parabola in the ranks of numbers, or else a column for each value but one."""
    are_numbers = all(isinstance(value, int | float) for value in values)
    distinct, ranks = np.unique(values if are_numbers else list(map(str, values)), return_inverse=True)
    if are_numbers and len(distinct) > 2:
        place = (ranks - ranks.mean()) / ranks.std()
        terms = np.stack([place, place**2], axis=1) / 2
    else:
        terms = (ranks[:, None] == np.arange(1, len(distinct))).astype(np.float64)
    return terms - terms.mean(axis=0)


def _fit(terms: Sequence[Floats], goal: Floats) -> tuple[list[Floats], float]:
    """A ridge: each setting's effect on each trial, and the leave-one-out error."""
    design = np.hstack([np.ones((len(goal), 1)), *terms])
    solver = np.linalg.solve(design.T @ design + _PENALTY * np.eye(design.shape[1]), design.T)
    weights, leverages = solver @ goal, np.einsum("ij,ji->i", design, solver)
    own = np.split(weights, np.cumsum([1, *(term.shape[1] for term in terms)]))[1:]
    error = float(np.square((goal - design @ weights) / (1 - leverages)).mean())
    return [term @ of_term for term, of_term in zip(terms, own, strict=False)], error
