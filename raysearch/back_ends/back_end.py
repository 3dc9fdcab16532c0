"""From one vector a clip to a prediction: a scaler and a linear or RBF machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationInfo, field_validator

from raysearch.arrays import cast, library_of, like
from raysearch.section import Section
from raysearch.tasks import Outputs

Vectors = NDArray[np.float32]
"""[clips, dimensions]"""

ONE_STEP = np.ones(1, np.float32)
_BLOCK_CLIPS = 1_024
_GAMMA = 0.5
_LINEAR_COSTS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_RIDGE_COSTS = (3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 1e-2, 1e-1)
_RBF_COSTS = (0.3, 1.0, 3.0, 10.0, 100.0)


class BackEndSettings(Section):
    kind: Literal["linear_svm", "rbf_svm", "ridge", "rbf_ridge"] = "linear_svm"
    """In a regression task an SVM is an SVR. Both use the squared loss; classes go one against the rest."""
    class_weight: Literal["balanced", "none"] = "balanced"
    scaling: Literal["standard", "global"] = "standard"
    """Unit variance for each dimension, or only on average, which keeps their relative sizes."""
    gamma: float = Field(default=_GAMMA, gt=0)
    """The RBF kernel is exp(-gamma · mean squared difference of the scaled vectors)."""
    epsilon: float = Field(default=0.1, ge=0)
    """Half the width of an SVR's tube, in standard deviations of the target."""
    cost: float | None = Field(default=None, gt=0)
    """C. Without it, every fit tries the kind's grid and keeps the best on held-out clips."""

    @field_validator("gamma")
    @classmethod
    def _only_for_rbf(cls, gamma: float, info: ValidationInfo) -> float:
        """So that two linear machines that differ in nothing else are one configuration, and one trial."""
        return gamma if info.data.get("kind", "").startswith("rbf") else _GAMMA

    @property
    def is_rbf(self) -> bool:
        return self.kind.startswith("rbf")

    @property
    def costs(self) -> tuple[float, ...]:
        if self.cost is not None:
            return (self.cost,)
        return _RBF_COSTS if self.is_rbf else _RIDGE_COSTS if self.kind == "ridge" else _LINEAR_COSTS

    @property
    def usual_cost(self) -> float:
        """For a fit that has neither dev clips nor a C from a search."""
        return self.costs[(len(self.costs) - 1) // 2]


def scaled(vectors: Vectors, mean: Vectors, deviation: Vectors, limit: float) -> Vectors:
    points = cast(vectors) - like(vectors, mean)
    points /= like(vectors, deviation)
    return library_of(points).clip(points, -limit, limit, out=points)


def rbf(vectors: Vectors, support: Vectors, gamma: float) -> Vectors:
    library = library_of(vectors)
    kernel = vectors @ support.T
    kernel *= 2
    kernel -= library.einsum("ij,ij->i", vectors, vectors)[:, None]
    kernel -= library.einsum("ij,ij->i", support, support)
    kernel *= gamma / support.shape[1]
    # The floor keeps denormal numbers, which are very slow, out of the factorisation.
    return library.exp(library.clip(kernel, -20, 0, out=kernel), out=kernel)


def blocks(vectors: Vectors) -> list[Vectors]:
    return [vectors[start : start + _BLOCK_CLIPS] for start in range(0, max(len(vectors), 1), _BLOCK_CLIPS)]


@dataclass(frozen=True, eq=False)
class BackEnd:
    cost: float
    gamma: float
    limit: float
    mean: Vectors  # [dimensions]
    deviation: Vectors  # [dimensions]
    support: NDArray[Any]  # [support clips, dimensions], scaled, in `steps`; empty for a linear machine
    steps: Vectors  # [dimensions], or one for all
    weights: Vectors  # [dimensions or support clips, outputs]
    bias: Vectors  # [outputs]

    def predict(self, vectors: Vectors) -> Outputs:
        return library_of(vectors).concatenate([self._predict_block(block) for block in blocks(vectors)])

    @cached_property
    def _support_points(self) -> Vectors:
        return self.support * self.steps

    def _predict_block(self, vectors: Vectors) -> Outputs:
        points = scaled(vectors, self.mean, self.deviation, self.limit)
        design = rbf(points, like(points, self._support_points), self.gamma) if len(self.support) else points
        return cast(cast(design, "float64") @ like(design, self.weights, "float64") + like(design, self.bias))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Every name starts with `back_end.`, so a model can keep them beside arrays of its own."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["numbers"] = np.array([self.cost, self.gamma, self.limit])
        return {f"back_end.{name}": np.ascontiguousarray(array) for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Ignores arrays that are not a back end's."""
        cost, gamma, limit = arrays["back_end.numbers"].tolist()
        stored = {"back_end.steps": ONE_STEP, **arrays}  # Format 1 kept its support vectors as they were.
        return cls(cost, gamma, limit, **{name: stored[f"back_end.{name}"] for name in _ARRAYS})


_ARRAYS = ("mean", "deviation", "support", "steps", "weights", "bias")


def support_bytes(arrays: Mapping[str, NDArray[Any]]) -> int:
    """Of a model's arrays, what grows with its training clips."""
    support = arrays.get("back_end.support")
    return support.nbytes + arrays["back_end.weights"].nbytes if support is not None and len(support) else 0
