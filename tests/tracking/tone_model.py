"""A real bundle that takes no time to make."""

import numpy as np

from raysearch.corpus.heard import Heard
from raysearch.evaluation.metrics import scorer
from raysearch.families.base import Context, Labelled
from raysearch.features.front_end import extract
from raysearch.models.bundle import write_bundle
from raysearch.models.composite import Recipe, Single
from raysearch.tasks import Classes

TASK = Classes(("low", "middle", "high", "top"))


def tone(label, seed):
    noise = np.random.default_rng(seed).normal(0, 0.01, 8000)
    return (0.3 * np.sin(2 * np.pi * 150 * 2**label * np.arange(8000) / 16000) + noise).astype(np.float32)


def write_tone_model(folder):
    recipe, labels = Recipe({"family": "functionals"}), np.arange(16.0) % 4
    clips = Labelled(extract(recipe.front_ends, [tone(label, seed) for seed, label in enumerate(labels)]), labels)
    *_, step = recipe.family.fit(recipe.config, clips, clips, Context(TASK, scorer("uar", TASK)))
    write_bundle(folder, TASK, Single("functionals", recipe, step.snapshot().state()), Heard.of([]))
