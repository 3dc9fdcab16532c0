"""Finds values that meet constraints of which nothing is known but whether they hold."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Mapping

from raysearch.spaces.parameters import Choice, Parameter, Values

MAX_ATTEMPTS = 20_000
_MAX_GRID = 4096


def find_valid(parameters: Mapping[str, Parameter], is_valid: Callable[[Values], bool]) -> Values | None:
    """Tries every combination of a small space, and a seeded sample of a large one."""
    grids = [
        parameter.grid()
        if isinstance(parameter, Choice) or (parameter.size or 0) <= _MAX_GRID
        else parameter.near(parameter.low)
        for parameter in parameters.values()
    ]
    combinations: Iterable[Iterable[object]] = itertools.product(*grids)
    if math.prod(map(len, grids)) > MAX_ATTEMPTS:
        generator = random.Random(0)
        combinations = ([generator.choice(grid) for grid in grids] for _ in range(MAX_ATTEMPTS))
    return next(filter(is_valid, (dict(zip(parameters, row, strict=True)) for row in combinations)), None)


def repair(
    parameters: Mapping[str, Parameter], is_valid: Callable[[Values], bool], wanted: Values, known_valid: Values
) -> Values:
    """The smallest change to one parameter that makes `wanted` valid, or failing that to a few."""
    near = {key: parameter.near(wanted[key]) for key, parameter in parameters.items()}
    changes = [(key, value) for key in parameters for value in near[key]]
    changes.sort(key=lambda change: parameters[change[0]].distance(wanted[change[0]], change[1]))
    for key, value in changes:
        if is_valid(wanted | {key: value}):
            return wanted | {key: value}

    # Walk from valid values towards the wanted ones, always by the move that lands nearest, never leaving validity.
    values = wanted | known_valid
    while True:
        for key, value in changes:
            distance = parameters[key].distance
            if distance(wanted[key], value) < distance(wanted[key], values[key]) and is_valid(values | {key: value}):
                values[key] = value
                break
        else:
            return values
