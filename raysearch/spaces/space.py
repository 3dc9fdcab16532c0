"""A checked search space: which configurations of a family a sweep may try."""

import copy
import importlib
import itertools
import json
import math
import site
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from raysearch.errors import RaysearchError
from raysearch.families.base import Family, Hardware, Resources, Section, Situation
from raysearch.families.registry import find_family
from raysearch.families.waveform_settings import treated_front_ends, with_waveform
from raysearch.features.front_end import FrontEnd
from raysearch.spaces.constraints import find_valid, repair
from raysearch.spaces.parameters import Choice, Parameter, Range, Values
from raysearch.spaces.rungs import overridden, read_ladder, settings_alone, waveform_replaced
from raysearch.spaces.schema import defaults_of, explain, flatten, nest, read_parameter, settings_of

MAX_FRONT_ENDS = 64
MAX_FEATURE_COMBINATIONS = 20_000
MAX_TRY_FIRST = 1000
_CLIPS_WITH_EVERY_COPY = 2000
"""A larger corpus has variety enough with fewer, and they would fill the disk and the memory."""


@dataclass(frozen=True)
class Space:
    """Making one checks it, and raises RaysearchError with its source and the key at fault."""

    name: str
    family_name: str
    description: str = ""
    sections: dict[str, Any] = field(default_factory=dict, hash=False)
    """As the file nests them, `try_first` and `ladder` included."""
    on_cpu: dict[str, Any] = field(default_factory=dict, hash=False)
    source: str = field(default="", compare=False)
    """What errors call the space, if not its name."""

    def __post_init__(self) -> None:
        with self._blamed():
            self._check_features()
            self._known_valid  # noqa: B018
            self.try_first  # noqa: B018
            self._ladder  # noqa: B018
        if self.on_cpu:
            self._for_cpu()

    @property
    def family(self) -> Family[Any]:
        return find_family(self.family_name)

    @property
    def code(self) -> Path | None:
        """The module file or package folder of a user's family, if workers would not have it installed."""
        package = self.family_name.partition(":")[0].partition(".")[0]
        if ":" not in self.family_name or package == "raysearch":
            return None
        find_family(self.family_name)
        module = importlib.import_module(package)
        location = next(iter(getattr(module, "__path__", ())), None) or getattr(module, "__file__", None)
        if location is None:
            return None
        path = Path(location).resolve()
        installed = [*site.getsitepackages(), site.getusersitepackages()]
        return None if any(path.is_relative_to(Path(folder).resolve()) for folder in installed) else path

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """What is searched, in the order of the family's settings."""
        return {key: parameter for key, parameter in self._written.items() if parameter.size != 1}

    @property
    def size(self) -> int | None:
        """The number of combinations, valid or not; None if a range is continuous."""
        return math.prod(parameter.size or 0 for parameter in self.parameters.values()) or None

    @cached_property
    def try_first(self) -> list[Values]:
        """Values for searched parameters. One is missing where the space excludes the family's default."""
        entries = self.sections.get("try_first") or []
        if not isinstance(entries, list) or len(entries) > MAX_TRY_FIRST:
            raise RaysearchError(f"try_first: expected a list of at most {MAX_TRY_FIRST} configurations.")
        return [self._starting_point(entry, f"try_first[{number}]") for number, entry in enumerate(entries, 1)]

    def config(self, values: Mapping[str, Any]) -> Section:
        """Raises ValueError if the values break one of the family's constraints."""
        try:
            return self._settings.model_validate(self._sections_for(values))
        except (ValueError, RaysearchError) as error:
            raise ValueError(explain(error)) from None

    def nearest_valid(self, values: Mapping[str, Any]) -> Values:
        """The values themselves if they meet the constraints, or else the nearest found that do."""
        if self._is_valid(values):
            return dict(values)
        return repair(self.parameters, self._is_valid, self._known_valid | dict(values), self._known_valid)

    def front_ends(self) -> tuple[FrontEnd, ...]:
        """Every front end that a configuration of this space can ask for, of the clips themselves."""
        return self._front_ends

    @cached_property
    def _front_ends(self) -> tuple[FrontEnd, ...]:
        found: dict[FrontEnd, None] = {}
        with self._blamed():
            for config in self._feature_variants():
                found |= dict.fromkeys(treated_front_ends(self.family, config))
                if len(found) > MAX_FRONT_ENDS:
                    raise RaysearchError(f"features: these ask for more than {MAX_FRONT_ENDS} front ends. List fewer.")
        return tuple(found)

    def document(self) -> dict[str, Any]:
        """Plain data that `parse_space` turns back into an equal space."""
        description = {"description": self.description} if self.description else {}
        on_cpu = {"on_cpu": self.on_cpu} if self.on_cpu else {}
        return copy.deepcopy({"family": self.family_name, **description, **self.sections, **on_cpu})

    def suited(self, situation: Situation) -> "Space":
        """The space as it is searched here, with nothing left that depends on the hardware or the corpus."""
        space = self._for_cpu() if self.on_cpu and not situation.hardware.gpus else self
        sections = self.family.suit(copy.deepcopy(space.sections), situation)
        copies = min(self.family.copies, max(self.family.copies * _CLIPS_WITH_EVERY_COPY // situation.clips, 1))
        sections["waveform"] = {"trim": True, "copies": copies} | (sections.get("waveform") or {})
        space = replace(space, sections=json.loads(json.dumps(sections)), on_cpu={})
        return space if situation.augment else space.with_copies(0)

    @cached_property
    def relative_cost(self) -> float:
        return self.family.cost_of(self._typical)

    def share(self, hardware: Hardware) -> Resources:
        """Of a typical trial."""
        return self.family.resources(self._typical, hardware)

    @property
    def wants_gpu(self) -> bool:
        return bool(self.share(Hardware(1, 1)).gpus) or any(f.wants_gpu for f in self.family.front_ends(self._typical))

    @cached_property
    def _typical(self) -> Section:
        return self.config(self._known_valid)

    @property
    def copies(self) -> int:
        return int(self._fixed.get("waveform.copies", 0))

    @cached_property
    def rungs(self) -> list["Space"]:
        """Ever costlier versions: the entries of its `ladder`, and then itself with none to all of its copies."""
        sections = {name: section for name, section in self.sections.items() if name != "ladder"}
        own = replace(self, sections=sections) if self._ladder else self
        without = own.with_copies(0)
        lower = [
            replace(without, sections=overridden(self._settings, without.sections, entry)) for entry in self._ladder
        ]
        return [*lower, without, *(own.with_copies(copies + 1) for copies in range(self.copies))]

    def with_copies(self, copies: int) -> "Space":
        if copies == self.copies:
            return self
        # Without copies there is no share to search, and the first copy of a space that had none is not trained on.
        unused = {} if copies and self.copies else {"share": 0}
        return self.with_waveform((self.sections.get("waveform") or {}) | {"copies": copies} | unused)

    def trying_first(self, entries: list[Any]) -> "Space":
        """Those that lie inside the space replace its `try_first`."""
        inside = []
        for entry in entries:
            with suppress(RaysearchError):
                self._starting_point(entry, "try_first")
                inside.append(entry)
        return replace(self, sections=self.sections | {"try_first": inside}) if inside else self

    def with_waveform(self, section: dict[str, Any]) -> "Space":
        return replace(self, sections=waveform_replaced(self.sections, section))

    @property
    def _settings(self) -> type[Section]:
        return with_waveform(self.family)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except RaysearchError as error:
            raise RaysearchError(f"{self.source or self.name}: {error}") from None

    @cached_property
    def _written(self) -> dict[str, Parameter]:
        written = flatten(self._settings, settings_alone(self.sections))
        settings = settings_of(self._settings)
        return {key: read_parameter(setting, key, written[key]) for key, setting in settings.items() if key in written}

    @cached_property
    def _fixed(self) -> Values:
        fixed = {key: parameter.grid()[0] for key, parameter in self._written.items() if parameter.size == 1}
        return defaults_of(self._settings, only_overrides=True) | fixed

    @cached_property
    def _known_valid(self) -> Values:
        values = self._completed({})
        if values is None:
            raise RaysearchError(f"no configuration meets the family's constraints. {self._objection({})}")
        return values

    @cached_property
    def _ladder(self) -> list[Values]:
        return read_ladder(self._settings, self.sections, self.parameters)

    def _sections_for(self, values: Mapping[str, Any]) -> dict[str, Any]:
        merged = self._fixed | dict(values)
        for key, parameter in self.parameters.items():
            if isinstance(parameter, Range) and parameter.step and merged.get(key) in parameter:
                merged[key] = parameter.snap(merged[key])
        return nest(merged)

    def _is_valid(self, values: Mapping[str, Any]) -> bool:
        with suppress(ValueError):
            self.config(values)
            return True
        return False

    def _completed(self, given: Values) -> Values | None:
        """Valid values for every parameter that agree with those given."""
        rest = {key: parameter for key, parameter in self.parameters.items() if key not in given}
        found = find_valid(rest, lambda values: self._is_valid(given | values))
        return None if found is None else given | found

    def _objection(self, given: Values) -> str:
        try:
            self.config((find_valid(self.parameters, lambda _: True) or {}) | given)
        except ValueError as error:
            return f"{error}."
        return ""

    def _starting_point(self, entry: Any, where: str) -> Values:
        settings, defaults = settings_of(self._settings), defaults_of(self._settings)
        given = {}
        for key, written in flatten(self._settings, entry, f"{where}.").items():
            value = settings[key].checked(f"{where}.{key}", written)
            allowed = self._written.get(key, Choice((defaults.get(key),)))
            if value not in allowed:
                raise RaysearchError(f"{where}.{key}: {written} is outside the space, which has {allowed}.")
            if key in self.parameters:
                given[key] = value
        left_out = {
            key: defaults[key]
            for key, parameter in self.parameters.items()
            if key in defaults and defaults[key] in parameter and key not in given
        }
        values = self._completed(given | left_out)
        if values is None:
            known_valid = self._completed(given)
            if known_valid is None:
                raise RaysearchError(f"{where}: this breaks a constraint. {self._objection(given)}")
            free = {key: parameter for key, parameter in self.parameters.items() if key not in given}
            values = repair(free, self._is_valid, known_valid | left_out, known_valid)
        return {key: values[key] for key in self.parameters if key in given or key in left_out}

    def _for_cpu(self) -> "Space":
        with self._blamed():
            replaced = flatten(self._settings, settings_alone(self.on_cpu), "on_cpu.")
        sections = nest(flatten(self._settings, settings_alone(self.sections)) | replaced)
        if ladder := self.on_cpu.get("ladder", self.sections.get("ladder")):
            sections["ladder"] = ladder
        space = replace(self, sections=sections, on_cpu={}, source=f"{self.source or self.name}, on_cpu")
        if "try_first" in self.on_cpu:
            return replace(space, sections=sections | {"try_first": self.on_cpu["try_first"]})
        return space.trying_first(self.sections.get("try_first") or [])

    @property
    def _feature_parameters(self) -> dict[str, Parameter]:
        return {
            key: parameter
            for key, parameter in self.parameters.items()
            if key.startswith("features.") or key == "waveform.trim"
        }

    def _check_features(self) -> None:
        if "waveform.copies" in self.parameters:
            raise RaysearchError("waveform.copies: give one number, the most that the budget may pay for.")
        for key, parameter in self._feature_parameters.items():
            if parameter.size is None:
                raise RaysearchError(f"{key}: features are computed beforehand, so give this range a step or a list.")
        if math.prod(parameter.size or 0 for parameter in self._feature_parameters.values()) > MAX_FEATURE_COMBINATIONS:
            raise RaysearchError(f"features: these have more than {MAX_FEATURE_COMBINATIONS:,} combinations.")

    def _feature_variants(self) -> Iterator[Section]:
        """One configuration for each valid `features` section. Its other sections need not suit it."""
        config, searched = self.config(self._known_valid), self._feature_parameters
        if not searched:
            yield config
            return
        adapters = {name: settings_of(self._settings)[name].adapter for name in {k.split(".")[0] for k in searched}}
        for row in itertools.product(*(parameter.grid() for parameter in searched.values())):
            sections = self._sections_for(dict(zip(searched, row, strict=True)))
            try:
                update = {name: adapter.validate_python(sections[name]) for name, adapter in adapters.items()}
            except (ValueError, RaysearchError):
                continue
            yield config.model_copy(update=update)


def config_document(family_name: str, config: Section) -> dict[str, Any]:
    """The space that holds this configuration alone."""
    return {"family": family_name, **config.model_dump(mode="json")}
