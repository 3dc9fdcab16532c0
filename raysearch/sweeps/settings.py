"""Resolves a new sweep's settings, and decides what a repeated command means for an old one."""

import math
import platform
import uuid
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

from raysearch.audio.uris import absolute
from raysearch.budget.admission import budget_for
from raysearch.corpus.corpus import Corpus
from raysearch.errors import RaysearchError
from raysearch.evaluation.shortcuts import describe
from raysearch.families.base import Hardware, Situation, Upgrade
from raysearch.models.composite import Single
from raysearch.records import SweepRecord
from raysearch.spaces.portfolio import with_portfolio
from raysearch.spaces.space import Space
from raysearch.spaces.space_files import parse_space
from raysearch.sweeps.inputs import Inputs
from raysearch.sweeps.request import SweepRequest
from raysearch.sweeps.store import FORMAT_VERSION, SweepSettings

_LIBRARIES = ("raysearch", "ray", "optuna", "mlflow", "torch", "numpy", "scikit-learn")
_AFTER_THE_SEARCH = (
    "official_dev",
    "select_robust",
    "adapt_to_speaker",
    "min_sensitivity",
    "breakdown",
    "test_corpora",
    "robustness_grid",
)


def resolve(inputs: Inputs, hardware: Hardware, spaces: Sequence[Space]) -> SweepSettings:
    """With those of its spaces. `continued` takes up the others."""
    request, corpus = inputs.request, inputs.corpus
    request = located(request)
    record = SweepRecord(
        name=request.name,
        uid=uuid.uuid4().hex,
        data=request.data.split("?")[0],
        task=corpus.task,
        metric=inputs.metric,
        seed=request.seed,
        fingerprint=corpus.fingerprint,
        versions={"python": platform.python_version()} | {library: version(library) for library in _LIBRARIES},
        families={},
        outer_folds=len(inputs.partitions) - 1,
        corpus=describe(corpus),
    )
    code = [str(path.resolve()) for path in inputs.code]
    settings = SweepSettings(record=record, request=request, identity=inputs.identity(), spaces={}, code=code)
    _take_up(settings, spaces, inputs, hardware)
    _copy_for_selection(settings)
    return settings


def continued(stored: SweepSettings, inputs: Inputs, hardware: Hardware, spent_s: float) -> SweepSettings:
    """For the same sweep under a new request: it takes up any space that was left out, and any upgrade now in reach."""
    request = located(inputs.request)
    settings = stored.model_copy(deep=True, update={"request": request, "format_version": FORMAT_VERSION})
    budget_s = request.budget_s or math.inf
    in_reach = upgrades(stored, inputs, hardware) if budget_s > (stored.request.budget_s or math.inf) else {}
    in_reach = {space: upgrade for space, upgrade in in_reach.items() if budget_for(upgrade, spent_s) <= budget_s}
    _take_up(
        settings, [s for s in inputs.spaces if s.name in in_reach or s.name not in stored.spaces], inputs, hardware
    )
    _copy_for_selection(settings)
    return settings


def _copy_for_selection(settings: SweepSettings) -> None:
    """--select-robust needs a perturbed copy to score on, even where nothing trains on one."""
    for name, document in settings.spaces.items() if settings.request.select_robust else ():
        if not (space := parse_space(name, document)).copies:
            settings.spaces[name] = space.with_copies(1).document()


def upgrades(settings: SweepSettings, inputs: Inputs, hardware: Hardware) -> dict[str, Upgrade]:
    """By space."""
    situation = _situation(inputs, hardware)
    return {
        space.name: upgrade
        for space in inputs.spaces
        if space.name in settings.spaces
        and (upgrade := space.family.upgrade(space.sections, settings.spaces[space.name], situation))
    }


