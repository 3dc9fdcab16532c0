"""Runs models on perturbed audio as Ray tasks, by the same path from waveform to input as the shards."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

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
from raysearch.execution.calls import Call, Pool
from raysearch.families.base import Hardware, Resources
from raysearch.models.composite import Composite, front_ends
from raysearch.models.predictor import in_batches
from raysearch.robust.grid import Condition
from raysearch.seeds import seed_of
from raysearch.tasks import Outputs, Task

_CHUNK_AUDIO_S = 250.0


@dataclass(frozen=True)
class Subject:
    """Models and the clips to try them on. Several subjects are folds, with models of the same names."""

    models: Mapping[str, Composite]
    corpus: Corpus
    indices: Indices

    @property
    def clips(self) -> list[Clip]:
        return [self.corpus.clips[at] for at in self.indices]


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
    needs_gpu = hardware.gpus and any(f.wants_gpu for s in subjects for f in front_ends(s.models.values()))
    share = Resources(gpus=1 if needs_gpu else 0)  # Each share of a card would hold its own copy of the encoder.
    audio_s = sum(clip.seconds for subject in subjects for clip in subject.clips)
    chunks: list[tuple[ray.ObjectRef, Sequence[Clip], ray.ObjectRef]] = []
    for subject in subjects:
        models = ray.put(dict(subject.models))
        for clips in in_batches(subject.clips, lambda clip: clip.seconds, min(_CHUNK_AUDIO_S, audio_s / pool.slots)):
            after = chunks[-TASKS_ON_THE_HEAD][2] if len(chunks) >= TASKS_ON_THE_HEAD else None
            chunks.append((models, clips, _reading(clips, after)))

    def calls(condition: Condition) -> Iterator[Call]:
        for at, (models, clips, waveforms) in enumerate(chunks):
            # By content, so that a clip is damaged alike in a subsample and in the whole.
            seeds = [[seed_of(clip.digest, repeat) for clip in clips] for repeat in range(condition.repeats)]
            arguments = task, models, waveforms, condition.perturbation, seeds, share
            purpose, guess_s = f"Robustness under {condition.name}", clip_seconds * len(clips) * condition.repeats
            yield Call((condition, at), purpose, predictions.predict_perturbed, arguments, share, guess_s)

    if math.isinf(deadline):
        ended = pool.run_all(call for condition in conditions for call in calls(condition))
    else:
        ended = pool.run_until((list(calls(condition)) for condition in conditions), deadline)
    parts: dict[Condition, dict[int, dict[str, Outputs]]] = defaultdict(dict)
    for (condition, at), outputs in ended:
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
