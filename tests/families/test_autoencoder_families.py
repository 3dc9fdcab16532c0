import json
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from raysearch.errors import RaysearchError
from raysearch.evaluation.metrics import scorer
from raysearch.families.autoencoder_model import Extractor
from raysearch.families.base import Context, Labelled, ModelState
from raysearch.families.registry import find_family
from raysearch.features.frames import Frames
from raysearch.features.front_end import extract
from raysearch.tasks import Classes, Scale
from raysearch.training.reconstruction import Framing, Reconstruction, Windows

PLAIN, ATTENTION = find_family("autoencoder"), find_family("attention_autoencoder")
REGRESSION, CLASSES = Scale(), Classes(("low", "middle", "high"))
CONTEXT = Context(REGRESSION, scorer("spearman", REGRESSION))
TINY = {
    "features": {"bands": 8, "seconds": 0.4},
    "model": {"layers": 1, "units": 6, "dimensions": 10},
    "training": {"epochs": 5, "first_checkpoint": 2, "checkpoint_every": 2, "batch_size": 8, "learning_rate": 0.01},
}
both_families = pytest.mark.parametrize("family", [PLAIN, ATTENTION], ids=["plain", "attention"])


def configure(family, **changes):
    return family.settings.model_validate({name: TINY[name] | changes.get(name, {}) for name in TINY})


FRONT_END = configure(PLAIN).features.front_end


def tones(seed, count=18):
    """The label is the pitch. Some clips are longer than the window."""
    rng, targets = np.random.default_rng(seed), np.arange(count) % 3
    waveforms = []
    for target in targets:
        seconds = np.arange(rng.integers(3000, 9000)) / 16000
        tone = 0.2 * np.sin(2 * np.pi * 400 * 3**target * seconds) + rng.normal(0, 0.003, len(seconds))
        waveforms.append(tone.astype(np.float32))
    return Labelled(extract([FRONT_END], waveforms), targets.astype(float))


TRAIN, DEV = tones(0), tones(1, 12)


def run(family, config=None, dev=DEV, **context):
    return list(family.fit(config or configure(family), TRAIN, dev, replace(CONTEXT, **context)))


def weights(model):
    return np.concatenate([a.ravel() for name, a in model.state().arrays.items() if name.startswith("network.")])


@both_families
@pytest.mark.parametrize(("task", "metric"), [(REGRESSION, "spearman"), (CLASSES, "uar")])
def test_it_learns_and_a_restored_model_earns_the_reported_score(family, task, metric):
    config, score = configure(family, features={"level": "corpus"}, model={"pooling": "mean"}), scorer(metric, task)
    steps = run(family, config, task=task, score=score)
    state = steps[-1].snapshot().state()
    model = family.restore(config, task, ModelState(json.loads(json.dumps(state.facts)), state.arrays))
    assert steps[-1].curves["train_loss"] < steps[0].curves["train_loss"]
    assert score(DEV.targets, model.predict(DEV.features)) == steps[-1].score > 0.85


def test_one_run_scores_every_checkpoint_and_representation_and_keeps_the_best():
    steps = run(ATTENTION, preview=DEV.features)
    variants = [variant for step in steps for variant in step.variants]
    tried = [(variant.columns["epoch"], variant.columns["representation"]) for variant in variants]
    assert tried == [(epoch, name) for epoch in (2, 4, 5) for name in ("fc_enc", "state_dec")]
    assert [(step.progress, step.score is None) for step in steps] == [(1, True), *((n, False) for n in range(2, 6))]
    assert all(CONTEXT.score(DEV.targets, variant.preview) == variant.score for variant in variants)
    best = max(variants, key=lambda variant: variant.score)
    assert list(steps[-1].chosen.values()) == [best.columns[name] for name in ("epoch", "representation", "C")]
    np.testing.assert_array_equal(steps[-1].snapshot().predict(DEV.features), best.preview)
    assert steps[0].snapshot().predict(DEV.features).shape == (12, 1)


