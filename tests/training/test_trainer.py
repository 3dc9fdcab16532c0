import numpy as np

from raysearch.features.frames import Frames
from raysearch.networks.encoder import SupervisedNetwork
from raysearch.networks.transformer import Transformer
from raysearch.tasks import Classes
from raysearch.training.trainer import Regimen, Trainer


def test_a_large_corpus_is_sampled_in_the_first_epochs_alone(monkeypatch):
    monkeypatch.setattr("raysearch.training.trainer.SAMPLE_CLIPS", 20)
    frames, targets = Frames.of(list(np.ones((50, 4, 2), np.float32))), np.arange(50.0) % 2
    network = SupervisedNetwork(Transformer(2, 4, layers=1, heads=1, width=4, ffn_width=4), 2, 2, 4, "none")
    trainer = Trainer(network, frames, targets, Classes(("a", "b")), Regimen(sampled_epochs=2))
    epochs = []
    trainer.stepper.step = lambda clips, width: epochs[-1].update(clips.tolist())
    for _ in range(3):
        epochs.append(set())
        trainer.train_epoch()
    assert list(map(len, epochs)) == [20, 20, 50]
    assert epochs[0] != epochs[1]
