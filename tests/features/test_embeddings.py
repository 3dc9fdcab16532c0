import json
import os
import shutil
import socket
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch

from raysearch.errors import RaysearchError
from raysearch.families import pretrained
from raysearch.families.base import Context, Hardware, Labelled, Situation
from raysearch.features import encoders, weights
from raysearch.features.embeddings import Embeddings
from raysearch.features.front_end import extract
from raysearch.spaces.space_files import read_space
from raysearch.tasks import Classes

transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub")

COMMIT = "c0ffee" + "0" * 34
TWO_CORES = Situation(Hardware(2), clips=450, audio_seconds=1_100, budget_s=900)


def whisper(seed=0):
    torch.manual_seed(seed)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig(d_model=16, max_source_positions=50, init_std=0.2, **sizes)
    return transformers.WhisperForConditionalGeneration(config).eval()


def wav2vec2(kind="Wav2Vec2"):
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32, conv_dim=[8] * 7
    )
    return getattr(transformers, f"{kind}ForCTC")(config).eval()


def spectrogram_transformer():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    return transformers.ASTForAudioClassification(transformers.ASTConfig(max_length=100, **sizes)).eval()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("encoders")
    whisper().save_pretrained(root / "whisper")
    for kind in ("Wav2Vec2", "Hubert", "WavLM", "Data2VecAudio"):
        wav2vec2(kind).save_pretrained(root / kind)
    spectrogram_transformer().save_pretrained(root / "ast")
    return root


@pytest.fixture(autouse=True)
def empty_offline_hub(tmp_path, monkeypatch):
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub, "cached_assets_path", lambda name: tmp_path)


def put_in_hub_cache(tmp_path, name, folder):
    repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
    shutil.copytree(folder, repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)


def noise(samples, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, samples).astype(np.float32)


def embed(front_end, *clips):
    return extract([front_end], clips)[front_end]


def exactly_pooled(folder, clip, neurons=0.0):
    return encoders.frozen_encoder(folder, "cpu", in_bfloat16=False).pool(torch.from_numpy(clip), neurons)


def pooled(states):
    return np.stack([torch.cat([state[0].mean(0), state[0].std(0, correction=0)]) for state in states])


@torch.no_grad()
def test_embeddings_are_those_of_the_librarys_own_forward_pass(saved):
    clip, options = noise(16_000), {"sampling_rate": 16_000, "return_tensors": "pt"}

    log_mel = transformers.WhisperFeatureExtractor(chunk_length=1)(clip, **options).input_features
    states = whisper().model.encoder(log_mel, output_hidden_states=True).hidden_states
    np.testing.assert_allclose(exactly_pooled(saved / "whisper", clip), pooled(states), atol=1e-3)

    samples = transformers.Wav2Vec2FeatureExtractor()(clip, **options).input_values
    states = wav2vec2()(samples, output_hidden_states=True).hidden_states
    np.testing.assert_allclose(exactly_pooled(saved / "Wav2Vec2", clip), pooled(states), atol=1e-3)

    bank = transformers.ASTFeatureExtractor(max_length=100)(clip, **options).input_values
    states = spectrogram_transformer()(bank, output_hidden_states=True).hidden_states
    patches = [state[:, 2:] for state in states]
    np.testing.assert_allclose(exactly_pooled(saved / "ast", clip), pooled(patches), atol=1e-3)


@pytest.mark.parametrize("kind", ["whisper", "Wav2Vec2", "Hubert", "WavLM", "Data2VecAudio", "ast"])
def test_a_clip_of_any_length_is_embedded_as_if_alone(saved, kind):
    front_end = Embeddings(str(saved / kind))
    clips = [noise(220), np.zeros(8_000, np.float32), noise(40_000)]
    together = embed(front_end, *clips)
    assert together.values.shape == (9, 32)
    assert np.isfinite(together.values).all()
    np.testing.assert_array_equal(embed(front_end, clips[2])[0], together[2])


def test_a_long_clip_is_pooled_over_all_its_windows(saved):
    halves = [noise(16_000), 0.01 * noise(16_000, 1)]
    bands = transformers.WhisperFeatureExtractor(chunk_length=1)(halves, sampling_rate=16_000, return_tensors="pt")
    states = whisper().model.encoder(bands.input_features, output_hidden_states=True).hidden_states
    expected = pooled([state.detach().flatten(0, 1)[None] for state in states])
    np.testing.assert_allclose(exactly_pooled(saved / "whisper", np.concatenate(halves)), expected, atol=1e-3)


def test_a_folders_key_follows_its_content_and_not_its_place(saved, tmp_path):
    folder = shutil.copytree(saved / "whisper", tmp_path / "copy")
    pinned = Embeddings(weights.pin(str(folder)))
    assert pinned.key == Embeddings(str(saved / "whisper")).key
    whisper(seed=1).save_pretrained(folder)
    assert Embeddings(str(folder)).key != pinned.key
    with pytest.raises(RaysearchError, match="has changed"):
        embed(pinned, noise(2_000))


