"""Several channels to one."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
"""[samples]: mono, at the source's own rate."""

_CANCELS_BELOW = 0.5
"""Of the power that the mean would have with every channel the same way up."""


class Mixer:
    """Takes the mean of blocks [samples, channels], and learns on the way whether the channels cancel in it."""

    def __init__(self, signs: NDArray[np.float32] | None = None) -> None:
        self.channels = 1
        self._signs = signs
        self._products: NDArray[np.float64] | None = None

    def __call__(self, block: NDArray[np.float32]) -> Samples:
        self.channels = block.shape[1]
        if self.channels == 1:
            return block[:, 0]
        with np.errstate(over="ignore", invalid="ignore"):  # Such samples are refused once they are mixed.
            products = (block.T @ block).astype(np.float64)
            self._products = products if self._products is None else self._products + products
            signs = np.ones(self.channels, np.float32) if self._signs is None else self._signs
            return block @ (signs / np.float32(self.channels))

    def corrected(self) -> "Mixer | None":
        """A mixer that turns over the inverted channels, if there are any: a miswired cable makes them."""
        if self._products is None or not np.isfinite(self._products).all():
            return None
        signs = np.where(self._products[self._products.diagonal().argmax()] < 0, -1, 1)
        cancels = self._products.sum() < _CANCELS_BELOW * (signs @ self._products @ signs)
        return Mixer((signs * signs[0]).astype(np.float32)) if cancels else None
