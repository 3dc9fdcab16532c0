"""Finds a pretrained encoder's files, in a folder or on the Hugging Face hub, and names their exact version.

An encoder is spelt `NAME` or, once pinned, `NAME@VERSION`: the hub's commit, or a digest of the folder.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from raysearch.errors import RaysearchError, first_line
from raysearch.files import file_digest

AST = "audio-spectrogram-transformer"
MODEL_TYPES = ("whisper", "wav2vec2", "hubert", "wavlm", "data2vec-audio", AST)
SETTINGS_FILES = ("config.json", "preprocessor_config.json")
_SHARD_INDEX = "model.safetensors.index.json"
_FILES = (*SETTINGS_FILES, "model.safetensors", _SHARD_INDEX, "model-*-of-*.safetensors")
_HUB_TIMEOUT_S, _LONGEST_TIMEOUT_S = 5, 86_400
_HUB_PAUSES_S = (2, 10, 30, 60)


def require_extra() -> None:
    if find_spec("transformers") is None:
        raise RaysearchError("Pretrained encoders need an extra: in raysearch's checkout, pip install '.[pretrained]'.")
    # The hub's client reads it on import.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def split_version(encoder: str) -> tuple[str, str | None]:
    pinned = re.fullmatch(r"(.+)@([0-9a-f]{40})", encoder)
    return (pinned[1], pinned[2]) if pinned else (encoder, None)


def pin(encoder: str, download: bool = True) -> str:
    """`NAME@VERSION`, with a folder's name made absolute. The weights are on this machine afterwards."""
    name, _ = split_version(encoder)
    folder = locate(encoder, download)
    return f"{folder}@{_digest(folder)}" if _is_folder(name) else f"{name}@{folder.name}"


def locate(encoder: str, download: bool = True) -> Path:
    """The folder that holds the encoder. The network is used only if the hub's local cache lacks it."""
    require_extra()
    name, version = split_version(encoder)
    folder = Path(name).expanduser().resolve() if _is_folder(name) else _from_hub(name, version, download)
    if not _is_complete(folder):
        raise RaysearchError(
            f"The encoder '{name}' needs config.json and model.safetensors in {folder}. Pickled weights are not read."
        )
    model_type = read_settings(folder).get("model_type")
    if model_type not in MODEL_TYPES:
        raise RaysearchError(f"The encoder '{name}' is of type '{model_type}', not one of {', '.join(MODEL_TYPES)}.")
    if version and _is_folder(name) and _digest(folder) != version:
        raise RaysearchError(
            f"The encoder in {folder} has changed since the sweep began. Start a sweep with a new name."
        )
    return folder


def read_settings(folder: Path, name: str = "config.json") -> dict[str, Any]:
    try:
        return dict(json.loads((folder / name).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise RaysearchError(f"{folder / name} cannot be read: {error}") from error


def weight_files(folder: Path) -> list[Path]:
    index = read_settings(folder, _SHARD_INDEX) if (folder / _SHARD_INDEX).is_file() else {}
    return [folder / name for name in sorted(set(index.get("weight_map", {}).values())) or ["model.safetensors"]]


def check_whole(folder: Path, missing: Collection[str]) -> None:
    if missing:
        raise RaysearchError(f"The encoder in {folder} lacks {len(missing)} weights, such as {min(missing)}.")


def _is_folder(name: str) -> bool:
    return name.startswith((".", "/", "~")) or Path(name).is_dir()


def _is_complete(folder: Path) -> bool:
    return all(file.is_file() for file in (folder / "config.json", *weight_files(folder)))


def hub_file(name: str, file: str) -> Path:
    """One file of a model on the hub. The network is used only if the local cache lacks it."""
    require_extra()
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(name, file), str):
        return Path(cached)
    return Path(_download(name, None, partial(hub.hf_hub_download, name, file)))


def _from_hub(name: str, commit: str | None, download: bool) -> Path:
    import huggingface_hub as hub

    with suppress(ValueError):  # It is not a valid name, which the download will say.
        cached = hub.try_to_load_from_cache(name, "config.json", revision=commit)
        if (
            isinstance(cached, str)
            and _is_complete(Path(cached).parent)
            and _has_preprocessing(name, Path(cached).parent)
        ):
            return Path(cached).parent
    if not download:
        raise RaysearchError(f"The encoder '{name}' has not been downloaded.")
    fetch = partial(hub.snapshot_download, name, revision=commit, allow_patterns=list(_FILES))
    folder = Path(_download(name, commit, fetch))
    if not (folder / SETTINGS_FILES[1]).exists():
        with suppress(Exception):  # The hub's client then remembers that the model has none.
            hub.hf_hub_download(name, SETTINGS_FILES[1], revision=folder.name)
    return folder


def _has_preprocessing(name: str, folder: Path) -> bool:
    """Or is known to have none. Another program may have cached the model without it, and features would differ."""
    import huggingface_hub as hub

    is_known = hub.try_to_load_from_cache(name, SETTINGS_FILES[1], revision=folder.name) is not None
    return is_known or read_settings(folder).get("model_type") == "whisper"


def check_hub(name: str, commit: str | None = None) -> None:
    """Raises RaysearchError unless the hub offers the model."""
    _download(name, commit, lambda: "")


def _download(name: str, commit: str | None, fetch: Callable[[], str]) -> str:
    """A busy hub is asked again: the workers of a new cluster all come to it at once."""
    import huggingface_hub as hub

    # People set a huge timeout to mean none, and httpcore2 overflows past 24 days.
    for setting in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(hub.constants, setting, min(getattr(hub.constants, setting), _LONGEST_TIMEOUT_S))
    pauses_s = list(_HUB_PAUSES_S)
    while True:
        try:
            # A download retries for minutes when there is no network; this asks once.
            hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json", revision=commit), timeout=_HUB_TIMEOUT_S)
            return fetch()
        except Exception as error:  # The client's HTTP library, and so its errors, differ between releases.
            if not (pauses_s and _is_passing(error)):
                reason = first_line(error) or type(error).__name__
                raise RaysearchError(
                    f"The encoder '{name}' is not a folder and cannot be downloaded: {reason}"
                ) from error
            time.sleep(pauses_s.pop(0))


def _is_passing(error: BaseException | None) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", 0)
    return error is not None and (status == 429 or status >= 500 or _is_passing(error.__cause__))


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _FILES for path in folder.glob(pattern)):
        digest.update(path.name.encode() + bytes.fromhex(file_digest(path)))
    return digest.hexdigest()[:40]
