"""Optuna's TPE, at a cost that stops growing with the number of trials."""

import heapq
from collections.abc import Container
from typing import Any, override

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

_RANDOM_START = 8
_LATEST, _BEST = 400, 25
"""TPE itself takes at most 25 trials for the good ones."""


class _Recent:
    """A study that seems to hold only its latest and its best trials."""

    def __init__(self, study: optuna.Study) -> None:
        self._study, trials = study, study.get_trials(deepcopy=False)
        older = (trial for trial in trials[:-_LATEST] if trial.state == TrialState.COMPLETE)
        best = heapq.nlargest(_BEST, older, key=lambda trial: trial.values[0])
        self._trials = sorted(best, key=lambda trial: trial.number) + trials[-_LATEST:]

    def _get_trials(self, states: Container[TrialState] | None = None, **_: bool) -> list[FrozenTrial]:
        return [trial for trial in self._trials if states is None or trial.state in states]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._study, name)


class Sampler(optuna.samplers.TPESampler):
    """For one proposal."""

    def __init__(self, seed: int, study: optuna.Study) -> None:
        super().__init__(seed=seed, n_startup_trials=_RANDOM_START, multivariate=True, constant_liar=True)
        self._recent: Any = _Recent(study)

    @override
    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return super().infer_relative_search_space(self._recent, trial)

    @override
    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return super().sample_relative(self._recent, trial, search_space)
