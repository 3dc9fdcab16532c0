"""Fine-tuning a Whisper of toy size and random weights."""

import shutil
from collections import deque
from dataclasses import replace

import numpy as np
import pytest

import raysearch
from raysearch.corpus.heard import Heard
from raysearch.errors import RaysearchError
from raysearch.evaluation.metrics import scorer
from raysearch.families.base import Context, Hardware, Labelled, Situation
from raysearch.features import encoders, weights
from raysearch.features.front_end import extract
from raysearch.models.bundle import write_bundle
from raysearch.models.composite import Recipe, Single
from raysearch.spaces.space_files import parse_space, read_space
from raysearch.sweeps.inputs import read_spaces
from raysearch.tasks import Classes, Scale, Several, Target

CLASSES, VALUES = Classes(("rising", "falling")), Scale()
BOTH = Several((Target("way", CLASSES), Target("slope", VALUES)))
TARGETS = np.arange(96.0) % 2


def chirp(label, seed):
    """Both classes have the same spectrum on average."""
    random = np.random.default_rng(seed)
    hertz = np.linspace(300, 3000, random.integers(3000, 8000)) * random.uniform(0.7, 1.4)
    sound = np.sin(2 * np.pi * np.cumsum(hertz[:: -1 if label else 1]) / 16_000) * random.uniform(0.01, 0.5)
    return (sound + random.normal(0, 0.02, len(sound))).astype(np.float32)


CLIPS = [chirp(label, seed) for seed, label in enumerate(TARGETS)]


def steps(family, encoder, task=CLASSES, chosen=None, **sections):
    recipe = Recipe({"family": family, "features": {"encoder": encoder}, **sections})
    features = extract(recipe.front_ends, CLIPS)
    targets = {CLASSES: TARGETS, VALUES: 3 + TARGETS, BOTH: np.c_[TARGETS, 3 + TARGETS]}[task]
    train, dev = (
        Labelled({key: frames.take(rows) for key, frames in features.items()}, targets[rows])
        for rows in np.split(np.arange(len(CLIPS)), 2)
    )
    context = Context(task, scorer("rmse" if task.is_regression else task.default_metric, task), chosen=chosen or {})
    return recipe, recipe.family.fit(recipe.config, train, None if chosen else dev, context), dev


@pytest.mark.parametrize("task", [CLASSES, VALUES, BOTH])
@pytest.mark.parametrize("lora_rank", [0, 2])
def test_it_begins_as_the_frozen_probe(encoder, task, lora_rank, monkeypatch):
    monkeypatch.setattr(encoders, "has_fast_bf16", lambda device: False)
    outputs = []
    for family, sections in {"pretrained": {}, "finetune": {"model": {"lora_rank": lora_rank}}}.items():
        _, fit, dev = steps(family, encoder, task, **sections)
        outputs.append(next(fit).snapshot().predict(dev.features))
    np.testing.assert_allclose(*outputs, atol=0.05)


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_training_makes_up_for_a_poor_probe(encoder, lora_rank):
    sections = {"model": {"lora_rank": lora_rank}, "training": {"pretrained_rate": 5e-3, "learning_rate": 1e-2}}
    errors = []
    for epochs in (0, 6):
        _, fit, dev = steps("finetune", encoder, VALUES, {"cost": 1e-8, "epochs": epochs}, **sections)
        model = deque(fit, 1)[0].snapshot()
        errors.append(np.std(model.predict(dev.features)[:, 0] - dev.targets))
    assert errors[1] < 0.8 * errors[0]
    learnt = [
        array for name, array in model.state().arrays.items() if name.endswith(("rank.1.weight", "layer_weights"))
    ]
    assert all(array.any() for array in learnt)


def test_a_ruinous_rate_leaves_the_probe_as_the_answer(encoder):
    _, fit, _ = steps("finetune", encoder, VALUES, training={"pretrained_rate": 0.5, "max_epochs": 2})
    first, _, last = fit
    assert (last.score, last.chosen["epochs"]) == (first.score, 0)
    assert last.curves["epoch_score"] < first.score


@pytest.mark.parametrize(
    ("model", "stored"),
    [({"unfrozen": 0.5}, "layers.1."), ({"depth": 0.5}, "layers.0."), ({"lora_rank": 2}, ".low_rank.")],
)
def test_a_bundle_adds_only_what_changed_to_the_encoder_and_needs_no_source(
    encoder, model, stored, tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda name: tmp_path)
    source = shutil.copytree(weights.locate(encoder), tmp_path / "source")
    recipe, fit, dev = steps("finetune", weights.pin(str(source)), model=model, training={"max_epochs": 1})
    fitted = deque(fit, 1)[0].snapshot()
    of_encoder = [name for name in fitted.state().arrays if name.startswith("encoder.body.")]
    assert of_encoder
    assert all(stored in name for name in of_encoder)

    expected = fitted.predict(dev.features)
    write_bundle(tmp_path / "bundle", CLASSES, Single("tuned", recipe, fitted.state()), Heard.of([]))
    shutil.rmtree(source)
    predictor = raysearch.load(tmp_path / "bundle")
    singly = [predictor.outputs([(clip, 16_000)])[0] for clip in CLIPS[48:54]]
    np.testing.assert_allclose(singly, expected[:6], atol=1e-3)


def test_a_default_sweep_takes_it_only_where_it_could_beat_the_probe(monkeypatch):
    monkeypatch.setattr("raysearch.devices._core_gflops", lambda: 200)
    monkeypatch.setattr(weights, "pin", lambda name: name)
    monkeypatch.setattr(weights, "locate", lambda name: name)
    monkeypatch.setattr(weights, "read_settings", lambda folder: {"model_type": "whisper"})
    laptop = Situation(Hardware(2), clips=2_000, audio_seconds=1_100, budget_s=600, is_named=False)

    def chosen(**changes):
        return read_space("finetune").suited(replace(laptop, **changes)).sections["features"]["encoder"]

    with pytest.raises(RaysearchError, match="--budget of about 21m"):
        chosen()
    with pytest.raises(RaysearchError, match="under 2,000 clips"):
        chosen(clips=450, budget_s=1e6)
    assert chosen(budget_s=25 * 60) == "openai/whisper-base"
    assert chosen(is_named=True) == "openai/whisper-tiny"
    assert chosen(hardware=Hardware(8, 1), budget_s=3600) == "openai/whisper-large-v3-turbo"
    assert "finetune" not in [space.name for space in read_spaces([], ["pretrained"])]


def test_another_kind_of_encoder_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "wav2vec2"}')
    (tmp_path / "model.safetensors").touch()
    space = parse_space("mine", {"family": "finetune", "features": {"encoder": str(tmp_path)}})
    with pytest.raises(RaysearchError, match="Only a Whisper"):
        space.suited(Situation(Hardware(2), 10, 10))
