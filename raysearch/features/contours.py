"""The frame descriptors at a network's frame rate."""

from dataclasses import dataclass

import numpy as np

from raysearch.features.descriptors import Descriptors
from raysearch.features.front_end import FrontEnd, Signals
from raysearch.features.voice import Array


@dataclass(frozen=True)
class Contours(FrontEnd):
    """[frames, descriptors and their deltas], each the mean of so many frames of 10 ms."""

    averaged: int

    def extract(self, signals: Signals) -> list[Array]:
        described = Descriptors().extract(signals)
        padded = (np.pad(frames, ((0, -len(frames) % self.averaged), (0, 0)), "edge") for frames in described)
        return [frames.reshape(-1, self.averaged, frames.shape[1]).mean(axis=1) for frames in padded]
