"""Runs models on perturbed audio as Ray tasks, by the same path from waveform to input as the shards."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import ray

from raysearch.audio import uris
from raysearch.audio.waveform import Waveform
from raysearch.cluster.head import TASKS_ON_THE_HEAD, on_the_head
from raysearch.cluster.session import is_embedded
from raysearch.corpus.corpus import Clip, Corpus, Indices
from raysearch.corpus.probe import Source
from raysearch.corpus.waveforms import waveform_of
from raysearch.execution import predictions
from raysearch.execution.calls import Call, Pool, in_one_process
from raysearch.families.base import Hardware, Resources
from raysearch.models.composite import Composite, front_ends
from raysearch.models.predictor import in_batches
from raysearch.robust.grid import Condition
from raysearch.seeds import seed_of
from raysearch.tasks import Outputs, Task

_CHUNK_AUDIO_S = 250.0
_CONDITIONS_A_GPU_PROCESS = 10
"""Each takes seconds to start, which is longer than one condition may take."""


@dataclass(frozen=True)
class Subject:
    """Models and the clips to try them on. Several subjects are folds, with models of the same names."""

    models: Mapping[str, Composite]
    corpus: Corpus
    indices: Indices

    @property
    def clips(self) -> list[Clip]:
        return [self.corpus.clips[at] for at in self.indices]


def gpus_for(models: Iterable[Composite], hardware: Hardware) -> int:
    """How many would run these models. None, unless they have an encoder."""
    return hardware.gpus if hardware.gpus and any(each.wants_gpu for each in front_ends(models)) else 0


def stress(
    pool: Pool,
    hardware: Hardware,
    task: Task,
    subjects: Sequence[Subject],
    conditions: Sequence[Condition],
    deadline: float = math.inf,
    clip_seconds: float = 0.0,
) -> dict[Condition, dict[str, Outputs]]:
    """[repeats, clips of all subjects in order, outputs] by model, for each condition that ended in time.

    `clip_seconds` is what the models take for one clip.
    """
    gpus = gpus_for((model for subject in subjects for model in subject.models.values()), hardware)
    share = Resources(gpus=1 if gpus else 0)  # Each share of a card would hold its own copy of the encoder.
    audio_s, workers = sum(clip.seconds for subject in subjects for clip in subject.clips), gpus or pool.slots
    chunks: list[tuple[ray.ObjectRef, Sequence[Clip], ray.ObjectRef]] = []
    for subject in subjects:
        models = ray.put(dict(subject.models))
        for clips in in_batches(subject.clips, lambda clip: clip.seconds, min(_CHUNK_AUDIO_S, audio_s / workers)):
            after = chunks[-TASKS_ON_THE_HEAD][2] if len(chunks) >= TASKS_ON_THE_HEAD else None
            chunks.append((models, clips, _reading(clips, after)))

    def calls(condition: Condition) -> Iterator[Call]:
        for at, (models, clips, waveforms) in enumerate(chunks):
            # By content, so that a clip is damaged alike in a subsample and in the whole.
            seeds = [[seed_of(clip.digest, repeat) for clip in clips] for repeat in range(condition.repeats)]
            arguments = task, models, waveforms, condition.perturbation, seeds, share
            purpose, guess_s = f"Robustness under {condition.name}", clip_seconds * len(clips) * condition.repeats
            yield Call((condition, at), purpose, predictions.predict_perturbed, arguments, share, guess_s)

    def shared_out(group: Sequence[Condition]) -> list[Call]:
        each = [call for condition in group for call in calls(condition)]
        processes = min(gpus or len(each), len(each))
        return [in_one_process(each[at::processes]) for at in range(processes)]

    size = _CONDITIONS_A_GPU_PROCESS if gpus else 1
    batches = (shared_out(conditions[at : at + size]) for at in range(0, len(conditions), size))
    ended = pool.run_all(chain.from_iterable(batches)) if math.isinf(deadline) else pool.run_until(batches, deadline)
    parts: dict[Condition, dict[int, dict[str, Outputs]]] = defaultdict(dict)
    for keys, results in ended:
        for (condition, at), outputs in zip(keys, results, strict=True):
            parts[condition][at] = outputs
    return {
        condition: {
            name: np.concatenate([parts[condition][at][name] for at in range(len(chunks))], axis=1)
            for name in subjects[0].models
        }
        for condition in conditions
        if len(parts[condition]) == len(chunks)
    }


def _reading(clips: Sequence[Clip], after: ray.ObjectRef | None) -> ray.ObjectRef:
    """The driver never holds the waveforms. A task on the head has no CPU to wait for, so it comes `after` another."""
    places = list(map(Source.of, clips))
    if is_embedded() or all(uris.is_remote(clip.uri) for clip in clips):
        return _read.remote(places, None)
    return _read.options(**on_the_head()).remote(places, after)


def _waveforms(places: Sequence[Source], _: object) -> list[Waveform]:
    return list(map(waveform_of, places))


_read = ray.remote(_waveforms)
