"""Weighs and times a trial's model on its worker, and stops a trial whose model breaks a limit."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from raysearch.back_ends.back_end import support_bytes
from raysearch.families.base import ModelState
from raysearch.features.front_end import Features
from raysearch.features.gauge import slowest_s
from raysearch.limits import Cost, Footprint, Limits, OverLimitError
from raysearch.models.composite import Recipe
from raysearch.tasks import Task

_ENTRY_BYTES, _HEADER_BYTES_AN_ARRAY = 4_000, 150


def stored_bytes(state: ModelState) -> int:
    """In a bundle, at most."""
    arrays = sum(array.nbytes + _HEADER_BYTES_AN_ARRAY for array in state.arrays.values())
    return arrays + len(json.dumps(state.facts)) + _ENTRY_BYTES


@dataclass(frozen=True)
class Weigher:
    limits: Limits
    others: Footprint
    """The model's other parts, such as its front ends."""
    probes: Sequence[int]
    """The clips to time it on."""
    growth: float
    """The final fit has so many times the trial's clips, which a kernel machine keeps."""

    def cost(self, recipe: Recipe, task: Task, state: ModelState, probes: Sequence[Features]) -> Cost:
        kept = support_bytes(state.arrays)
        size_bytes = stored_bytes(state) + round((self.growth - 1) * kept)
        if not probes:
            return Cost(size_bytes)
        model = recipe.family.restore(recipe.config, task, state)
        seconds = slowest_s(partial(model.predict, features) for features in probes)
        return Cost(size_bytes, seconds * (self.growth if kept else 1))

    def check(self, cost: Cost) -> None:
        if excess := self.limits.excess(self.others, {"model": cost}):
            raise OverLimitError(excess)
