"""Needs a CUDA GPU, torch, timm and NumPy, and nothing else."""

import copy

import numpy as np
import pytest
import torch

from raysearch.devices import free_gpu_memory, gpu_problem
from raysearch.features.frames import Frames
from raysearch.networks.autoencoders import AttentionAutoencoder, RecurrentAutoencoder, Shape
from raysearch.networks.crnn import Crnn
from raysearch.networks.encoder import SupervisedNetwork
from raysearch.networks.residual import resnest
from raysearch.networks.transformer import Transformer
from raysearch.networks.tuned_encoder import TunedEncoder
from raysearch.networks.whisper import Whisper, WhisperShape
from raysearch.tasks import Classes
from raysearch.training import batches
from raysearch.training.augment import Augmentation
from raysearch.training.batches import GPU_BUCKETS
from raysearch.training.optimiser import adamw
from raysearch.training.reconstruction import Framing, Reconstruction
from raysearch.training.scoring import Scorer
from raysearch.training.stepper import Stepper
from raysearch.training.trainer import Regimen, Trainer

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("error:CUDA graph capture failed"),
]

CRNN = {"convolutions": 2, "channels": 8, "kernel": 3, "halvings": 1, "layers": 1, "units": 8, "dropout": 0}
ENCODERS = {
    "transformer": lambda: Transformer(12, 40, layers=2, heads=12, width=36, ffn_width=66, dropout=0),
    "crnn": lambda: Crnn(12, cell="lstm", pooling="attention", **CRNN),
    "resnest": lambda: resnest(14, 8, 2, 1),
    "finetune": lambda: tuned(lora_rank=0),
    "finetune by LoRA": lambda: tuned(lora_rank=2),
}
TARGETS = np.arange(70, dtype=np.float64) % 2


def tuned(lora_rank):
    encoder = TunedEncoder(Whisper(WhisperShape(12, 16, 2, 2, 32, 20)), 2, 1, lora_rank, "attentive_statistics")
    encoder.precision.fill_(1)
    return encoder


@pytest.fixture
def frames():
    rng = np.random.default_rng(0)
    return Frames.of([rng.normal(target, 1, (rng.integers(5, 60), 12)).astype(np.float32) for target in TARGETS])


@pytest.fixture(params=ENCODERS)
def network(request):
    torch.manual_seed(0)
    return SupervisedNetwork(ENCODERS[request.param](), 12, 2, 40, "corpus")


def trained(network, frames, epochs, **options):
    regimen = Regimen(pretrained_rate=2e-3, batch_size=16, schedule="cosine", max_epochs=epochs, **options)
    trainer, losses = Trainer(copy.deepcopy(network), frames, TARGETS, Classes(("a", "b")), regimen, "cuda"), []
    for _ in range(epochs):
        trainer.train_epoch()
        losses.append(trainer.stepper.mean_loss())
    return trainer, losses


def test_captured_steps_compute_what_eager_ones_do(network, frames):
    captured, losses = trained(network, frames, 4, allow_bf16=False)
    _, eager_losses = trained(network, frames, 4, allow_bf16=False, capture=False)
    assert 1 <= len(captured.stepper.graphed.graphs) <= 2 * GPU_BUCKETS
    assert losses == pytest.approx(eager_losses, rel=0.02)


def test_a_card_that_works_is_proved():
    assert gpu_problem() is None


def test_clips_that_would_crowd_the_card_stream_to_the_same_result(network, frames, monkeypatch):
    _, resident_losses = trained(network, frames, 3, allow_bf16=False)
    monkeypatch.setattr(batches, "RESIDENT_SHARE", 0)
    trainer, losses = trained(network, frames, 3, allow_bf16=False)
    assert not batches.DeviceClips(frames, "cuda").values.is_cuda
    assert losses == pytest.approx(resident_losses, rel=0.02)
    on_cpu = Scorer(copy.deepcopy(trainer.result).cpu(), frames)()
    np.testing.assert_allclose(Scorer(trainer.result, frames, capture=True)(), on_cpu, atol=0.02)


def test_trial_after_trial_holds_no_more_of_the_card(network, frames):
    held = []
    for _ in range(4):
        trained(network, frames, 3)
        free_gpu_memory()
        held.append(torch.cuda.memory_reserved())
    assert held[-1] <= held[0]


def test_captured_scoring_follows_the_weights_and_matches_the_cpu(network, frames):
    trainer, _ = trained(network, frames, 1)
    scorer = Scorer(trainer.result, frames, capture=True)
    for _ in range(3):
        trainer.train_epoch()
        np.testing.assert_allclose(scorer(), Scorer(copy.deepcopy(trainer.result).cpu(), frames)(), atol=0.02)


def test_augmented_training_in_bfloat16_learns(network, frames):
    trainer, _ = trained(network, frames, 20, learning_rate=3e-3, augmentation=Augmentation(0.2, 0.1, 0.1, 0.1))
    assert (Scorer(trainer.result, frames)().argmax(1) == TARGETS).mean() > 0.8


def test_an_epoch_never_waits_for_the_gpu(network, frames):
    trainer, _ = trained(network, frames, 6)
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.train_epoch()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.stepper.mean_loss() > 0


@pytest.mark.parametrize("cell", ["gru", "lstm", "peephole_lstm"])
@pytest.mark.parametrize("attends", [False, True])
def test_a_captured_autoencoder_learns_what_it_does_on_the_cpu(frames, cell, attends):
    torch.manual_seed(0)
    shape = Shape(12, cell, layers=2, units=8, dimensions=8, bidirectional_encoder=True)
    network = AttentionAutoencoder(shape, 8) if attends else RecurrentAutoencoder(shape, bidirectional_decoder=True)
    losses = {}
    for device in ("cpu", "cuda"):
        options = {"batch_size": 16, "learning_rate": 1e-2, "bf16": False, "device": device}
        training = Reconstruction([copy.deepcopy(network).to(device)], frames, Framing(40, (-60,)), **options)
        losses[device] = [training.run_epoch(np.random.default_rng(epoch)) for epoch in range(4)]
    assert training.steppers[0].graphed.graphs
    assert losses["cuda"] == pytest.approx(losses["cpu"], rel=0.02)


def test_a_failed_capture_warns_and_training_goes_on_eagerly():
    weight = torch.ones(1, device="cuda", requires_grad=True)
    stepper = Stepper(lambda: weight.sum() * (1 + 0 * torch.rand(1, device="cuda").item()), adamw([weight], 0.1))
    stepper.step()
    with pytest.warns(UserWarning, match="going on eagerly"):
        stepper.step()
    stepper.step()
    assert weight.item() == pytest.approx(0.7, abs=1e-4)