@both_families
def test_a_fit_without_dev_repeats_what_the_search_chose(family):
    searched = run(family)[-1]
    refit = run(family, dev=None, chosen=searched.chosen)[-1]
    assert (refit.score, refit.chosen) == (None, searched.chosen)
    np.testing.assert_allclose(*(step.snapshot().predict(DEV.features) for step in (refit, searched)), atol=1e-4)


def test_finishing_keeps_the_network_and_refits_the_back_end():
    searched = run(ATTENTION)[-1].snapshot()
    shifted = Labelled(DEV.features, DEV.targets + 10)
    finished = ATTENTION.finish(configure(ATTENTION), searched.state(), shifted, CONTEXT)
    np.testing.assert_array_equal(finished.embed(DEV.features), searched.embed(DEV.features))
    assert finished.predict(DEV.features).mean() == pytest.approx(11, abs=0.2)


def test_the_papers_spaces_give_its_dimensions():
    def represent(family, name, **features):
        space = yaml.safe_load((Path(__file__).parents[2] / "search_spaces/paper" / f"{name}.yaml").read_text())
        row = space.get("try_first", [{}])[0]
        sections = {key: space[key] | row.get(key, {}) for key in ("features", "model")}
        config = family.settings.model_validate(sections | {"features": sections["features"] | features})
        clip = extract(family.front_ends(config), [np.zeros(220, np.float32)])
        return Extractor.untrained(config, None, 0, "cpu").represent(clip, config.model.representations)

    attention, fused = represent(ATTENTION, "attention_autoencoder"), represent(PLAIN, "autoencoder")["fc_enc"]
    assert attention["fc_enc"].shape == attention["state_dec"].shape == (1, 512)
    assert represent(PLAIN, "autoencoder", clip_below_db=-70)["fc_enc"].shape == (1, 1024)
    assert fused.shape == (1, 4096)
    assert np.hstack([represent(ATTENTION, "attention_for_fusion")["state_dec"], fused]).shape == (1, 4608)


def test_fused_thresholds_train_four_networks_each_on_its_own_input():
    def embed(threshold):
        config = configure(PLAIN, features={"clip_below_db": threshold})
        return run(PLAIN, config, dev=None)[-1].snapshot().embed(DEV.features)

    fused = embed("fused")
    assert fused.shape == (12, 40)
    np.testing.assert_allclose(fused[:, :10], embed(-40), atol=1e-6)


@pytest.mark.parametrize(
    ("threshold_db", "range_db", "expected"),
    [(-np.inf, None, [1, 0.5, 0, -1]), (-40, None, [1, 0, -1, -1]), (-40, (-100, 0), [0.5, -0.5, -1, -1])],
)
def test_spectra_are_clipped_below_the_peak_and_scaled_to_the_unit_range(threshold_db, range_db, expected):
    spectra = Frames.of([np.array([[-10, -30], [-50, -90]], np.float32)])
    windows = Windows(spectra, Framing(9, (threshold_db,), range_db), "cpu")
    np.testing.assert_allclose(windows.batch(threshold_db, torch.tensor([0]), 2)[0].flatten(), expected)
    assert spectra.values[0, 0] == -10


@both_families
def test_a_long_clip_is_the_mean_of_all_its_windows(family):
    config = configure(family, features={"level": "corpus"})
    model, window = run(family, config)[-1].snapshot(), config.features.window_frames
    long = TRAIN.features[FRONT_END].values[: 3 * window]
    whole, *parts = model.embed({FRONT_END: Frames.of([long, *np.split(long, 3)])})
    np.testing.assert_allclose(whole, np.mean(parts, axis=0), atol=1e-5)


@both_families
def test_tiny_silent_and_long_clips_are_predicted_the_same_alone_as_together(family):
    model, rng = run(family)[-1].snapshot(), np.random.default_rng(0)
    waveforms = [rng.normal(0, gain, size).astype(np.float32) for gain, size in [(0.1, 220), (0, 4000), (1, 40000)]]
    together = model.predict(extract([FRONT_END], waveforms))
    assert np.isfinite(together).all()
    alone = [model.predict(extract([FRONT_END], [waveform]))[0] for waveform in waveforms]
    np.testing.assert_allclose(alone, together, atol=1e-4)


