"""What runs on the workers after the search. None of it receives a label."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raysearch.audio.perturb import Perturbation
from raysearch.audio.waveform import Waveform
from raysearch.corpus.corpus import Indices
from raysearch.execution.fit import References, features_of
from raysearch.execution.work import claim_device
from raysearch.families.base import Resources
from raysearch.features.frames import Frames
from raysearch.features.front_end import FrontEnd, extract
from raysearch.models.composite import Composite, Runner, front_ends, singles
from raysearch.models.familiar import TEXTURE
from raysearch.tasks import Outputs, Task


def predict(task: Task, models: Mapping[str, Composite], references: References, clips: Indices) -> dict[str, Outputs]:
    features = features_of(references, clips)
    runner = _runner(task, models, Resources())
    return {name: runner.predict(model, features) for name, model in models.items()}


def predict_perturbed(
    task: Task,
    models: Mapping[str, Composite],
    waveforms: Sequence[Waveform],
    perturbation: Perturbation | None,
    seeds: Sequence[Sequence[int]],
    share: Resources,
) -> dict[str, Outputs]:
    """[repeats, clips, outputs] for each model; `seeds` is [repeats][clips]."""
    runner = _runner(task, models, share)
    repeats = []
    for of_repeat in seeds:
        damaged = [perturbation.apply(w, s) if perturbation else w for w, s in zip(waveforms, of_repeat, strict=True)]
        features = extract(front_ends(models.values()), damaged, runner.device)
        repeats.append({name: runner.predict(model, features) for name, model in models.items()})
    return {name: np.stack([repeat[name] for repeat in repeats]) for name in models}


class Profile(NamedTuple):
    """The times are for one clip on one core, by front end and by fit."""

    in_a_batch_s: dict[FrontEnd | str, float]
    alone_s: dict[FrontEnd | str, float]
    attention: dict[str, NDArray[np.float32] | None]
    """Of each fit, to the first clip."""


def profile(task: Task, models: Mapping[str, Composite], waveforms: Sequence[Waveform]) -> Profile:
    runner = _runner(task, models, Resources())
    fits = singles(models.values())
    first = extract([*front_ends(fits), TEXTURE], waveforms[:1])
    for single in fits:  # The first call pays for loading.
        runner.predict(single, first)
    attention = {single.name: runner.restored(single).attention(single.recipe.inputs(first)) for single in fits}

    def seconds_a_clip(batches: Sequence[Sequence[Waveform]]) -> dict[FrontEnd | str, float]:
        seconds: dict[FrontEnd | str, float] = defaultdict(float)
        for batch in batches:
            features: dict[FrontEnd, Frames] = {}
            for front_end in first:
                with _timed(seconds, front_end):
                    features |= extract([front_end], batch)
            for single in fits:
                with _timed(seconds, single.name):
                    runner.predict(single, features)
        return {part: total / sum(map(len, batches)) for part, total in seconds.items()}

    return Profile(seconds_a_clip([waveforms]), seconds_a_clip([[each] for each in waveforms[::2]]), attention)


@contextmanager
def _timed(seconds: dict[FrontEnd | str, float], part: FrontEnd | str) -> Iterator[None]:
    began = time.process_time()
    yield
    seconds[part] += time.process_time() - began


def _runner(task: Task, models: Mapping[str, Composite], share: Resources) -> Runner:
    front_ends(models.values())  # Imports the families, and with them torch, whose threads are limited next.
    return Runner(task, claim_device(share))