@pytest.mark.parametrize("kind", ["whisper", "Wav2Vec2", "ast"])
def test_bundles_share_one_copy_of_the_encoder_and_need_no_source(saved, tmp_path, kind):
    source = shutil.copytree(saved / kind, tmp_path / "source")
    front_end = Embeddings(weights.pin(str(source)))
    expected = embed(front_end, noise(5_000))[0]
    for bundle in ("first", "second"):
        front_end.pack(tmp_path / "bundles" / bundle)
    first, second = sorted(tmp_path.glob("bundles/*/*/model.safetensors"))
    assert first.samefile(second)
    assert first.stat().st_size < (source / "model.safetensors").stat().st_size

    shutil.rmtree(source)
    shutil.rmtree(tmp_path / front_end.key)
    unpacked = front_end.unpacked(shutil.copytree(tmp_path / "bundles/first", tmp_path / "elsewhere"))
    assert unpacked == front_end
    np.testing.assert_array_equal(embed(unpacked, noise(5_000))[0], expected)


def test_bundles_share_a_copy_when_the_cache_is_on_another_file_system(saved, tmp_path, monkeypatch):
    def link_within_bundles(source, target, link=os.link):
        if "bundles" not in source.parts:
            raise OSError("Invalid cross-device link")
        link(source, target)

    monkeypatch.setattr(os, "link", link_within_bundles)
    for bundle in ("first", "second"):
        Embeddings(str(saved / "whisper")).pack(tmp_path / "bundles" / bundle)
    assert [path.stat().st_nlink for path in tmp_path.glob("bundles/*/*/model.safetensors")] == [2, 2]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "Pickled"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "cannot be loaded"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "bert"}'), "type 'bert'"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot be read"),
        (lambda folder: deepen(folder / "config.json"), "lacks"),
        (shutil.rmtree, "needs config.json"),
    ],
)
def test_a_bad_folder_is_refused_with_the_cause(saved, tmp_path, damage, message):
    folder = shutil.copytree(saved / "whisper", tmp_path / "bad")
    damage(folder)
    with pytest.raises(RaysearchError, match=message):
        embed(Embeddings(str(folder)), noise(2_000))


def deepen(config):
    config.write_text(json.dumps(json.loads(config.read_text()) | {"encoder_layers": 3}))


