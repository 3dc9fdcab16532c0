"""How a budget is divided among the stages. Without a budget every deadline is infinite."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

_MOST_FOR_SETTLING = 0.3
_KEPT_FOR_TEST_AND_ROBUSTNESS = 0.08
_MORE_FOR_ROBUSTNESS, _MOST_MORE_S = 0.04, 30.0
"""In a short sweep, an encoder would otherwise get through too few perturbed clips to tell anything."""
_MOST_FOR_ROBUSTNESS = 0.2
_LEAST_FOR_ROBUSTNESS_S = 45.0
"""Without a budget, robustness may take this long even if the rest of the sweep was quicker."""


@dataclass
class Clock:
    budget_s: float | None
    search_only: bool = False
    spent_before_s: float = 0.0
    """By earlier runs of the same command."""
    started_at: float = field(default_factory=time.time)
    now: Callable[[], float] = time.time

    @property
    def spent_s(self) -> float:
        return self.spent_before_s + self.now() - self.started_at

    @property
    def end(self) -> float:
        return self.started_at - self.spent_before_s + (self.budget_s or math.inf)

    def resume(self, searched_s: float, was_search_only: bool) -> None:
        """Counts an earlier run's search. One that searched to the very end must leave this one time for models."""
        is_short = was_search_only and not self.search_only and self.budget_s
        self.spent_before_s = min(searched_s, self._share(1 - _MOST_FOR_SETTLING)) if is_short else searched_s

    def search_deadline(self, settling_s: float) -> float:
        """After this no trial starts. `settling_s` is what the last folds, fusions and final fits would take."""
        return self.models_deadline() - min(settling_s, self._share(_MOST_FOR_SETTLING))

    def models_deadline(self) -> float:
        if self.search_only:
            return self.end - self._closing_s / 2
        kept_s = self._share(_KEPT_FOR_TEST_AND_ROBUSTNESS) + min(self._share(_MORE_FOR_ROBUSTNESS), _MOST_MORE_S)
        return self.end - self._closing_s - kept_s

    def robustness_deadline(self) -> float:
        if self.budget_s is None:
            return self.now() + max(_MOST_FOR_ROBUSTNESS * self.spent_s, _LEAST_FOR_ROBUSTNESS_S)
        return min(self.end - self._closing_s, self.now() + self._share(_MOST_FOR_ROBUSTNESS))

    def _share(self, share: float) -> float:
        return share * (self.budget_s or 0)

    @property
    def _closing_s(self) -> float:
        """For the report, MLflow and Ray's shutdown."""
        return min(15 + self._share(0.015), self._share(0.3), 120)


def part_way(share: float, deadline: float) -> float:
    """The time that lies `share` of the way from now to a deadline."""
    return time.time() + share * (deadline - time.time())