def _take_up(settings: SweepSettings, wanted: Sequence[Space], inputs: Inputs, hardware: Hardware) -> None:
    request, record = inputs.request, settings.record
    may_drop = bool(settings.spaces) or (not request.spaces and len(inputs.spaces) > 1)
    spaces, record.notes = suit(wanted, _situation(inputs, hardware), may_drop)
    for space in (_started_from(space, inputs.warm_start.models.get(space.family_name)) for space in spaces):
        space = space if request.spaces else with_portfolio(space)
        earlier = settings.spaces.get(space.name)
        if earlier:  # An upgrade leaves the treatment of the audio as it was.
            space = space.with_waveform(earlier.get("waveform", {}))
        # Optuna cannot go on with other parameters, as a later release's built-in space may have.
        if earlier is None or parse_space(space.name, earlier).parameters == space.parameters:
            settings.spaces[space.name], record.families[space.name] = space.document(), space.family_name
    if record.ranked_by != record.metric:
        record.notes.append(
            f"Always answering '{record.task.positive}' would have a perfect recall, so models are ranked by "
            f"{record.ranked_by}: the mean of both classes' recalls."
        )


def _situation(inputs: Inputs, hardware: Hardware) -> Situation:
    return replace(situation_of(inputs.corpus, hardware, inputs.request), gauge=inputs.gauge)


def situation_of(corpus: Corpus, hardware: Hardware, request: SweepRequest) -> Situation:
    audio_s = sum(clip.seconds for clip in corpus.clips)
    return Situation(hardware, len(corpus), audio_s, request.budget_s, request.augment, bool(request.spaces))


def suit(spaces: Sequence[Space], situation: Situation, may_drop: bool) -> tuple[list[Space], list[str]]:
    """The spaces as they suit this corpus and hardware, and a note on each that cannot run here."""
    suited, notes = [], []
    for space in spaces:
        try:
            suited.append(space.suited(situation))
        except RaysearchError as error:
            if not may_drop:
                raise
            notes.append(f"The space '{space.name}' was left out. {error}")
    return suited, notes


def located(request: SweepRequest) -> SweepRequest:
    """The request as it is stored: good from any working directory, and without the storage's credentials."""
    paths = {
        "data": absolute(request.data),
        "test_corpora": [absolute(data) for data in request.test_corpora],
        "robustness_grid": request.robustness_grid and absolute(request.robustness_grid),
        "storage": None,
    }
    root = request.corpus.audio_root
    corpus = request.corpus.model_copy(update={"audio_root": root and absolute(root)})
    return request.model_copy(update=paths | {"corpus": corpus})


def check_same_sweep(stored: SweepSettings, inputs: Inputs) -> None:
    # Through JSON, as the stored one went.
    now = SweepSettings.model_validate_json(stored.model_copy(update={"identity": inputs.identity()}).model_dump_json())
    if changed := [what for what, value in now.identity.items() if stored.identity.get(what) != value]:
        raise RaysearchError(
            f"The sweep '{stored.record.name}' exists, but {' and '.join(changed)} changed since it began, so its "
            "trials no longer apply. Pick another --name for the new sweep, or undo the change to resume."
        )


def asks_for_more(request: SweepRequest, done: SweepRequest) -> bool:
    """Whether a finished sweep has work left under a new request."""
    request = located(request)
    return (
        (request.trials or math.inf) > (done.trials or math.inf)
        or (request.budget_s or math.inf) > (done.budget_s or math.inf)
        or (done.search_only and not request.search_only)
        or any(getattr(request, option) != getattr(done, option) for option in _AFTER_THE_SEARCH)
    )


def _started_from(space: Space, source: Single | None) -> Space:
    """Weights fit only the features and the network that they were learnt with, so those are pinned."""
    if source is None:
        return space
    pinned = {section: source.recipe.document[section] for section in ("features", "model")}
    document = space.document() | pinned
    document["try_first"] = [
        {section: values for section, values in listed.items() if section not in pinned}
        for listed in document.get("try_first", [])
    ]
    return parse_space(space.name, document)
