"""Finds spaces by name or path. Listing them imports no family."""

import importlib
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

from raysearch.errors import RaysearchError, suggest
from raysearch.families.registry import find_family
from raysearch.spaces.space import Space
from raysearch.spaces.yaml_file import read_yaml

_OWN_KEYS = ("family", "description", "waveform", "try_first", "ladder", "on_cpu")


def built_in_spaces() -> dict[str, Path]:
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "search_spaces"
    folder = in_wheel if in_wheel.is_dir() else package.parent / "search_spaces"
    found = {path.relative_to(folder).with_suffix("").as_posix(): path for path in folder.rglob("*.yaml")}
    return dict(sorted(found.items(), key=lambda item: ("/" in item[0], item[0])))


def read_space(name_or_path: str | Path) -> Space:
    """A built-in space by its name, or a file, whose stem becomes the name."""
    built_in, path = built_in_spaces(), Path(name_or_path)
    if isinstance(name_or_path, str) and name_or_path in built_in:
        return parse_space(name_or_path, read_yaml(built_in[name_or_path]), built_in[name_or_path])
    if path.is_file():
        return parse_space(path.stem, read_yaml(path), path)
    if path.suffix:
        raise RaysearchError(f"There is no space file {path}.")
    raise RaysearchError(f"There is no space '{name_or_path}'. {suggest(str(name_or_path), built_in)}")


def parse_space(name: str, document: Any, path: Path | None = None) -> Space:
    """Errors name `path`, and a user's family may lie beside it."""
    source = str(path or name)
    try:
        sections = _plain_copy(document)
        family_name = sections.pop("family", None)
        if not isinstance(family_name, str):
            raise RaysearchError("family: name one, as in `family: transformer`.")
        if path and ":" in family_name:
            _make_importable(family_name.partition(":")[0].partition(".")[0], path.resolve().parent)
        valid = [*_OWN_KEYS, *find_family(family_name).settings.model_fields]
        for key in sections.keys() - valid:
            hint = suggest(key, valid)
            if hint.endswith("?"):  # Otherwise the space itself may know which section the key belongs in.
                raise RaysearchError(f"{key}: there is no such setting. {hint}")
        description, on_cpu = sections.pop("description", None) or "", sections.pop("on_cpu", None) or {}
        if isinstance(description, list | dict):
            raise RaysearchError("description: expected text.")
        if not isinstance(on_cpu, dict):
            raise RaysearchError("on_cpu: expected sections, as at the top of the file.")
    except RaysearchError as error:
        raise RaysearchError(f"{source}: {error}") from None
    return Space(name, family_name, str(description).strip(), sections, on_cpu, source)


def _plain_copy(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise RaysearchError("a space is a set of `name: value` lines, such as `family: transformer`.")
    try:
        return json.loads(json.dumps(document))
    except (TypeError, ValueError) as error:
        raise RaysearchError(f"a space holds only text, numbers, true, false and null: {error}.") from None


def _make_importable(package: str, folder: Path) -> None:
    if not package.isidentifier():
        return
    module = next(
        (path for path in (folder / package / "__init__.py", folder / f"{package}.py") if path.is_file()), None
    )
    if (module or (folder / package).is_dir()) and str(folder) not in sys.path:
        sys.path.append(str(folder))  # Last, so that nothing else in the folder hides an installed package.
        importlib.invalidate_caches()
    found = importlib.util.find_spec(package) if module else None
    if module and found and found.origin and not module.samefile(found.origin):
        raise RaysearchError(f"family: {module} is hidden by {found.origin}, which has the same name. Rename it.")