def test_only_the_attention_model_shows_where_it_looks():
    shown = run(ATTENTION)[-1].snapshot().attention(DEV.features)
    assert shown.shape[0] == shown.shape[1] > 1
    np.testing.assert_allclose(shown.sum(axis=1), 1, atol=1e-5)
    assert run(PLAIN)[-1].snapshot().attention(DEV.features) is None


def test_a_trial_past_its_deadline_stops_within_the_epoch_and_still_gives_a_scored_model(monkeypatch):
    batches, forward = [], Windows.batch
    monkeypatch.setattr(Windows, "batch", lambda *args: batches.append(torch.is_grad_enabled()) or forward(*args))
    (step,) = run(PLAIN, deadline=time.time())
    assert sum(batches) == 1
    assert step.score == CONTEXT.score(DEV.targets, step.snapshot().predict(DEV.features))


def test_the_seed_and_unlabelled_audio_change_the_network_but_the_preview_does_not():
    def trained(**context):
        return weights(run(PLAIN, **context)[1].snapshot())

    usual = trained()
    np.testing.assert_array_equal(trained(preview=tones(2).features), usual)
    for changed in ({"seed": 1}, {"unlabelled": tones(2).features}, {"unlabelled": TRAIN.features}):
        assert not np.allclose(trained(**changed), usual)


def test_a_warm_start_begins_where_the_given_model_ended():
    cold = run(PLAIN, dev=None)
    warm = run(PLAIN, warm_start=cold[-1].snapshot().state())
    assert warm[0].curves["train_loss"] < cold[-2].curves["train_loss"]
    with pytest.raises(RaysearchError, match="No weight"):
        run(PLAIN, warm_start=ModelState({}, {}))


def test_a_resumed_run_ends_as_an_unbroken_one():
    class Memory:
        saved = None

        def due(self):
            return True

        def save(self, state):
            self.saved = ModelState(json.loads(json.dumps(state.facts)), state.arrays)

        def load(self):
            return self.saved

    context = {"checkpoint": Memory(), "preview": DEV.features}
    list(islice(ATTENTION.fit(configure(ATTENTION), TRAIN, DEV, replace(CONTEXT, **context)), 3))
    resumed, unbroken = run(ATTENTION, **context), run(ATTENTION)
    assert [step.curves for step in resumed] == [step.curves for step in unbroken[3:]]
    assert sum(variant.preview is not None for step in resumed for variant in step.variants) == 6
    np.testing.assert_array_equal(weights(resumed[-1].snapshot()), weights(unbroken[-1].snapshot()))


def test_a_loss_that_is_not_finite_is_reported_as_divergence():
    extractor = Extractor.untrained(configure(PLAIN), None, 0, "cpu")
    extractor.weights()["network.0.projection.bias"].fill_(np.nan)
    options = {"batch_size": 8, "learning_rate": 0.01, "bf16": False, "device": "cpu"}
    training = Reconstruction(extractor.networks, TRAIN.features[FRONT_END], extractor.framing, **options)
    with pytest.raises(FloatingPointError):
        training.run_epoch(np.random.default_rng(0))


def variants_of(family):
    """As for a metric that is an error: `dev` is the lower the better."""
    return [
        variant.columns | {"trial": trial, "dev": -variant.score, "test": None}
        for trial in range(3)
        for step in run(family, seed=trial, score=scorer("mae", REGRESSION))
        for variant in step.variants
    ]


def test_table_1_has_a_row_for_each_checkpoint_with_both_representations():
    variants = variants_of(ATTENTION)
    rows = ATTENTION.tabulate(variants)
    assert [(row["trial"], row["epoch"]) for row in rows] == [(trial, e) for trial in range(3) for e in (2, 4, 5)]
    assert [row[f"{name}_dev"] for row in rows for name in ("fc_enc", "state_dec")] == [v["dev"] for v in variants]


def test_table_2_has_each_trials_best_checkpoint_best_first():
    variants = variants_of(PLAIN)
    best = sorted((min(v["dev"] for v in variants if v["trial"] == trial), trial) for trial in range(3))
    rows = PLAIN.tabulate(variants)
    assert [(row["dev"], row["trial"]) for row in rows] == best
    assert rows[0]["directions"] == "bi-uni"
