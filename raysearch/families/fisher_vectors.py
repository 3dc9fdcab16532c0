"""Fisher vectors: how a clip's frames would pull on a Gaussian mixture (Sánchez et al., 2013)."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from raysearch.back_ends.back_end import BackEndSettings
from raysearch.families.base import Section
from raysearch.families.codebooks import CodebookFamily, CodebookSettings, Points
from raysearch.families.vectors import Learnt


class Mixture(Section):
    components: int = Field(default=32, ge=1, le=512)
    variances: bool = True
    """Whether the gradients of the variances join those of the weights and means."""
    power: float = Field(default=0.5, gt=0, le=1)


class Settings(CodebookSettings):
    model: Mixture = Mixture()
    back_end: BackEndSettings = BackEndSettings(kind="ridge")


class FisherVectorsFamily(CodebookFamily[Settings]):
    settings = Settings
    relative_cost = 1.2

    def fit_codebook(self, config: Settings, points: Points, seed: int) -> Learnt:
        from sklearn.mixture import GaussianMixture

        mixture = GaussianMixture(
            min(config.model.components, len(points)),
            covariance_type="diag",
            reg_covar=1e-2,
            max_iter=12,
            init_params="k-means++",
            random_state=seed,
        ).fit(points)
        return {"priors": mixture.weights_, "means": mixture.means_, "variances": mixture.covariances_}

    def accumulate(self, config: Settings, learnt: Learnt, points: Points) -> NDArray[np.float32]:
        """[components, 1 + 2 * dimensions]: each component's share of the moments of order 0, 1 and 2."""
        means, variances = learnt["means"], learnt["variances"]
        constant = np.log(learnt["priors"]) - (means**2 / variances + np.log(variances)).sum(axis=1) / 2
        moments = np.hstack([np.ones((len(points), 1), np.float32), points, points**2])
        logits = np.hstack([constant[:, None], means / variances, -0.5 / variances]) @ moments.T
        # The floor keeps denormal numbers, which are very slow, out of the product.
        posteriors = np.exp(np.maximum(logits - logits.max(axis=0), -40))
        return posteriors / posteriors.sum(axis=0) @ moments

    def normalise(self, config: Settings, learnt: Learnt, average: NDArray[np.float32]) -> NDArray[np.float32]:
        priors, means, variances = learnt["priors"][:, None] + 1e-6, learnt["means"], learnt["variances"]
        share, first, second = np.split(average, [1, 1 + means.shape[1]], axis=1)
        gradients = [share - priors, (first - share * means) / np.sqrt(variances)]
        if config.model.variances:
            gradients.append(((second - 2 * means * first + share * means**2) / variances - share) / 2**0.5)
        vector = (np.hstack(gradients) / np.sqrt(priors)).ravel()
        vector = np.sign(vector) * np.abs(vector) ** config.model.power
        return (vector / (np.linalg.norm(vector) + 1e-12)).astype(np.float32)


FAMILY = FisherVectorsFamily()
