"""Reads a space's sections against the pydantic settings of its family."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

from raysearch.errors import RaysearchError, suggest
from raysearch.spaces.parameters import Choice, Parameter, Range, Values

MAX_CHOICES = 256
_RANGE_KEYS = ("min", "max", "log", "step")
_COLLECTIONS = (list, tuple, set, frozenset, dict)


@dataclass(frozen=True)
class Setting:
    """One field of a family's settings, at any depth."""

    owner: type[BaseModel]
    name: str

    @cached_property
    def types(self) -> list[Any]:
        return list(_alternatives(self.owner.model_fields[self.name].annotation))

    @cached_property
    def section(self) -> type[BaseModel] | None:
        return next((kind for kind in self.types if isinstance(kind, type) and issubclass(kind, BaseModel)), None)

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.owner.model_fields[self.name].rebuild_annotation())

    def checked(self, where: str, value: Any) -> Any:
        """The value in the field's own type. Constraints between fields are not looked at."""
        refusal = f"{where}: {json.dumps(value, ensure_ascii=False)[:80]} is not allowed."
        try:
            self.owner.model_validate({self.name: value})
        except ValidationError as error:
            reasons = [_message(problem) for problem in error.errors() if problem["loc"][:1] == (self.name,)]
            if reasons:
                names = [name for kind in self.types for name in get_args(kind) if isinstance(name, str)]
                hint = suggest(value, names) if names and isinstance(value, str) else ""
                hint = hint if hint.endswith("?") else ""  # The reason already lists the names.
                raise RaysearchError(f"{refusal} {'; '.join(reasons)}. {hint}".strip()) from None
        except RaysearchError:
            pass  # A constraint, broken by the defaults that stand beside the value here.
        # Should the bare type refuse it, a validator of the family's own converts it later.
        with suppress(ValidationError):
            typed = self.adapter.dump_python(self.adapter.validate_python(value), mode="json")
            if isinstance(value, bool) and not isinstance(typed, bool):
                raise RaysearchError(f"{refusal} The setting is not a true or false one.")
            return typed
        return value


@cache
def settings_of(model: type[BaseModel]) -> dict[str, Setting]:
    """Every field by its dotted key, sections included."""
    found = {}
    for name in model.model_fields:
        found[name] = setting = Setting(model, name)
        if setting.section:
            found |= {f"{name}.{key}": inner for key, inner in settings_of(setting.section).items()}
    return found


@cache
def defaults_of(model: type[BaseModel], only_overrides: bool = False) -> Values:
    """With `only_overrides`, just those where a section's default differs from its class's."""
    found: Values = {}
    for name, field in model.model_fields.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        section = settings_of(model)[name].section
        if section and (default is not None or field.is_required()):
            given = {} if default is None else default.model_dump(mode="json", exclude_unset=True)
            inner = defaults_of(section, only_overrides) | flatten(section, given)
            found |= {f"{name}.{key}": value for key, value in inner.items()}
        elif not only_overrides and not field.is_required():
            found[name] = settings_of(model)[name].adapter.dump_python(default, mode="json")
    return found


def flatten(model: type[BaseModel], sections: Any, where: str = "", prefix: str = "") -> Values:
    """What nested sections say about each setting, by dotted key. `where` is their own place in the file."""
    if not isinstance(sections, Mapping):
        raise RaysearchError(f"{(where + prefix).rstrip('.')}: expected settings, as `name: value` lines.")
    settings = settings_of(model)
    found = {}
    for name, value in sections.items():
        key = prefix + name
        if key not in settings or "." in name:
            raise RaysearchError(f"{where}{key}: there is no such setting. {_hint(settings, prefix, name)}")
        if settings[key].section is None or (value is None and type(None) in settings[key].types):
            found[key] = value
        elif value is not None:
            found |= flatten(model, value, where, f"{key}.")
    return found


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    for key, value in values.items():
        *path, name = key.split(".")
        section = sections
        for part in path:
            if section.get(part) is None:
                section[part] = {}
            section = section[part]
        section[name] = value
    return sections


def read_parameter(setting: Setting, where: str, written: Any) -> Parameter:
    """A fixed value is a choice of one."""
    holds_several = any((get_origin(kind) or kind) in _COLLECTIONS for kind in setting.types)
    if holds_several or not isinstance(written, list | dict):
        return Choice((setting.checked(where, written),))
    if isinstance(written, dict):
        return _read_range(setting, where, written)
    if not 1 <= len(written) <= MAX_CHOICES or any(isinstance(value, list | dict) for value in written):
        raise RaysearchError(f"{where}: a choice is a list of 1 to {MAX_CHOICES} plain values.")
    return Choice(tuple(dict.fromkeys(setting.checked(where, value) for value in written)))


def explain(error: Exception) -> str:
    """A broken constraint, without pydantic's framing."""
    if not isinstance(error, ValidationError):
        return str(error)
    problems = [(".".join(map(str, problem["loc"])), _message(problem)) for problem in error.errors()]
    return "; ".join(f"{place}: {message}" if place else message for place, message in problems)


def _read_range(setting: Setting, where: str, written: dict[str, Any]) -> Parameter:
    for name in written:
        if name not in _RANGE_KEYS:
            raise RaysearchError(f"{where}: a range has no '{name}'. {suggest(name, _RANGE_KEYS)}")
    if "min" not in written or "max" not in written:
        raise RaysearchError(f"{where}: a range needs both min and max.")
    if int not in setting.types and float not in setting.types:
        raise RaysearchError(f"{where}: this setting cannot be a range. List its values instead, as in [a, b].")
    integer = float not in setting.types
    low, high = (setting.checked(f"{where}.{end}", written[end]) for end in ("min", "max"))
    log, step = written.get("log", False), written.get("step")
    if not (_is_number(low) and _is_number(high)):
        raise RaysearchError(f"{where}: min and max must be numbers between -1e15 and 1e15.")
    if low > high:
        raise RaysearchError(f"{where}: min ({low}) is above max ({high}).")
    if not isinstance(log, bool):
        raise RaysearchError(f"{where}.log: write true or false.")
    if log and (low <= 0 or step is not None):
        raise RaysearchError(f"{where}: a log range needs a min above 0 and takes no step.")
    if step is not None and not (_is_number(step) and step >= 1e-9 and (not integer or step == int(step))):
        raise RaysearchError(f"{where}.step: write a {'whole ' if integer else ''}number above 0.")
    if low == high:
        return Choice((low,))
    if step is None:
        return Range(low, high, log, None, integer)
    span = Range(low, high, log, int(step) if integer else float(step), integer)
    steps = math.floor((high - low) / step + 1e-9)
    if steps == 0:
        raise RaysearchError(f"{where}: the step ({step}) is longer than the range.")
    return replace(span, high=span.snap(low + steps * step))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= 1e15


def _hint(settings: Mapping[str, Setting], prefix: str, name: str) -> str:
    if "." in name:
        return "Nest the parts of a dotted name, one under the other."
    elsewhere = [key for key in settings if key.rpartition(".")[2] == name]
    if elsewhere:
        return f"Did you mean '{elsewhere[0]}'?"
    siblings = [setting.name for key, setting in settings.items() if key == prefix + setting.name]
    return suggest(name, siblings)


def _message(problem: Mapping[str, Any]) -> str:
    return str(problem["msg"]).removeprefix("Value error, ").rstrip(".")


def _alternatives(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    else:
        yield annotation
