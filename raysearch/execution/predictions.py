"""What runs on the workers after the search. None of it receives a label."""

import time
from collections.abc import Mapping, Sequence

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


def profile(
    task: Task, models: Mapping[str, Composite], waveforms: Sequence[Waveform]
) -> tuple[dict[FrontEnd | str, float], dict[str, NDArray[np.float32] | None]]:
    """Seconds a clip on one core, for each front end and each fit; and each fit's attention to the first clip."""
    runner = _runner(task, models, Resources())
    fits = singles(models.values())
    first = extract(front_ends(fits), waveforms[:1])
    for single in fits:  # The first call pays for loading.
        runner.predict(single, first)
    attention = {single.name: runner.restored(single).attention(single.recipe.inputs(first)) for single in fits}
    runner.seconds.clear()
    seconds: dict[FrontEnd | str, float] = {}
    features: dict[FrontEnd, Frames] = {}
    for front_end in first:
        began = time.process_time()
        features |= extract([front_end], waveforms)
        seconds[front_end] = time.process_time() - began
    for single in fits:
        runner.predict(single, features)
        seconds[single.name] = runner.seconds[single.name]
    return {part: total / len(waveforms) for part, total in seconds.items()}, attention


def _runner(task: Task, models: Mapping[str, Composite], share: Resources) -> Runner:
    front_ends(models.values())  # Imports the families, and with them torch, whose threads are limited next.
    return Runner(task, claim_device(share))
