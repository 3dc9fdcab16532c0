"""A recurrent sequence-to-sequence autoencoder, and a back end on its context vector."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from raysearch.families.autoencoder_fit import AutoencoderFamily, by_score
from raysearch.families.autoencoder_settings import AutoencoderSettings, Direction, ShapeSettings
from raysearch.networks.autoencoders import RecurrentAutoencoder

_COLUMNS = ("trial", "window_ms", "bands", "clip_below_db", "cell", "dimensions", "directions", "epoch", "C", "dev")


class RecurrentSettings(ShapeSettings):
    dimensions: int = Field(default=1024, ge=1, le=16_384)
    decoder: Direction = "unidirectional"

    def build(self, bands: int) -> RecurrentAutoencoder:
        return RecurrentAutoencoder(self.shape(bands), bidirectional_decoder=self.decoder == "bidirectional")

    @property
    def directions(self) -> str:
        return "-".join(side.removesuffix("directional") for side in (self.encoder, self.decoder))


class Settings(AutoencoderSettings):
    model: RecurrentSettings = RecurrentSettings()


class Autoencoder(AutoencoderFamily[Settings]):
    settings = Settings
    relative_cost = 15.0

    def tabulate(self, variants: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """The paper's Table 2: each trial at its best checkpoint, best first."""
        best: dict[Any, Mapping[str, Any]] = {}
        for variant in sorted(variants, key=by_score):
            best.setdefault(variant["trial"], variant)
        return [
            {"id": rank, **{column: variant[column] for column in _COLUMNS}, "test": variant.get("test")}
            for rank, variant in enumerate(best.values(), start=1)
        ]


FAMILY = Autoencoder()
