"""The `waveform` section, which a space of any family may have. The family itself never reads it."""

from functools import cache
from typing import Any

from pydantic import Field, create_model

from raysearch.families.base import Family
from raysearch.features.front_end import FrontEnd
from raysearch.features.treated import treated
from raysearch.section import Section

MAX_COPIES = 16


class WaveformSettings(Section):
    """A stored model without the section gets these values. A new space gets its own from `Space.suited`."""

    trim: bool = False
    copies: int = Field(default=0, ge=0, le=MAX_COPIES)
    """Perturbed copies of each training clip. While a clip is held out, its first copy gives the perturbed score."""
    share: float = Field(default=0.5, ge=0, le=0.9)
    """Of a clip's weight in training, for its copies together."""


def with_waveform(family: Family[Any]) -> type[Section]:
    """The family's settings, and the section."""
    settings: Any = family.settings
    return _extended(settings)


@cache
def _extended(settings: type[Section]) -> type[Section]:
    return create_model(settings.__name__, __base__=settings, waveform=(WaveformSettings, WaveformSettings()))


def treated_front_ends(family: Family[Any], config: Any) -> tuple[FrontEnd, ...]:
    """Those of the clips themselves. `config` is of a class that `with_waveform` made."""
    return tuple(treated(front_end, config.waveform.trim) for front_end in family.front_ends(config))
