"""A back end for a family whose vectors owe nothing to the labels, scored on every fold at once."""

import numpy as np

from raysearch.back_ends.back_end import BackEndSettings, Vectors
from raysearch.back_ends.fitting import Validated, cross_validate
from raysearch.corpus.task import Targets
from raysearch.families.base import Context


def validate(
    settings: BackEndSettings, train: tuple[Vectors, Targets], dev: tuple[Vectors, Targets], context: Context
) -> Validated:
    vectors, targets = np.concatenate([train[0], dev[0]]), np.concatenate([train[1], dev[1]])
    folds = [np.arange(len(train[0]), len(vectors)), *context.folds]
    return cross_validate(settings, context.task, vectors, targets, folds, context.score, context.is_late)
