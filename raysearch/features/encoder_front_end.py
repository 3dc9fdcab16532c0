"""What the front ends of a pretrained encoder share: they bring its weights into a bundle."""

import filecmp
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Self

from raysearch.features import weights
from raysearch.features.front_end import FrontEnd


@dataclass(frozen=True)
class EncoderFrontEnd(FrontEnd):
    encoder: str
    """A hub name or a folder. Once pinned, as `weights.pin` spells it, `key` needs neither to be at hand."""
    packed: Path | None = field(default=None, compare=False, kw_only=True)

    @property
    def version(self) -> str:
        """It follows the weights, wherever they lie."""
        return weights.split_version(self.encoder)[1] or weights.split_version(weights.pin(self.encoder))[1] or ""

    @property
    def weights_key(self) -> str:
        """As stored bundles name the folder."""
        return f"embeddings-1-{self.version}"

    @property
    def packed_bytes(self) -> dict[str, int]:
        return {self.weights_key: sum(file.stat().st_size for file in (self.packed or self._exported()).iterdir())}

    def pack(self, folder: Path) -> None:
        """Hard-links the encoder where it can, since a sweep's bundles would each hold hundreds of megabytes."""
        target = folder / self.weights_key
        if target.is_dir():
            return
        exported = self.packed or self._exported()
        target.mkdir(parents=True)
        for file in exported.iterdir():
            # The cache may be on another file system than the bundles, which can still share one copy.
            beside = (bundle / self.weights_key / file.name for bundle in folder.parent.iterdir())
            for source in chain([file], beside):
                with suppress(OSError):
                    if filecmp.cmp(source, file):
                        os.link(source, target / file.name)
                        break
            else:
                shutil.copy2(file, target / file.name)

    def unpacked(self, folder: Path) -> Self:
        packed = folder.resolve() / self.weights_key
        return replace(self, packed=packed) if packed.is_dir() else self

    def folder(self) -> Path:
        # A running sweep deletes its leader's bundle when it has a better one.
        return self.packed if self.packed and self.packed.is_dir() else weights.locate(self.encoder)

    def _exported(self) -> Path:
        """The encoder alone, written once beside the hub's cache."""
        weights.require_extra()
        from huggingface_hub import cached_assets_path

        from raysearch.features.encoders import export

        store = cached_assets_path("raysearch") / self.weights_key
        if not store.is_dir():
            with tempfile.TemporaryDirectory(dir=store.parent) as scratch:
                draft = Path(scratch) / self.weights_key
                draft.mkdir()
                export(self.folder(), draft)
                with suppress(OSError):  # Another process was first.
                    draft.rename(store)
        return store
