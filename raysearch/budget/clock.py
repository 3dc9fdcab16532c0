"""How a budget is divided among the stages. Without a budget every deadline is infinite."""

import math
import time
from dataclasses import dataclass, field

MOST_FOR_FINALISTS = 0.3
MOST_FOR_ROBUSTNESS = 0.2
_KEPT_FOR_ROBUSTNESS = 0.05
_LEAST_FOR_ROBUSTNESS_S = 45.0
"""Without a budget, robustness may take this long even if the rest of the sweep was quicker."""


@dataclass
class Clock:
    budget_s: float | None
    search_only: bool = False
    spent_before_s: float = 0.0
    """By earlier runs of the same command."""
    started_at: float = field(default_factory=time.time)

    @property
    def spent_s(self) -> float:
        return self.spent_before_s + time.time() - self.started_at

    @property
    def end(self) -> float:
        return self.started_at - self.spent_before_s + (self.budget_s or math.inf)

    def search_deadline(self, finalists_s: float) -> float:
        """`finalists_s` is how long the finalists and their fusions would take if nothing were cut."""
        if self.budget_s is None:
            return math.inf
        if self.search_only:
            return self.end - self._closing_s / 2
        return self.selection_deadline() - min(finalists_s, MOST_FOR_FINALISTS * self.budget_s)

    def selection_deadline(self) -> float:
        """By when the final models must exist."""
        return self.end - self._closing_s - _KEPT_FOR_ROBUSTNESS * (self.budget_s or 0)

    def robustness_deadline(self) -> float:
        if self.budget_s is None:
            return time.time() + max(MOST_FOR_ROBUSTNESS * self.spent_s, _LEAST_FOR_ROBUSTNESS_S)
        return min(self.end - self._closing_s, time.time() + MOST_FOR_ROBUSTNESS * self.budget_s)

    def allow_for_later_stages(self) -> None:
        """A `--search-only` run spends the whole budget, and the run that follows it still has to make models."""
        if self.budget_s is not None and self.spent_before_s:
            self.budget_s = max(self.budget_s, self.spent_s + MOST_FOR_FINALISTS * self.budget_s)

    @property
    def _closing_s(self) -> float:
        """For the report, MLflow and Ray's shutdown."""
        budget_s = self.budget_s or 0
        return min(10 + 0.015 * budget_s, 0.25 * budget_s, 120)


def part_way(share: float, deadline: float) -> float:
    """The time that lies `share` of the way from now to a deadline."""
    return time.time() + share * (deadline - time.time())
