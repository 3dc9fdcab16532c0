"""Which pretrained encoder a space gets: the one that it names, or the best Whisper that the budget allows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import dropwhile
from typing import Any

from pydantic import Field

from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.errors import RaysearchError
from raysearch.families.base import Section, Situation
from raysearch.features import weights
from raysearch.features.embeddings import Embeddings
from raysearch.features.gauge import Gauge
from raysearch.limits import Cost

AUTO = "auto"
# Best first, with the GFLOP that a second of audio takes: 50 frames, two operations a weight.
LADDER = {
    "openai/whisper-large-v3-turbo": 64.0,
    "openai/whisper-small": 8.8,
    "openai/whisper-base": 2.0,
    "openai/whisper-tiny": 0.8,
}
LARGEST_ON_CPU = "openai/whisper-small"
USUAL_NEURONS = 0.25
_BYTES_A_GFLOP = 2e7
_MOST_CORE_GFLOPS = 600.0
_BACK_END = Cost(500_000, 1e-3)


class EncoderSettings(Section):
    encoder: str = Field(default=AUTO, min_length=1)
    """A hub name, a folder, or `auto` for the best Whisper that the budget allows."""

    @property
    def settled(self) -> str:
        """Only outside a sweep is `auto` still unsettled."""
        return LARGEST_ON_CPU if self.encoder == AUTO else self.encoder


def with_pinned_encoders(space: dict[str, Any], affordable: Callable[[], Sequence[str]]) -> dict[str, Any]:
    """Pins every encoder to its present version, which a resumed sweep and its bundles then keep."""
    weights.require_extra()
    pinned: dict[str, str] = {}

    def settle(encoder: Any) -> Any:
        if isinstance(encoder, list):
            return list(dict.fromkeys(settle(choice) for choice in encoder))
        if not isinstance(encoder, str):
            raise RaysearchError(f"features.encoder is a hub name, a folder or '{AUTO}', not {encoder!r}.")
        if encoder not in pinned:
            pinned[encoder] = _best_at_hand(affordable()) if encoder == AUTO else weights.pin(encoder)
        return pinned[encoder]

    def settled(sections: dict[str, Any]) -> dict[str, Any]:
        features = sections.get("features", {})
        return sections | {"features": features | {"encoder": settle(features.get("encoder", AUTO))}}

    suited = settled(space)
    for listed in space.keys() & {"try_first", "ladder"}:
        suited[listed] = [
            settled(entry) if "encoder" in entry.get("features", {}) else entry for entry in space[listed] or []
        ]
    return suited


def require_whispers(suited: dict[str, Any], ability: str) -> None:
    chosen = suited["features"]["encoder"]
    for encoder in chosen if isinstance(chosen, list) else [chosen]:
        if weights.read_settings(weights.locate(encoder))["model_type"] != "whisper":
            raise RaysearchError(f"Only a Whisper {ability}, and {encoder} is not one.")


def pass_seconds(situation: Situation, copies_on_a_card: int = 4) -> dict[str, float]:
    """On the clock, for all the workers to put the corpus through each encoder. The best comes first.

    A card must hold so many times the encoder's file: 4 to run it, and more to train it.
    """
    from raysearch.devices import encoder_gflops

    hardware, names = situation.hardware, list(LADDER)
    gflops = encoder_gflops(hardware.cpus, hardware.gpus, is_timed=situation.budget_s is not None)
    names = names if hardware.gpus else names[names.index(LARGEST_ON_CPU) :]
    names = [n for n in names if copies_on_a_card * LADDER[n] * _BYTES_A_GFLOP <= hardware.gpu_bytes] or names[-1:]
    allowed = list(dropwhile(partial(_excess, situation.gauge), names))
    if not allowed:
        raise RaysearchError(f"Even with {names[-1]}, {_excess(situation.gauge, names[-1])}.")
    return {name: LADDER[name] * situation.audio_seconds / gflops for name in allowed}


def _excess(gauge: Gauge, encoder: str) -> str | None:
    """An encoder is fetched and timed only if it could meet the limits at best."""
    if not gauge.limits:
        return None
    longest_s = max(map(len, gauge.probes), default=0) / SAMPLE_RATE
    at_best = Cost(round(LADDER[encoder] * _BYTES_A_GFLOP), LADDER[encoder] * longest_s / _MOST_CORE_GFLOPS)
    if excess := gauge.limits.excess(gauge.common, {encoder: at_best}):
        return excess
    widest = Embeddings(weights.pin(encoder), neurons=USUAL_NEURONS)
    return gauge.limits.excess(gauge.footprint([widest]), {"back end": _BACK_END})


def _best_at_hand(names: Sequence[str]) -> str:
    try:
        return weights.pin(names[0])
    except RaysearchError:
        for smaller in names[1:]:
            with suppress(RaysearchError):
                return weights.pin(smaller, download=False)
        raise
