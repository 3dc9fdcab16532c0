"""A back end for a family whose vectors owe nothing to the labels, scored on every fold at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from raysearch.back_ends.back_end import BackEndSettings, Vectors
from raysearch.back_ends.fitting import Validated, cross_validate
from raysearch.families.base import Context, Labelled


def validate(
    settings: BackEndSettings, train: Labelled, dev: Labelled, vectors: tuple[Vectors, Vectors], context: Context
) -> Validated:
    """`vectors` are train's and dev's."""
    runs = len(train.shares)

    def joined(*parts: NDArray[Any]) -> NDArray[Any]:
        """Dev follows train among the clips, and again among each of their copies."""
        by_run = [part.reshape(runs, -1, *part.shape[1:]) for part in parts]
        return np.concatenate(by_run, axis=1).reshape(-1, *parts[0].shape[1:])

    targets = joined(train.targets, dev.targets)
    folds = [np.arange(len(train.targets) // runs, len(targets) // runs), *context.folds]
    known = context.task, joined(*vectors), targets
    return cross_validate(settings, *known, folds, context.score, context.is_late, train.shares)
