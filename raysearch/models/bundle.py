"""A model as a folder of JSON and safetensors that works by itself on any machine."""

import json
import shutil
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from raysearch.back_ends.back_end import BackEnd
from raysearch.corpus.heard import Heard
from raysearch.errors import RaysearchError
from raysearch.families.base import ModelState
from raysearch.features.front_end import FrontEnd
from raysearch.files import file_digest, file_name, replace_folder, write_atomically
from raysearch.models.calibration import Calibration
from raysearch.models.composite import Composite, EarlyFusion, LateFusion, Recipe, Single, front_ends
from raysearch.models.familiar import Familiar
from raysearch.models.state_file import read_state, write_state
from raysearch.tasks import Task

FORMAT_VERSION = 2
"""Format 1 had no `waveform` section in a configuration and no adaptation, and opens as it is."""
MANIFEST = "model.json"
_CALIBRATION = TypeAdapter(Calibration)
_HEARD, _FAMILIAR = "heard.hashes.safetensors", "familiar.audio.safetensors"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    task: Task
    model: Composite
    heard: Heard | None
    """None if the first release wrote it, as is the next."""
    familiar: Familiar | None

    @property
    def front_ends(self) -> list[FrontEnd]:
        return [front_end.unpacked(self.folder) for front_end in front_ends([self.model])]


def write_bundle(
    folder: Path,
    task: Task,
    model: Composite,
    heard: Heard,
    familiar: Familiar | None = None,
    self_contained: bool = True,
) -> None:
    """Replaces any bundle at `folder` once the new one is whole. `self_contained` packs pretrained encoders."""
    draft = folder.with_name(f".{folder.name}.part")
    shutil.rmtree(draft, ignore_errors=True)
    manifest: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "raysearch": version("raysearch"),
        "task": asdict(task),
        "model": _write(draft, model),
    }
    for front_end in front_ends([model]) if self_contained else ():
        front_end.pack(draft)
    write_state(draft / _HEARD, ModelState({}, heard.arrays()))
    if familiar:
        write_state(draft / _FAMILIAR, familiar.state())
    files = sorted(path for path in draft.rglob("*") if path.is_file())
    manifest["sha256"] = {path.relative_to(draft).as_posix(): file_digest(path) for path in files}
    write_atomically(draft / MANIFEST, json.dumps(manifest, indent=1, ensure_ascii=False))
    replace_folder(draft, folder)


def read_bundle(folder: Path) -> Bundle:
    if not (folder / MANIFEST).is_file():
        raise RaysearchError(f"{folder} is not a model bundle: it has no {MANIFEST}.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise RaysearchError(f"{folder} was written by raysearch {manifest['raysearch']}. Upgrade to open it.")
        digests = manifest.get("sha256", {})
        for name, digest in digests.items():
            if not (folder / name).is_file() or file_digest(folder / name) != digest:
                raise RaysearchError(
                    f"{folder / name} is missing or damaged: it is not the file that {MANIFEST} names."
                )
        heard = Heard(**read_state(folder / _HEARD).arrays) if _HEARD in digests else None
        familiar = Familiar.from_state(read_state(folder / _FAMILIAR)) if _FAMILIAR in digests else None
        task = TypeAdapter(Task).validate_python(manifest["task"])
        return Bundle(folder, task, _read(folder, manifest["model"]), heard, familiar)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RaysearchError(f"{folder / MANIFEST} is damaged: {error!r}") from None


def _write(folder: Path, model: Composite) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": model.name, "calibration": asdict(model.calibration)}
    if isinstance(model, Single):
        write_state(_weights(folder, model.name), model.state)
        return entry | {"kind": "single", "config": model.recipe.document}
    entry["members"] = [_write(folder, member) for member in model.members]
    if isinstance(model, EarlyFusion):
        write_state(_weights(folder, model.name), ModelState({}, model.back_end.arrays()))
        return entry | {"kind": "early_fusion"}
    return entry | {"kind": "late_fusion", "weights": model.weights}


def _read(folder: Path, entry: dict[str, Any]) -> Any:
    name, calibration = entry["name"], _CALIBRATION.validate_python(entry["calibration"])
    if entry["kind"] == "single":
        recipe = Recipe(entry["config"])
        _ = recipe.config  # Checked now, so that a damaged one is reported with its file.
        return Single(name, recipe, read_state(_weights(folder, name)), calibration)
    members = tuple(_read(folder, member) for member in entry["members"])
    if entry["kind"] == "early_fusion":
        return EarlyFusion(name, members, BackEnd.from_arrays(read_state(_weights(folder, name)).arrays), calibration)
    return LateFusion(name, members, tuple(entry["weights"]), calibration)


def _weights(folder: Path, name: str) -> Path:
    return folder / f"{file_name(name)}.safetensors"
