"""How conditions are shared out among processes. The calls run here, with a stand-in for the models."""

from types import SimpleNamespace

import numpy as np
import pytest

from raysearch.corpus.read import read_corpus
from raysearch.families.base import Hardware
from raysearch.robust import stress
from raysearch.robust.grid import DEFAULT_GRID


def lengths(task, models, waveforms, perturbation, seeds, share):
    repeats = [[[len(perturbation.apply(*each))] for each in zip(waveforms, own, strict=True)] for own in seeds]
    return {"model": np.array(repeats)}


@pytest.mark.parametrize(("gpus", "processes"), [(0, 2 * 18), (1, 2), (2, 4)])
def test_a_gpu_starts_few_processes_for_the_same_results(running_ray, synthetic, monkeypatch, gpus, processes):
    monkeypatch.setattr(stress.predictions, "predict_perturbed", lengths)
    monkeypatch.setattr(stress, "gpus_for", lambda models, hardware: gpus)
    corpus, conditions, ran = read_corpus(synthetic), DEFAULT_GRID.conditions(), []

    def run_all(calls):
        ran.extend(calls)
        return [(call.key, call.function(*call.arguments)) for call in ran]

    pool, subject = SimpleNamespace(slots=2, run_all=run_all), stress.Subject({"model": None}, corpus, np.arange(6))
    found = stress.stress(pool, Hardware(2, gpus), corpus.task, [subject], conditions)
    assert (len(ran), {call.resources.gpus for call in ran}) == (processes, {min(gpus, 1)})
    assert [len(found[condition]["model"]) for condition in conditions] == [each.repeats for each in conditions]
    halved = next(condition for condition in conditions if condition.name == "shorten-0.5")
    assert found[halved]["model"][0, :, 0].tolist() == [round(8000 * clip.seconds) for clip in subject.clips]
