"""A bag of audio words: how often a clip's frames fall near each entry of a k-means codebook."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from raysearch.back_ends.back_end import BackEndSettings
from raysearch.families.base import Section
from raysearch.families.codebooks import CodebookFamily, CodebookSettings, Points
from raysearch.families.vectors import Learnt


class Bag(Section):
    words: int = Field(default=1_000, ge=2, le=16_384)
    assignments: int = Field(default=30, ge=1)
    """How many of its nearest words a frame counts for."""
    power: float = Field(default=0.5, gt=0, le=1)
    """The counts are raised to it, so that a held sound does not swamp the rest."""


class Settings(CodebookSettings):
    model: Bag = Bag()
    back_end: BackEndSettings = BackEndSettings(kind="rbf_ridge", scaling="global")


class AudioWordsFamily(CodebookFamily[Settings]):
    settings = Settings
    relative_cost = 1.0

    def fit_codebook(self, config: Settings, points: Points, seed: int) -> Learnt:
        from sklearn.cluster import KMeans

        words = min(config.model.words, len(points))
        return {
            "words": KMeans(words, init="random", n_init=1, max_iter=8, random_state=seed).fit(points).cluster_centers_
        }

    def accumulate(self, config: Settings, learnt: Learnt, points: Points) -> NDArray[np.float32]:
        words = learnt["words"]
        distances = np.einsum("ij,ij->i", words, words) / 2 - points @ words.T  # up to a constant a frame
        last = min(config.model.assignments, len(words)) - 1
        return (distances <= np.partition(distances, last)[:, last, None]).sum(axis=0, dtype=np.float32)

    def normalise(self, config: Settings, learnt: Learnt, average: NDArray[np.float32]) -> NDArray[np.float32]:
        return (average / average.sum()) ** config.model.power


FAMILY = AudioWordsFamily()
