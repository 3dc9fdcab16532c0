"""What audio words and Fisher vectors share: whitened frame descriptors, and a codebook fitted to a sample."""

import warnings
from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from raysearch.back_ends.back_end import Vectors
from raysearch.families.base import Context
from raysearch.families.vectors import DescriptorGroups, Learnt, VectorFamily, VectorSettings
from raysearch.features.descriptors import Descriptors, columns
from raysearch.features.frames import Frames
from raysearch.features.front_end import Features, FrontEnd

Points = NDArray[np.float32]
"""[frames, dimensions], whitened."""

# Neighbouring frames are much alike, so every second one halves the shards and the work at little cost.
DESCRIPTORS = Descriptors(stride=2)
_BLOCK_FRAMES = 4_096


class FrameSettings(DescriptorGroups):
    mel: bool = False
    dimensions: int = Field(default=64, ge=1)
    """The most principal components that are kept."""
    whitening: float = Field(default=0.5, ge=0, le=1)
    """0 leaves the components their variance; 1 makes them all equal."""
    sample_frames: int = Field(default=10_000, ge=100, le=1_000_000)


class CodebookSettings(VectorSettings):
    features: FrameSettings = FrameSettings()


class CodebookFamily[Config: CodebookSettings](VectorFamily[Config]):
    @abstractmethod
    def fit_codebook(self, config: Config, points: Points, seed: int) -> Learnt: ...

    @abstractmethod
    def accumulate(self, config: Config, learnt: Learnt, points: Points) -> NDArray[np.float32]:
        """A sum over the points, of any shape."""

    @abstractmethod
    def normalise(self, config: Config, learnt: Learnt, average: NDArray[np.float32]) -> NDArray[np.float32]:
        """A clip's vector, from what `accumulate` gave for its average frame."""

    def front_ends(self, config: Config) -> tuple[FrontEnd, ...]:
        return (DESCRIPTORS,)

    def learn(self, config: Config, train: Features, context: Context) -> Learnt:
        from sklearn.exceptions import ConvergenceWarning

        sources = [train[DESCRIPTORS], *([context.unlabelled[DESCRIPTORS]] if context.unlabelled else [])]
        sample = _sample(sources, config.features.sample_frames, np.random.default_rng(context.seed))
        learnt = _whitener(sample, config.features)
        # The iterations are capped on purpose: a codebook gains nothing from the last few.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            codebook = self.fit_codebook(config, _whiten(learnt, sample), context.seed % 2**32)
        return {name: np.ascontiguousarray(array, np.float32) for name, array in (learnt | codebook).items()}

    def encode(self, config: Config, learnt: Learnt, features: Features) -> Vectors:
        vectors = []
        for clip in features[DESCRIPTORS]:
            blocks = (clip[start : start + _BLOCK_FRAMES] for start in range(0, len(clip), _BLOCK_FRAMES))
            total = sum(self.accumulate(config, learnt, _whiten(learnt, block)) for block in blocks)
            vectors.append(self.normalise(config, learnt, np.divide(total, len(clip))))
        return np.stack(vectors, dtype=np.float32)


def _sample(sources: list[Frames], frames: int, random: np.random.Generator) -> NDArray[np.float32]:
    """Every clip counts alike, however long it is."""
    share = frames / sum(len(source) for source in sources)
    parts = []
    for source in sources:
        clips = random.integers(len(source), size=round(share * len(source)))
        parts.append(source.values[source.starts[clips] + random.integers(source.lengths[clips])])
    return np.concatenate(parts)


def _whitener(sample: NDArray[np.float32], settings: FrameSettings) -> Learnt:
    """Choosing descriptors, standardising and PCA, as one matrix."""
    wanted = columns(settings.groups, settings.deltas)
    chosen = sample[:, wanted].astype(np.float64)
    deviation = np.where(chosen.std(axis=0) > 1e-6, chosen.std(axis=0), np.inf)
    variances, axes = np.linalg.eigh(np.cov(chosen / deviation, rowvar=False))
    variances, axes = variances[::-1][: settings.dimensions], axes[:, ::-1][:, : settings.dimensions]
    projection = np.zeros((sample.shape[1], len(variances)), np.float32)
    projection[wanted] = axes / deviation[:, None] / (variances + 1e-2) ** (settings.whitening / 2)
    return {"frame_mean": sample.mean(axis=0), "projection": projection}


def _whiten(learnt: Learnt, frames: NDArray[np.float32]) -> Points:
    return (frames - learnt["frame_mean"]) @ learnt["projection"]
