"""The audio that a model knows, so that a prediction can say when a clip is unlike it.

It is a Gaussian of the clips' textures, apart from the model: a network's own representation keeps little of
whatever its labels do not need, and so cannot tell a voice from a ring tone.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.waveform import Waveform
from raysearch.corpus.corpus import Corpus, Indices
from raysearch.corpus.waveforms import waveform_of
from raysearch.families.base import ModelState
from raysearch.features.front_end import extract
from raysearch.features.texture import Array, Texture
from raysearch.features.treated import treated

TEXTURE = treated(Texture(), trim=True)
FAMILIAR_BYTES = 45_000
"""At most, in a bundle."""
_MOST_CLIPS, _MOST_AUDIO_S, _LEAST_CLIPS = 400, 2_000.0, 50
_FOLDS = 5
_SHRINKAGE = 0.3
_PASSED_CLIPS, _PASSED_COPIES = 0.98, 0.88


@dataclass(frozen=True, eq=False)
class Familiar:
    mean: Array
    whitening: Array
    threshold: float
    usual_s: float
    """The median length of the training clips."""

    @classmethod
    def of_corpus(cls, corpus: Corpus, known: Indices) -> Self:
        """From a sample of the `known` clips and a perturbed copy of each."""
        random, seconds = np.random.default_rng(0), [corpus.clips[at].seconds for at in known]
        sample = random.permutation(known)[: int(np.clip(_MOST_AUDIO_S / np.mean(seconds), _LEAST_CLIPS, _MOST_CLIPS))]
        pairs = []
        for clip in (corpus.clips[at] for at in sample):
            waveform = waveform_of(clip)
            pairs.append(extract([TEXTURE], [waveform, _copy(waveform, random)])[TEXTURE].values)
        return cls.fit(np.stack(pairs), corpus.groups[sample], float(np.median(seconds)))

    @classmethod
    def fit(cls, pairs: Array, speakers: NDArray[np.int64], usual_s: float) -> Self:
        """pairs: [clips, 2, statistics], of each clip and its copy. The threshold is set on held-out speakers."""
        numbers = np.unique(speakers, return_inverse=True)[1]
        folds = (numbers if numbers.any() else np.arange(len(pairs))) % _FOLDS
        distances = np.empty(pairs.shape[:2])
        for fold in np.unique(folds):
            distances[folds == fold] = _distances(pairs[folds == fold], *_gaussian(pairs[folds != fold]))
        clean, copied = np.quantile(distances[:, 0], _PASSED_CLIPS), np.quantile(distances[:, 1], _PASSED_COPIES)
        return cls(*_gaussian(pairs), float(max(clean, copied)), usual_s)

    def rejects(self, textures: Array) -> NDArray[np.bool]:
        """[clips] of [clips, statistics]"""
        return _distances(textures, self.mean, self.whitening) > self.threshold

    def state(self) -> ModelState:
        facts = {"threshold": self.threshold, "usual_s": self.usual_s}
        return ModelState(facts, {"mean": self.mean, "whitening": self.whitening})

    @classmethod
    def from_state(cls, state: ModelState) -> Self:
        return cls(state.arrays["mean"], state.arrays["whitening"], **state.facts)


def _copy(waveform: Waveform, random: np.random.Generator) -> Waveform:
    """Every other one is an excerpt, as a window of a recording would be."""
    from raysearch.audio.augment import augmented  # Prediction needs no SciPy.

    copy = augmented(waveform, int(random.integers(2**32)))
    kept = len(copy) if random.random() < 0.5 else int(np.ceil(len(copy) * random.uniform(0.5, 1)))
    return copy[random.integers(len(copy) - kept + 1) :][:kept]


def _gaussian(pairs: Array) -> tuple[Array, Array]:
    """The mean, and the matrix that whitens. The correlations are shrunk, or a corpus's quirks would dominate."""
    rows = pairs.reshape(-1, pairs.shape[-1]).astype(np.float64)
    mean, deviation = rows.mean(axis=0), rows.std(axis=0) + 1e-3
    scaled = (rows - mean) / deviation
    correlations = (1 - _SHRINKAGE) * scaled.T @ scaled / len(rows) + _SHRINKAGE * np.eye(len(mean))
    whitening = np.linalg.cholesky(np.linalg.inv(correlations)) / deviation[:, None]
    return mean.astype(np.float32), whitening.astype(np.float32)


def _distances(textures: Array, mean: Array, whitening: Array) -> Array:
    """Mahalanobis's."""
    return np.linalg.norm((textures - mean) @ whitening, axis=-1).astype(np.float32)
