"""Finds a family by its built-in name or import path, importing no other."""

import pkgutil
from functools import cache
from typing import Any

from raysearch.errors import RaysearchError, suggest
from raysearch.families.base import Family

BUILT_IN = (
    "functionals",
    "pretrained",
    "fisher_vectors",
    "audio_words",
    "transformer",
    "crnn",
    "resnet",
    "resnest",
    "autoencoder",
    "attention_autoencoder",
    "finetune",
)


@cache
def find_family(name: str) -> Family[Any]:
    """`name` is built in, or `package.module:attribute` for an instance of the user's own family."""
    if name in BUILT_IN:
        built_in: Family[Any] = pkgutil.resolve_name(f"raysearch.families.{name}:FAMILY")
        return built_in
    if ":" not in name:
        raise RaysearchError(f"There is no family '{name}'. {suggest(name, BUILT_IN)}")
    try:
        family = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise RaysearchError(f"The family '{name}' cannot be imported: {error}") from error
    if not isinstance(family, Family):
        raise RaysearchError(f"'{name}' is not an instance of raysearch.families.base.Family.")
    return family
