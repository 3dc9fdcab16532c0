"""Trained autoencoders with a back end on one of their representations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from raysearch.back_ends.back_end import BackEnd, Vectors
from raysearch.families.autoencoder_settings import AutoencoderSettings
from raysearch.families.base import Model, ModelState
from raysearch.features.front_end import Features, FrontEnd
from raysearch.networks.autoencoders import AttentionAutoencoder, SequenceAutoencoder
from raysearch.tasks import Outputs
from raysearch.training.reconstruction import Framing, Windows, represent
from raysearch.training.tensors import fill, to_arrays


@dataclass(frozen=True)
class Extractor:
    """From spectra to vectors, through a network for each threshold. No label has shaped it."""

    front_end: FrontEnd
    framing: Framing
    networks: Sequence[SequenceAutoencoder]
    device: str

    @classmethod
    def untrained(cls, config: AutoencoderSettings, range_db: Sequence[float] | None, seed: int, device: str) -> Self:
        features = config.features
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            networks = [config.model.build(features.bands).to(device) for _ in features.thresholds_db]
        shared_range = (range_db[0], range_db[1]) if range_db else None
        framing = Framing(features.window_frames, features.thresholds_db, shared_range)
        return cls(features.front_end, framing, networks, device)

    def represent(self, features: Features, names: tuple[str, ...]) -> dict[str, Vectors]:
        return represent(self.networks, features[self.front_end], self.framing, names, self.device)

    def weights(self) -> dict[str, torch.Tensor]:
        """The live tensors, by the names that a `ModelState` gives them."""
        return {
            f"network.{index}.{name}": tensor
            for index, network in enumerate(self.networks)
            for name, tensor in network.state_dict().items()
        }


@dataclass(frozen=True)
class AutoencoderModel(Model):
    extractor: Extractor
    representation: str
    back_end: BackEnd

    @classmethod
    def restore(cls, config: AutoencoderSettings, state: ModelState, device: str) -> Self:
        extractor = Extractor.untrained(config, state.facts["range_db"], 0, device)
        fill(extractor.weights(), state.arrays)
        return cls(extractor, state.facts["representation"], BackEnd.from_arrays(state.arrays))

    def predict(self, features: Features) -> Outputs:
        return self.back_end.predict(self.embed(features))

    def embed(self, features: Features) -> Vectors:
        return self.extractor.represent(features, (self.representation,))[self.representation]

    def state(self) -> ModelState:
        range_db = self.extractor.framing.range_db
        facts = {"representation": self.representation, "range_db": list(range_db) if range_db else None}
        return ModelState(facts, to_arrays(self.extractor.weights()) | self.back_end.arrays())

    @torch.no_grad()
    def attention(self, features: Features) -> NDArray[np.float32] | None:
        """Over the first window. The decoder rebuilds it backwards, so the weights tend to the antidiagonal."""
        extractor = self.extractor
        network = extractor.networks[0]
        if not isinstance(network, AttentionAutoencoder):
            return None
        first = np.zeros(1, np.int64)
        windows = Windows(features[extractor.front_end].take(first), extractor.framing, extractor.device)
        rows = torch.tensor(first, device=extractor.device)
        batch = windows.batch(extractor.framing.thresholds_db[0], rows, int(windows.lengths[0]))
        return network.alignment(*batch)[0].cpu().numpy()
