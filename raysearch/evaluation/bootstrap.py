"""Resampling by speaker: clips of one speaker are alike, so they are drawn together."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from raysearch.tasks import Floats, Outputs, Targets, labelled
from raysearch.tasks.weighted import totals

Groups = Sequence[Any] | NDArray[Any]
"""[clips]: each clip's speaker. A clip with None or an empty name is a group by itself."""

RESAMPLES = 1000
FEW_GROUPS = 10
"""Below this the speakers alone give too few distinct resamples, so clips are resampled as well."""
_WEIGHTS_AT_ONCE = 100_000


class Bootstrap:
    """The labelled clips of a split and their resamples, which are the same in every call: comparisons are paired."""

    def __init__(self, targets: Targets, groups: Groups, seed: int) -> None:
        self.labelled = labelled(targets)
        self.targets = targets[self.labelled]
        self.seed = seed
        numbers: dict[Any, int] = {}
        keys = [
            (clip,) if groups[clip] in (None, "") else groups[clip] for clip in map(int, self.labelled.nonzero()[0])
        ]
        self.groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)
        self.group_count = len(numbers)

    def select(self, outputs: Outputs) -> Outputs:
        return outputs[self.labelled]

    def resample(self, statistic: Callable[[Floats], Floats]) -> Floats:
        """[..., RESAMPLES]: a statistic of clip weights [resamples, clips], worked out in blocks of bounded size."""
        random = np.random.default_rng(self.seed)
        clips = len(self.targets)
        block = max(1, _WEIGHTS_AT_ONCE // clips)

        def draw(rows: int, size: int) -> Floats:
            return totals(random.integers(size, size=(rows, size), dtype=np.intp), np.ones((rows, size)), size)

        values = []
        for start in range(0, RESAMPLES, block):
            rows = min(block, RESAMPLES - start)
            weights = draw(rows, self.group_count)[:, self.groups]
            if self.group_count < min(FEW_GROUPS, clips):
                weights *= draw(rows, clips)
            values.append(statistic(weights))
        return np.concatenate(values, axis=-1)

    def interval(self, values: Floats) -> tuple[float, float] | None:
        """The 95% interval of resampled values, or None if no resample defines the statistic."""
        values = values[np.isfinite(values)]
        if not len(values):
            return None
        # Plain percentiles are too narrow for few speakers: move them out as Student's t widens a normal interval.
        units = max(2, self.group_count if self.group_count > 1 else len(self.targets))
        tail = max(0.002, float(ndtr(np.sqrt(units / (units - 1)) * stdtrit(units - 1, 0.025))))
        low, high = np.quantile(values, [tail, 1 - tail])
        return float(low), float(high)
