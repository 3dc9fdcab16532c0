"""An autoencoder with additive attention, and a back end on its encoder's or its decoder's vector."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

from raysearch.families.autoencoder_fit import AutoencoderFamily
from raysearch.families.autoencoder_settings import AutoencoderSettings, ShapeSettings
from raysearch.networks.autoencoders import AttentionAutoencoder


class AttentionSettings(ShapeSettings):
    alignment_units: int = Field(default=128, ge=1, le=4096)
    representation: Literal["both", "fc_enc", "state_dec"] = "both"
    """With `both`, dev decides."""

    def build(self, bands: int) -> AttentionAutoencoder:
        return AttentionAutoencoder(self.shape(bands), self.alignment_units)

    @property
    def representations(self) -> tuple[str, ...]:
        return AttentionAutoencoder.representations if self.representation == "both" else (self.representation,)


class Settings(AutoencoderSettings):
    model: AttentionSettings = AttentionSettings()


class AttentionAutoencoderFamily(AutoencoderFamily[Settings]):
    settings = Settings
    relative_cost = 15.0

    def tabulate(self, variants: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """The paper's Table 1: a row for each trial and checkpoint, with the two representations side by side."""
        checkpoints: dict[tuple[Any, int], dict[str, Mapping[str, Any]]] = {}
        for variant in variants:
            checkpoints.setdefault((variant["trial"], variant["epoch"]), {})[variant["representation"]] = variant
        rows = []
        for number, ((trial, epoch), tried) in enumerate(sorted(checkpoints.items()), start=1):
            row = {"id": number, "trial": trial, "epoch": epoch, "cell": next(iter(tried.values()))["cell"]}
            for name in AttentionAutoencoder.representations:
                row |= {f"{name}_{column}": tried.get(name, {}).get(column) for column in ("dimensions", "dev", "test")}
            rows.append(row)
        return rows


FAMILY = AttentionAutoencoderFamily()