def test_auto_falls_to_a_smaller_cached_encoder_when_offline(saved, tmp_path):
    with pytest.raises(RaysearchError, match=r"whisper-small.*cannot be downloaded"):
        read_space("pretrained").suited(TWO_CORES)
    put_in_hub_cache(tmp_path, "openai/whisper-tiny", saved / "whisper")
    (front_end,) = read_space("pretrained").suited(TWO_CORES).front_ends()
    assert front_end.inner.encoder == f"openai/whisper-tiny@{COMMIT}"
    assert embed(front_end, noise(2_000))[0].shape == (3, 2 * (16 + 32 // 4))


def test_a_hub_that_cannot_be_reached_is_reported(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        environment = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{not_listening.getsockname()[1]}"}
        code = "from raysearch.features.weights import pin; pin('openai/whisper-tiny')"
        result = subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=60
        )
    assert "RaysearchError: The encoder 'openai/whisper-tiny' is not a folder and cannot be" in result.stderr


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(RaysearchError, match=r"\[pretrained\]"):
        read_space("pretrained").suited(TWO_CORES)


def test_auto_takes_the_best_encoder_that_the_budget_allows(monkeypatch):
    monkeypatch.setattr("raysearch.devices.has_fast_bf16", lambda device: False)
    monkeypatch.setattr("raysearch.devices._core_gflops", lambda: 120)

    def best(budget_s, gpus=0):
        return pretrained.affordable(Situation(Hardware(2, gpus), 7_000, 19_000, budget_s))[0].split("whisper-")[1]

    assert [best(seconds) for seconds in (300, 1_000, 1e6, None)] == ["tiny", "base", "small", "base"]
    assert best(1_000, gpus=1) == "large-v3-turbo"
    assert best(3) == "tiny"


def test_a_slow_encoder_has_smaller_ones_below_it_down_to_a_quick_one(monkeypatch):
    monkeypatch.setattr("raysearch.devices._core_gflops", lambda: 200)
    monkeypatch.setattr(weights, "pin", lambda name: name)

    def encoders_of(audio_s, budget_s):
        rungs = read_space("pretrained").suited(Situation(Hardware(2), 7_000, audio_s, budget_s)).rungs
        named = [(rung.front_ends()[0].inner, rung.copies) for rung in rungs]
        return [(each.encoder.rpartition("-")[2] + " thrice" * bool(each.speed_change), n) for each, n in named]

    assert encoders_of(19_000, 3600) == [("tiny", 0), ("base", 0), ("small", 0), ("small", 1)]
    assert encoders_of(19_000, 900) == [("tiny", 0), ("base", 0), ("base", 1)]
    assert encoders_of(1_000, 150) == [("base", 0), ("small", 0), ("small", 1)]
    assert encoders_of(1_000, 600) == [("small", 0), ("small", 1)]
    assert encoders_of(1_000, 1800) == [("small", 0), ("small thrice", 0), ("small thrice", 1)]


def test_a_larger_budget_is_offered_the_next_encoder_unless_one_was_named():
    situation, suited = (
        Situation(Hardware(2), 7_000, 19_000),
        {"features": {"encoder": f"openai/whisper-tiny@{'0' * 40}"}},
    )
    assert pretrained.FAMILY.upgrade({}, suited, situation).what == "Whisper-base"
    assert pretrained.FAMILY.upgrade(suited, suited, situation) is None
    largest = {"encoder": "openai/whisper-small"}
    assert "three speeds" in pretrained.FAMILY.upgrade({}, {"features": largest}, situation).what
    assert pretrained.FAMILY.upgrade({}, {"features": largest | {"speed_change": 0.1}}, situation) is None


def test_the_family_searches_encoders_layers_and_pooling(saved):
    names = [str(saved / "whisper"), str(saved / "Wav2Vec2")]
    space = {"features": {"encoder": names}, "try_first": [{"features": {"encoder": names[1]}}, {}]}
    suited = pretrained.FAMILY.suit(space | {"ladder": space["try_first"][:1]}, TWO_CORES)
    assert suited["ladder"] == suited["try_first"][:1]
    assert suited["try_first"] == [{"features": {"encoder": suited["features"]["encoder"][1]}}, {}]
    assert pretrained.FAMILY.suit(suited, TWO_CORES) == suited

    config = pretrained.Settings(
        features={"encoder": suited["features"]["encoder"][0]}, model={"first": 0.5, "groups": 1, "pooling": "mean"}
    )
    targets = np.arange(12.0) % 2
    clips = [noise(3_000, seed) * 0.05**target for seed, target in enumerate(targets.tolist())]
    features = extract(pretrained.FAMILY.front_ends(config), clips)
    context = Context(Classes(("loud", "soft")), score=None)
    model = next(pretrained.FAMILY.fit(config, Labelled(features, targets), None, context)).snapshot()
    (frames,) = features.values()
    np.testing.assert_allclose(model.embed(features)[3], frames[3][1:, :16].mean(axis=0))
    assert list(model.predict(features).argmax(axis=1)) == list(targets)


@torch.no_grad()
def test_neurons_are_pooled_as_the_librarys_own_network_fires_them(saved):
    clip, network, fired = noise(16_000), whisper().model.encoder, [torch.zeros(1, 50, 32)]
    for layer in network.layers:
        layer.fc2.register_forward_pre_hook(lambda _, inputs: fired.append(inputs[0]))
    log_mel = transformers.WhisperFeatureExtractor(chunk_length=1)(clip, sampling_rate=16_000, return_tensors="pt")
    states = network(log_mel.input_features, output_hidden_states=True).hidden_states
    expected = pooled([torch.cat([state, activity[..., :8]], 2) for state, activity in zip(states, fired, strict=True)])
    np.testing.assert_allclose(exactly_pooled(saved / "whisper", clip, 0.25), expected, atol=1e-3)
    with pytest.raises(RaysearchError, match="Only a Whisper has"):
        pretrained.FAMILY.suit({"features": {"encoder": str(saved / "Hubert"), "neurons": 0.5}}, TWO_CORES)


def test_a_clip_heard_at_three_speeds_gets_the_mean_of_three_vectors_under_a_key_of_its_own(saved):
    def tone(hertz, samples):
        return np.sin(2 * np.pi * hertz * np.arange(samples) / 16_000, dtype=np.float32) * np.hanning(samples).astype(
            "f"
        )

    name = str(saved / "whisper")
    plain, varied = Embeddings(name), Embeddings(name, speed_change=0.25)
    each = embed(plain, tone(750, 12_802), tone(1000, 9_600), tone(1250, 7_682))
    found = embed(varied, tone(1000, 9_600))[0]
    assert np.abs(found - np.mean(list(each), axis=0)).mean() < 0.2 * np.abs(found - each[1]).mean()
    assert len({plain.key, varied.key, Embeddings(name, neurons=0.25).key}) == 3
    assert varied.gflop_a_second > 3 * plain.gflop_a_second


@pytest.mark.parametrize(("kind", "neurons"), [("whisper", 0.25), ("Wav2Vec2", 0.0)])
def test_an_encoder_knows_the_size_of_its_shards_before_it_is_loaded(saved, kind, neurons):
    front_end = Embeddings(str(saved / kind), neurons)
    assert front_end.values_a_clip == embed(front_end, noise(8_000)).values.size


@pytest.mark.parametrize(("status", "asked"), [(429, 3), (404, 1)])
def test_a_busy_hub_is_asked_again(monkeypatch, status, asked):
    refusal = OSError("refused")
    refusal.response = mock.Mock(status_code=status)
    monkeypatch.setattr(weights, "_HUB_PAUSES_S", (0, 0))
    monkeypatch.setattr(hub, "get_hf_file_metadata", asking := mock.Mock(side_effect=refusal))
    with pytest.raises(RaysearchError, match="refused"):
        weights.check_hub("some/encoder")
    assert asking.call_count == asked
