import json

import numpy as np
import onnxruntime
import pytest
import torch

import raysearch
from raysearch.back_ends.back_end import BackEndSettings
from raysearch.back_ends.fitting import fit_back_end
from raysearch.corpus.heard import Heard
from raysearch.evaluation.metrics import scorer
from raysearch.exporting.graph import OneClip
from raysearch.exporting.onnx_file import Graphs, run
from raysearch.families.base import Context, Labelled
from raysearch.features import encoders
from raysearch.features.fourier import power_by_products
from raysearch.features.front_end import extract
from raysearch.models.bundle import read_bundle, write_bundle
from raysearch.models.calibration import Calibration
from raysearch.models.composite import EarlyFusion, LateFusion, Recipe, Runner, Single, front_ends
from raysearch.tasks import Classes, Scale, Several, Tags, Target

CLASSES, LABELS = Classes(("low", "喜び", "high")), np.arange(24.0) % 3
TRIMMED, BRIEFLY = {"waveform": {"trim": True}}, {"training": {"max_epochs": 3, "batch_size": 8}}


def sound(label, seconds, seed=0):
    random, times = np.random.default_rng(seed), np.arange(round(seconds * 16_000)) / 16_000
    tone = np.sin(2 * np.pi * 300 * 2**label * times) * np.sin(random.uniform(2, 9) * times + 1)
    return (0.3 * tone + random.normal(0, 0.01, len(times))).astype(np.float32)


CLIPS = [sound(label, 0.5, seed) for seed, label in enumerate(LABELS)]
NEW = [sound(0, 0.01), sound(1, 0.3), np.pad(sound(2, 1), 3000), sound(0.5, 2.01), sound(1.5, 7.3), np.zeros(900, "f")]


def fitted(name, document, task=CLASSES, targets=LABELS):
    recipe = Recipe(document)
    clips = Labelled(recipe.inputs(extract(recipe.front_ends, CLIPS)), targets)
    *_, step = recipe.family.fit(recipe.config, clips, None, Context(task, scorer(task.default_metric, task)))
    return Single(name, recipe, step.snapshot().state(), Calibration(0.7))


def predicted(folder):
    model = raysearch.load(folder)
    made = model.predict(NEW, rate=16_000)
    rows = [dict(zip(model.task.columns, model.task.cells(each.answer), strict=True)) for each in made]
    return np.array([[row[column] for column in model.task.number_columns] for row in rows])


@pytest.fixture(autouse=True)
def without_bfloat16(monkeypatch):
    monkeypatch.setattr(encoders, "has_fast_bf16", lambda device: False)
    encoders.cached_encoder.cache_clear()
    yield
    encoders.cached_encoder.cache_clear()


def test_a_fusion_of_every_kind_predicts_in_onnx_runtime_as_it_does_here(encoder, tmp_path):
    mel = {"kind": "mel", "bands": 40, "window_ms": 25, "hop_ms": 10, "seconds": 0.5}
    documents = {
        "transformer": TRIMMED | {"features": mel | {"scaling": "clip"}, "model": {"layers": 1, "stride": 4}},
        "crnn": {"features": {"seconds": 1, "pad_audio": True}, "model": {"cell": "gru", "layers": 1, "units": 16}},
        "resnet": TRIMMED | {"features": mel, "model": {"width": 8, "depth": 10}},
        "finetune": TRIMMED | {"features": {"encoder": encoder, "seconds": 1}, "model": {"lora_rank": 2}},
    }
    networks = [fitted(family, {"family": family, **BRIEFLY, **sections}) for family, sections in documents.items()]
    features = {"encoder": encoder, "neurons": 0.5, "speed_change": 0.1}
    frozen = fitted("frozen", {"family": "pretrained", "features": features, "back_end": {"kind": "rbf_ridge"}})
    vectors = Runner(CLASSES).embed(frozen, extract(front_ends([frozen]), CLIPS))
    back_end = fit_back_end(BackEndSettings(), CLASSES, np.hstack([vectors]), LABELS, 0.01)
    members = (*networks, frozen, EarlyFusion("early", (frozen,), back_end, Calibration(1.3)))
    write_bundle(tmp_path / "b", CLASSES, LateFusion("all", members, (1 / 6,) * 6, Calibration(1.5)), Heard.of([]))

    graphs, expected = Graphs(read_bundle(tmp_path / "b"), int8=True), predicted(tmp_path / "b")
    assert expected.std(axis=0).min() > 0.05
    np.testing.assert_allclose(run(graphs.exact, NEW), expected, atol=2e-3)
    np.testing.assert_allclose(run(graphs.asked, NEW[1:-1]), expected[1:-1], atol=0.03)
    assert len(graphs.asked) < len(graphs.exact) - 200_000
    assert b"raysearch/" not in graphs.exact

    session = onnxruntime.InferenceSession(graphs.exact)
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("waveform", ["samples"])]
    assert [(each.name, each.shape) for each in session.get_outputs()] == [("outputs", [3])]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(CLASSES.classes)


@pytest.mark.parametrize(
    ("task", "targets"),
    [
        (Scale(), 3 + LABELS),
        (Tags(("a", "b")), np.c_[LABELS > 0, LABELS == 1].astype(float)),
        (Several((Target("pitch", CLASSES), Target("age", Scale()))), np.c_[LABELS, 30 * LABELS]),
    ],
)
def test_what_is_traced_gives_the_numbers_that_predict_prints_for_any_task(encoder, tmp_path, task, targets):
    documents = [{"family": "pretrained", "features": {"encoder": encoder}, "model": {"first": at}} for at in (0, 1)]
    members = tuple(fitted(str(at), document, task, targets) for at, document in enumerate(documents))
    write_bundle(tmp_path / "b", task, LateFusion("both", members, (0.3, 0.7), Calibration()), Heard.of([]))
    numbers = np.array(list(map(OneClip(read_bundle(tmp_path / "b")).of_waveform, NEW)), np.float64)
    np.testing.assert_allclose(numbers, predicted(tmp_path / "b"), atol=1e-3)
    np.testing.assert_allclose(task.numbers(task.outputs_for(numbers)), numbers, atol=1e-5)


def test_a_model_that_cannot_be_exported_names_its_member_and_writes_nothing(tmp_path):
    write_bundle(tmp_path / "b", CLASSES, fitted("functionals#3", {"family": "functionals"}), Heard.of([]))
    with pytest.raises(raysearch.RaysearchError, match="because of functionals#3"):
        raysearch.export(tmp_path / "b", tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize("size", [400, 1024, 2048])
def test_the_spectrum_by_products_is_numpys(size):
    frames = np.random.default_rng(size).normal(size=(3, size)).astype(np.float32)
    expected = np.abs(np.fft.rfft(frames)) ** 2
    np.testing.assert_allclose(power_by_products(torch.from_numpy(frames)), expected, rtol=1e-3, atol=1e-2)
