"""Rewrites a space's sections into those of its cheaper versions."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

from raysearch.errors import RaysearchError
from raysearch.section import Section
from raysearch.spaces.parameters import Values
from raysearch.spaces.schema import flatten, nest, settings_of

MAX_LADDER = 8
Sections = dict[str, Any]


def settings_alone(sections: Mapping[str, Any]) -> Sections:
    return {name: section for name, section in sections.items() if name not in ("try_first", "ladder")}


def read_ladder(settings: type[Section], sections: Sections, searched: Collection[str]) -> list[Values]:
    entries = sections.get("ladder") or []
    if not isinstance(entries, list) or len(entries) > MAX_LADDER:
        raise RaysearchError(f"ladder: expected a list of at most {MAX_LADDER} entries.")
    ladder = [flatten(settings, entry, f"ladder[{number}].") for number, entry in enumerate(entries, 1)]
    for key, value in (item for entry in ladder for item in entry.items()):
        if not key.startswith("features.") or key in searched:
            raise RaysearchError(f"ladder: an entry sets only `features` that are not searched, unlike {key}.")
        settings_of(settings)[key].checked(f"ladder.{key}", value)
    return ladder


def overridden(settings: type[Section], sections: Sections, values: Values) -> Sections:
    """A `try_first` entry may repeat a fixed value, and then loses it."""
    entries = [flatten(settings, entry) for entry in sections.get("try_first") or []]
    listed = [nest({key: value for key, value in entry.items() if key not in values}) for entry in entries]
    return nest(flatten(settings, settings_alone(sections)) | values) | {"try_first": listed}


def waveform_replaced(sections: Sections, waveform: Sections) -> Sections:
    """A `try_first` entry keeps only its values for what is still searched."""
    searched = {name for name, written in waveform.items() if isinstance(written, list | dict)}
    sections = copy.deepcopy(sections) | {"waveform": waveform}
    for entry in sections.get("try_first") or []:
        if entry.get("waveform"):
            entry["waveform"] = {name: value for name, value in entry["waveform"].items() if name in searched}
    return sections
