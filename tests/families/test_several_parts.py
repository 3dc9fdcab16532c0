"""Every family fits, stores and predicts tags, and targets with gaps. `finetune` has its own test."""

from collections import deque

import numpy as np
import pytest

from raysearch.evaluation.metrics import scorer
from raysearch.families.base import Context, Labelled
from raysearch.features.front_end import extract
from raysearch.models.composite import Recipe
from raysearch.tasks import Classes, Scale, Several, Tags, Target
from tests.sweeps.corpora import SPACES

LOW, HIGH = np.arange(48) % 2, np.arange(48) // 2 % 2
TIME = np.arange(4000) / 16_000
NOISE = np.random.default_rng(0).normal(0, 0.01, (48, 4000))
CLIPS = (NOISE + 0.2 * np.outer(LOW, np.sin(1900 * TIME)) + 0.2 * np.outer(HIGH, np.sin(14_000 * TIME))).astype("f")
WITH_GAPS = np.where(np.arange(48)[:, None] % 5 == [0, 1], np.nan, np.c_[30 + 10 * LOW, HIGH])
TASKS = {
    "tags": (Tags(("low", "high")), np.c_[LOW, HIGH].astype(float)),
    "targets": (Several((Target("hum", Scale()), Target("whine", Classes(("no", "yes"), "yes")))), WITH_GAPS),
}


@pytest.mark.parametrize("kind", TASKS)
@pytest.mark.parametrize("name", SPACES)
def test_it_learns_every_part(name, kind):
    (task, targets), sections = TASKS[kind], dict(SPACES[name])
    if "autoencoder" in name:
        sections["features"] = {"bands": 16, "seconds": 0.3}
    elif "training" in sections:
        sections |= {
            "features": {"seconds": 0.3},
            "training": {"max_epochs": 12, "batch_size": 8, "learning_rate": 0.01},
        }
    if name == "crnn":  # Eight channels often have room for only one of the two.
        sections["model"] = {"channels": 32, "units": 16}
    recipe = Recipe({"family": name, **sections})
    family, features = recipe.family, extract(recipe.front_ends, list(CLIPS))
    train, dev = (
        Labelled({key: frames.take(rows) for key, frames in features.items()}, targets[rows])
        for rows in np.split(np.arange(48), [32])
    )
    context = Context(task, scorer(task.default_metric, task))
    step = deque(family.fit(recipe.config, train, dev, context), maxlen=1)[0]
    outputs = family.restore(recipe.config, task, step.snapshot().state()).predict(dev.features)
    assert family.learns_several
    assert context.score(dev.targets, outputs) == pytest.approx(step.score, abs=0.02)
    assert step.score > 0.85
