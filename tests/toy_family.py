"""A user's own family, with no torch, whose trials misbehave on request."""

import os
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import ray

from raysearch.errors import RaysearchWarning
from raysearch.families.base import Family, Model, ModelState, Resources, Section, Step
from raysearch.features.front_end import FrontEnd


@dataclass(frozen=True)
class Loudness(FrontEnd):
    detail: int = 0
    """It changes nothing but the key."""

    def extract(self, signals):
        return [
            np.array([[w.std(), np.abs(np.diff(w)).mean() / (w.std() + 1e-9)]], np.float32) for w in signals.waveforms
        ]


class Behaviour(Section):
    mode: Literal["fine", "diverge", "no_memory", "raise", "warn", "die_once", "needs_half_a_gpu"] = "fine"
    quality: float = 0.5
    epochs: int = 1
    sleep_s: float = 0.0
    most_clips: int = 10**6
    """A fit on more clips than this fails."""
    marks: str = ""
    """A folder in which each search fit leaves a file."""


class Detail(Section):
    detail: int = 0


class Settings(Section):
    features: Detail = Detail()
    model: Behaviour = Behaviour()


@dataclass(frozen=True)
class LeastSquares(Model):
    weights: np.ndarray

    def embed(self, features):
        return np.stack([clip[0] for clip in next(of for key, of in features.items() if isinstance(key, Loudness))])

    def predict(self, features):
        return (self.embed(features) @ self.weights[:-1] + self.weights[-1]).astype(np.float32)

    def state(self):
        return ModelState({}, {"weights": self.weights})


class Toy(Family[Settings]):
    settings = Settings
    prune_after = 2

    def front_ends(self, config):
        return (Loudness(config.features.detail),)

    def resources(self, config, hardware):
        return Resources(gpus=0.25 if hardware.gpus else 0)

    def fit(self, config, train, dev, context):
        asked = config.model
        runtime = ray.get_runtime_context()
        gpus = runtime.get_assigned_resources().get("GPU", 0) if runtime.get_actor_id() else 0
        if asked.marks and dev is not None:
            is_first = not any(Path(asked.marks).iterdir())
            Path(asked.marks, f"{asked.quality}-{time.time_ns()}").touch()
            if asked.mode == "die_once" and is_first:
                os._exit(1)
        if asked.mode == "no_memory" or (asked.mode == "needs_half_a_gpu" and gpus < 0.5):
            raise MemoryError("too big")
        if asked.mode == "raise" or len(train.clean.targets) > asked.most_clips:
            raise KeyError("a fault in the family")
        if asked.mode == "warn":
            warnings.warn("Going on eagerly.", RaysearchWarning, stacklevel=1)
        vectors = LeastSquares(np.zeros(0)).embed(train.features)
        goal = (
            train.targets[:, None]
            if context.task.is_regression
            else np.eye(context.task.outputs)[train.targets.astype(int)]
        )
        model = LeastSquares(np.linalg.lstsq(np.c_[vectors, np.ones(len(vectors))], goal)[0])
        for epoch in range(1, asked.epochs + 1):
            time.sleep(asked.sleep_s)
            score = float("nan") if asked.mode == "diverge" else asked.quality * epoch / asked.epochs
            yield Step(epoch, score if dev else None, lambda: model, {"gpus": gpus}, {"dev_score": score})
            if context.is_late():
                return

    def restore(self, config, task, state, device="cpu"):
        return LeastSquares(state.arrays["weights"])


class EveryFold(Toy):
    """Stands for a kernel machine in simulations, which fit nothing."""

    prune_after = None
    scores_every_fold = True
    cost_power = 2.0


class OnCpus(Toy):
    def resources(self, config, hardware):
        return Resources()


FAMILY, EVERY_FOLD, ON_CPUS = Toy(), EveryFold(), OnCpus()
