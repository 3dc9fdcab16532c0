"""One behaviour suite for the Transformer, CRNN, ResNet and ResNeSt."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import safetensors.numpy
from pydantic import ValidationError

from raysearch.errors import RaysearchError
from raysearch.evaluation.metrics import scorer
from raysearch.families.base import Context, Hardware, Labelled, ModelState, Situation
from raysearch.families.registry import find_family
from raysearch.features.descriptors import Descriptors
from raysearch.features.frames import Frames
from raysearch.features.front_end import Signals, extract
from raysearch.features.spectral import LogMel, Mfcc
from raysearch.features.treated import bare
from raysearch.spaces.space_files import read_space
from raysearch.tasks import Classes, Scale

FRONT_END = Mfcc(8)
TASK = Classes(("low", "high"))
CONTEXT = Context(TASK, scorer("accuracy", TASK))
NETWORKS = {
    "transformer": ("transformer", {"layers": 1, "width": 8, "ffn_width": 8, "stride": 2, "pooling": "attention"}),
    "flattened": ("transformer", {"layers": 1, "width": 8, "stride": 1, "projection": "none", "pooling": "flatten"}),
    "crnn": ("crnn", {"channels": 8, "units": 4}),
    "resnet": ("resnet", {"width": 8}),
    "resnest": ("resnest", {"width": 8, "cardinality": 2}),
}
each_network = pytest.mark.parametrize("name", NETWORKS)


def clips(count, seed):
    """Two classes at different levels, from one frame to twice the window long."""
    rng, targets = np.random.default_rng(seed), np.arange(count, dtype=np.float64) % 2
    lengths = [1, *rng.integers(8, 32, count - 1)]
    frames = [rng.normal(8 * target - 50, 4, (length, 8)) for target, length in zip(targets, lengths, strict=True)]
    return Labelled({FRONT_END: Frames.of([clip.astype(np.float32) for clip in frames])}, targets)


TRAIN, DEV = clips(33, 0), clips(12, 1)  # 33 clips leave a last batch of one


def setup(name, **training):
    family_name, model = NETWORKS[name]
    family = find_family(family_name)
    training = {"max_epochs": 6, "batch_size": 8, "learning_rate": 0.01, "offset_noise": 0.1} | training
    features = {"kind": "mfcc", "coefficients": 8, "seconds": 0.5}
    return family, family.settings(features=features, model=model, training=training)


def fit(name="transformer", train=TRAIN, dev=DEV, context=CONTEXT, **training):
    family, config = setup(name, **training)
    return list(family.fit(config, train, dev, context))


@cache
def fitted(name):
    return fit(name, stop_on="loss")[-1]


def predictions(step):
    return step.snapshot().predict(DEV.features)


@each_network
def test_it_learns_and_its_score_is_that_of_its_snapshot(name):
    assert fitted(name).score == CONTEXT.score(DEV.targets, predictions(fitted(name))) > 0.8


@each_network
def test_a_clips_result_does_not_depend_on_its_batch(name):
    model, frames = fitted(name).snapshot(), DEV.features[FRONT_END]
    for method in (model.predict, model.embed):
        singly = np.concatenate([method({FRONT_END: Frames.of([clip])}) for clip in frames])
        np.testing.assert_allclose(singly, method(DEV.features), atol=1e-4)


@each_network
def test_a_model_survives_json_and_safetensors(name):
    state = fitted(name).snapshot().state()
    stored = ModelState(
        json.loads(json.dumps(state.facts)), safetensors.numpy.load(safetensors.numpy.save(state.arrays))
    )
    family, config = setup(name)
    np.testing.assert_array_equal(family.restore(config, TASK, stored).predict(DEV.features), predictions(fitted(name)))


@pytest.mark.parametrize("name", ["transformer", "flattened", "crnn"])
@pytest.mark.parametrize("length", [1, 11, 40])
def test_attention_is_a_distribution_over_the_first_window(name, length):
    weights = fitted(name).snapshot().attention({FRONT_END: Frames.of([np.zeros((length, 8), np.float32)])})
    assert weights.shape[1] == min(length, 16)
    np.testing.assert_allclose(weights.sum(1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("stop_on", "curve", "best"), [("score", "epoch_score", np.argmax), ("loss", "dev_loss", np.argmin)]
)
def test_early_stopping_keeps_the_best_epochs_weights(stop_on, curve, best):
    contrary = replace(DEV, targets=1 - DEV.targets)
    steps = fit(dev=contrary, max_epochs=50, patience=3, stop_on=stop_on)
    epoch = best([step.curves[curve] for step in steps]) + 1
    assert [step.progress for step in steps] == list(range(1, epoch + 4))
    assert steps[-1].chosen == {"epochs": epoch}
    np.testing.assert_array_equal(predictions(steps[-1]), predictions(steps[epoch - 1]))


def test_a_refit_without_dev_clips_reproduces_the_chosen_epoch():
    searched = fit(stop_on="loss", weight_averaging=0.5)[2]
    refitted = fit(dev=None, context=replace(CONTEXT, chosen=searched.chosen), weight_averaging=0.5, patience=1)[-1]
    assert (refitted.progress, refitted.score) == (searched.chosen["epochs"], None)
    np.testing.assert_array_equal(predictions(refitted), predictions(searched))


def test_the_seed_alone_decides_the_result():
    first, other, again = (predictions(fit(context=replace(CONTEXT, seed=seed))[-1]) for seed in (1, 2, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_regression_predicts_in_the_labels_units():
    task = Scale()
    train, dev = (replace(part, targets=1000 + 200 * part.targets) for part in (TRAIN, DEV))
    step = fit(train=train, dev=dev, context=Context(task, scorer("mae", task)), max_epochs=15)[-1]
    assert np.abs(predictions(step)[:, 0] - dev.targets).mean() < 40


def test_a_regression_refit_is_centred_on_its_training_clips_however_early_it_stops():
    task = Scale()
    train = replace(TRAIN, targets=100 + 10 * TRAIN.targets)
    context = Context(task, scorer("spearman", task), chosen={"epochs": 1})
    model = fit(train=train, dev=None, context=context)[-1].snapshot()
    assert model.predict(train.features).mean() == pytest.approx(train.targets.mean(), abs=1e-3)


def test_balanced_weights_remove_the_pull_of_the_larger_class():
    alike = Labelled({FRONT_END: Frames.of([np.zeros((4, 8), np.float32)] * 40)}, 1.0 * (np.arange(40) < 5))

    def log_odds(weighting):
        options = {"class_weighting": weighting, "batch_size": 40, "label_smoothing": 0, "max_epochs": 80}
        low, high = fit(train=alike, dev=None, **options)[-1].snapshot().predict(alike.features)[0]
        return low - high

    assert log_odds("none") == pytest.approx(np.log(7), abs=0.5)
    assert log_odds("balanced") == pytest.approx(0, abs=0.5)


def test_a_passed_deadline_ends_the_first_epoch_early_with_a_scored_step():
    (step,) = fit(context=replace(CONTEXT, deadline=0.0))
    assert step.score is not None
    assert step.curves["train_loss"] != fit()[0].curves["train_loss"]


class Saves(list):
    def due(self):
        return True

    save = list.append

    def load(self):
        return self[-1] if self else None


@pytest.mark.parametrize("name", ["transformer", "resnet"])
def test_a_resumed_fit_ends_as_an_unbroken_one(name):
    saves, options = Saves(), {"max_epochs": 4, "weight_averaging": 0.5, "stop_on": "loss"}
    unbroken = fit(name, context=replace(CONTEXT, checkpoint=saves), **options)
    resumed = fit(name, context=replace(CONTEXT, checkpoint=Saves(saves[:2])), **options)
    assert [step.curves for step in resumed] == [step.curves for step in unbroken[2:]]
    np.testing.assert_array_equal(predictions(resumed[-1]), predictions(unbroken[-1]))


def test_a_warm_start_carries_the_encoder_and_the_shared_classes():
    task, source = Classes(("high", "new", "low")), fitted("transformer")
    context = Context(task, scorer("accuracy", task), warm_start=source.snapshot().state())
    step = fit(context=context, learning_rate=1e-12, max_epochs=1)[-1]
    np.testing.assert_allclose(predictions(step)[:, [2, 0]], predictions(source), atol=1e-4)


def test_a_warm_start_from_another_family_is_refused():
    with pytest.raises(RaysearchError, match="shares no weights"):
        fit("resnet", context=replace(CONTEXT, warm_start=fitted("crnn").snapshot().state()))


def test_weights_of_another_network_are_refused():
    family, config = setup("transformer")
    with pytest.raises(RaysearchError, match="do not fit"):
        family.restore(config, TASK, fitted("crnn").snapshot().state())


def test_divergence_raises_floating_point_error():
    with pytest.raises(FloatingPointError):
        fit(learning_rate=1e30)


@pytest.mark.parametrize(
    ("family", "model"),
    [
        ("transformer", {"width": 36, "heads": 5}),
        ("transformer", {"width": 48, "projection": "none"}),
        ("crnn", {"kernel": 4}),
        ("crnn", {"convolutions": 1, "halvings": 2}),
        ("resnest", {"width": 8, "radix": 4, "cardinality": 4}),
    ],
)
def test_impossible_sizes_are_constraints(family, model):
    with pytest.raises(ValidationError):
        find_family(family).settings(model=model)


@pytest.mark.parametrize(("seconds", "frames"), [(1, 32), (3, 94), (5, 157)])
def test_padded_audio_fills_the_papers_windows_around_the_clip(seconds, frames):
    family = find_family("transformer")
    config = family.settings(features={"kind": "mfcc", "seconds": seconds, "pad_audio": True})
    noise = np.random.default_rng(0).normal(size=220).astype(np.float32)
    (features,) = extract(family.front_ends(config), [noise]).values()
    assert len(features[0]) == config.features.window_frames == frames
    assert abs(features[0][:, 0].argmax() - frames / 2) <= 1


def test_trials_share_a_gpu():
    family, config = setup("resnest")
    cpu, gpu = Hardware(cpus=4), Hardware(cpus=4, gpus=1)
    assert family.resources(config, cpu).gpus == 0 < family.resources(config, gpu).gpus < 1


@pytest.mark.parametrize("name", ["transformer", "crnn", "resnet", "resnest"])
@pytest.mark.parametrize("gpus", [0, 1])
def test_built_in_spaces_share_two_front_ends_and_have_starting_points(name, gpus):
    space = read_space(name).suited(Situation(Hardware(2, gpus), clips=400, audio_seconds=1000, is_named=False))
    assert set(map(bare, space.front_ends())) == {Mfcc(36, 128, 32), LogMel(64, 128, 32)}
    assert len({space.config(values) for values in space.try_first}) >= 2


def test_a_network_learns_from_descriptors_however_small_their_units():
    family, targets = find_family("transformer"), np.arange(16.0) % 2
    config = family.settings(
        features={"kind": "descriptors", "seconds": 0.3}, model=NETWORKS["transformer"][1], training={"max_epochs": 20}
    )
    tones = [
        0.1 * np.sin((0.06 + 0.03 * t) * np.arange(4000 + 99 * at, dtype="f")) for at, t in enumerate(targets.tolist())
    ]
    features = extract(family.front_ends(config), tones)
    model = family.refit(config, Labelled(features, targets), CONTEXT)
    (frames,) = features.values()
    np.testing.assert_allclose(frames[0][1], Descriptors().extract(Signals(tones[:1]))[0][3:6].mean(axis=0), atol=1e-5)
    assert np.median(frames.values.std(axis=0) / model.state().arrays["input_std"]) > 0.5
    assert list(model.predict(features).argmax(axis=1)) == list(targets)


@pytest.mark.parametrize("name", ["transformer", "crnn", "resnet", "resnest"])
def test_every_model_of_a_networks_own_space_can_be_exported(name):
    assert all(front_end.traceable() for front_end in read_space(name).front_ends())
