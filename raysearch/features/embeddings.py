"""The front end of a frozen pretrained encoder: the mean and deviation over time of each of its layers."""

import filecmp
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from raysearch.features import weights
from raysearch.features.front_end import FrontEnd, Signals


@dataclass(frozen=True)
class Embeddings(FrontEnd):
    """[layers + 1, 2 * width]: a row for the encoder's input and one for each layer."""

    wants_gpu: ClassVar[bool] = True

    encoder: str
    """A hub name or a folder. Once pinned, as `weights.pin` spells it, `key` needs neither to be at hand."""
    packed: Path | None = field(default=None, compare=False)

    @property
    def key(self) -> str:
        """It follows the weights, wherever they lie."""
        version = weights.split_version(self.encoder)[1] or weights.split_version(weights.pin(self.encoder))[1]
        return f"embeddings-{self.revision}-{version}"

    @property
    def gflop_a_second(self) -> float:
        """Fifty frames, with two operations for each of a layer's 12 × width² weights; and the convolutions."""
        settings = weights.read_settings(self._folder())
        if settings["model_type"] == "whisper":
            return 1.2e-6 * (settings["encoder_layers"] + 0.3) * settings["d_model"] ** 2
        return 1.2e-6 * settings["num_hidden_layers"] * settings["hidden_size"] ** 2 + 5

    def extract(self, signals: Signals) -> list[NDArray[np.float32]]:
        from raysearch.features.encoders import cached_encoder

        encoder = cached_encoder(self._folder(), self.key, signals.device)
        return [encoder.pool(waveform) for waveform in signals.waveforms]

    def pack(self, folder: Path) -> None:
        """Hard-links the encoder where it can, since a sweep's bundles would each hold hundreds of megabytes."""
        target = folder / self.key
        if target.is_dir():
            return
        exported = self.packed or self._exported()
        target.mkdir(parents=True)
        for file in exported.iterdir():
            # The cache may be on another file system than the bundles, which can still share one copy.
            beside = (bundle / self.key / file.name for bundle in folder.parent.iterdir())
            for source in chain([file], beside):
                with suppress(OSError):
                    if filecmp.cmp(source, file):
                        os.link(source, target / file.name)
                        break
            else:
                shutil.copy2(file, target / file.name)

    def unpacked(self, folder: Path) -> Self:
        packed = folder.resolve() / self.key
        return replace(self, packed=packed) if packed.is_dir() else self

    def _folder(self) -> Path:
        # A running sweep deletes its leader's bundle when it has a better one.
        return self.packed if self.packed and self.packed.is_dir() else weights.locate(self.encoder)

    def _exported(self) -> Path:
        """The encoder alone, written once beside the hub's cache."""
        weights.require_extra()
        from huggingface_hub import cached_assets_path

        from raysearch.features.encoders import export

        store = cached_assets_path("raysearch") / self.key
        if not store.is_dir():
            with tempfile.TemporaryDirectory(dir=store.parent) as scratch:
                draft = Path(scratch) / self.key
                draft.mkdir()
                export(self._folder(), draft)
                with suppress(OSError):  # Another process was first.
                    draft.rename(store)
        return store
