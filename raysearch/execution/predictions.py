"""What runs on the workers after the search. None of it receives a held-out label."""

import time
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np
import ray
from numpy.typing import NDArray

from raysearch.audio.perturb import Perturbation
from raysearch.audio.waveform import Waveform
from raysearch.back_ends.back_end import BackEnd, BackEndSettings, back_end_path, fit_back_end
from raysearch.corpus.corpus import Indices
from raysearch.corpus.task import Outputs, Targets, Task
from raysearch.execution.fit import Fit, Workbench, claim_device
from raysearch.families.base import ModelState, Resources
from raysearch.features.frames import Frames
from raysearch.features.front_end import Features, FrontEnd, extract
from raysearch.models.composite import Composite, Runner, Single, front_ends, singles

References = Mapping[FrontEnd, ray.ObjectRef]
EARLY_BACK_END = BackEndSettings(kind="linear_svm")


def refit(fit: Fit) -> tuple[ModelState, Outputs]:
    """Fits on train alone, with the search's epoch count and C, and predicts dev."""
    bench = Workbench(fit)
    model = deque(bench.family.fit(bench.config, bench.train, None, bench.context), maxlen=1)[0].snapshot()
    outputs = model.predict(bench.features(bench.material.dev))
    if not np.isfinite(outputs).all():
        raise FloatingPointError("The predictions are not finite.")
    return model.state(), outputs


def finish(fit: Fit, searched: ModelState) -> ModelState:
    bench = Workbench(fit)
    return bench.family.finish(bench.config, searched, bench.train, bench.context).state()


def predict(task: Task, models: Mapping[str, Composite], references: References, clips: Indices) -> dict[str, Outputs]:
    features = _features(references, clips)
    runner = _runner(task, models, Resources())
    return {name: runner.predict(model, features) for name, model in models.items()}


def embed(task: Task, model: Single, references: References, clips: Indices, share: Resources) -> NDArray[np.float32]:
    return _runner(task, {model.name: model}, share).embed(model, _features(references, clips))


def fuse_early(
    task: Task, train: Indices, targets: Targets, held: Indices, *embeddings: NDArray[np.float32]
) -> Outputs:
    """[costs, held-out clips, outputs]; `train` and `held` are rows of the embeddings."""
    claim_device(Resources())
    path = back_end_path(EARLY_BACK_END, task, np.hstack([vectors[train] for vectors in embeddings]), targets)
    held_vectors = np.hstack([vectors[held] for vectors in embeddings])
    return np.stack([back_end.predict(held_vectors) for _, back_end in path])


def fit_early_back_end(task: Task, targets: Targets, cost: float, *embeddings: NDArray[np.float32]) -> BackEnd:
    claim_device(Resources())
    return fit_back_end(EARLY_BACK_END, task, np.hstack(embeddings), targets, cost)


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
    attention = {single.name: runner.restored(single).attention(first) for single in fits}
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


def _features(references: References, clips: Indices) -> Features:
    return {front_end: ray.get(reference).take(clips) for front_end, reference in references.items()}
