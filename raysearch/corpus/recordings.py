"""Which clips come from one recording. Where no speaker keeps them together, that must."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from raysearch.audio.traits import Traits
from raysearch.corpus import copies
from raysearch.corpus.corpus import SPLITS, Clip, components, group_clips, pairs_sharing
from raysearch.corpus.listing import Listing
from raysearch.corpus.sources.columns import plain

_AMOUNT = r"(?:[ _=]?[+-]?\d++(?:[.p]\d++)?(?:db|ms|s|x|st)?)"
_SLICE = rf"(?:seg(?:ment)?|slice|chunk|part|piece|split|win(?:dow)?|frame|crop|cut|snippet){_AMOUNT}+"
_SPAN = r"(?:\d+\.\d+s?|\d+m?s)(?:[-_]|_to_)\d+(?:\.\d+)?(?:m?s)?"
_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|orig(?:inal)?|copy|nois[ey]|noised|snr|reverb|rir|gain|vol(?:ume)?|sp\d\.\d+"
    rf"|speed|tempo|(?:pitch|time)[ _]?(?:shift|stretch)?(?:ed)?|shift(?:ed)?|stretch(?:ed)?){_AMOUNT}*"
)
_MARKS = re.compile(rf"(?:(?:^|[ _.-]+)(?:{_SLICE}|{_SPAN}|{_CHANGE})| ?\(\d+\))+$|^{_CHANGE}[_-]+")
_COUNTER = re.compile(r"[ _.-]+\d+$")
_SOURCE_COLUMN = re.compile(
    r"(?:source|src|orig|original|parent)(?:file|filename|path|recording|audio|clip|id)|recording(?:id|name)?|recid"
    r"|fsid|freesoundid|ytid|youtubeid|videoid"
)
_LONGEST_NAME = 120
_LEAST_FAMILIES = 5
_STRETCHES = 10


def stem(clip: Clip) -> str:
    return posixpath.splitext(posixpath.basename(clip.path))[0].casefold()[-_LONGEST_NAME:]


def source_name(clip: Clip, drops_counter: bool = False) -> str:
    """The file's name without the marks of a slice or of an augmented copy, as in `rec7_seg02_pitch+2`."""
    name = _MARKS.sub("", stem(clip))
    return _COUNTER.sub("", name) if drops_counter else name


def with_origins(listing: Listing, clips: Sequence[Clip]) -> tuple[list[Clip], str]:
    """Gives the clips of one recording the same `origin`. Also returns what showed that, for the user."""
    may_overlap = listing.options.allow_speaker_overlap
    at = [position for position, clip in enumerate(clips) if clip.speaker is None or may_overlap]
    loose = [clips[position] for position in at]
    numbers, reasons = np.arange(len(loose)), list[str]()
    for why, pairs in _ties(loose) if loose else ():
        merged = components(int(numbers.max()) + 1, numbers[pairs])[numbers]
        if reasons and merged.max() + 1 < len(SPLITS) <= numbers.max() + 1:
            listing.warnings.append(f"By {why}, nearly all the recordings are one. If so, scores will be too high.")
        elif merged.max() < numbers.max():
            numbers = merged
            reasons.append(why)
    if not reasons:
        return list(clips), ""
    sizes = np.bincount(numbers)
    origins = [str(number) if sizes[number] > 1 else "" for number in numbers]
    joined = [replace(clip, origin=origin) for clip, origin in zip(loose, origins, strict=True)]
    if len(loose) == len(clips) and len(set(group_clips(joined, by_speaker=False))) < len(SPLITS):
        joined = _when_too_few(listing, joined)
    placed = dict(zip(at, joined, strict=True))
    return [placed.get(position, clip) for position, clip in enumerate(clips)], ", ".join(reasons)


def _ties(clips: Sequence[Clip]) -> Iterator[tuple[str, copies.Pairs]]:
    """The surest first."""
    cut = {clip.recording for clip in clips if clip.digest != clip.recording}
    yield "segments of one file", pairs_sharing(clip.recording if clip.recording in cut else "" for clip in clips)
    for column in dict.fromkeys(name for clip in clips for name in clip.columns):
        if _SOURCE_COLUMN.fullmatch(plain(column)):
            yield f"the column '{column}'", pairs_sharing(clip.columns.get(column, "") for clip in clips)

    folders = [posixpath.dirname(clip.path) for clip in clips]
    names = [source_name(clip) or folder for clip, folder in zip(clips, folders, strict=True)]
    marked = {name for clip, name in zip(clips, names, strict=True) if name != stem(clip)}
    # In `dog_part1` and `dog_part2` the name is the class's, unless it is numbered as recordings are.
    marked -= {name for name in _whole_classes(clips, names) if not re.search(r"\d", name)}
    yield "names of slices or copies", pairs_sharing(name if name in marked else "" for name in names)

    # `rec7_01` may as well be the first clip of a class or a corpus, so this needs many such families.
    counted = [source_name(clip, drops_counter=True) or stem(clip) for clip in clips]
    numbered = {name for clip, name in zip(clips, counted, strict=True) if name != stem(clip)}
    counted = [name if name in numbered else clip.path for clip, name in zip(clips, counted, strict=True)]
    for why, keys in (("names that differ only in a counter", counted), ("folders within a class", folders)):
        if len(set(keys)) >= _LEAST_FAMILIES and not _whole_classes(clips, keys) and _is_even(keys):
            yield why, pairs_sharing(keys)

    # Where the table says what each clip was cut from, that stands.
    traits = [Traits() if clip.recording in cut else clip.traits for clip in clips]
    yield "samples in common", copies.overlapping([each.anchors for each in traits])
    # Where a whole class sounds the same, as alarms or test tones do, that is the class and not a recording.
    alike = [str(number) for number in components(len(clips), copies.similar([each.sketch for each in traits]))]
    general = _whole_classes(clips, alike) | {key for key, size in Counter(alike).items() if size > len(clips) / 3}
    yield "their sound", pairs_sharing("" if key in general else key for key in alike)


def _whole_classes(clips: Sequence[Clip], keys: Sequence[str]) -> set[str]:
    """The keys that hold every clip of a class of several clips. Test labels have no say."""
    by_label: dict[str | None, list[str]] = defaultdict(list)
    for clip, key in zip(clips, keys, strict=True):
        if clip.split != "test":
            by_label[clip.label].append(key)
    if len(by_label) > len(set(keys)) / 2 > _LEAST_FAMILIES:  # A scale, or a label for each recording.
        return set()
    return {of_label[0] for of_label in by_label.values() if len(of_label) > 2 and len(set(of_label)) == 1}


def _is_even(keys: Sequence[str]) -> bool:
    return max(Counter(keys).values()) <= len(keys) / len(SPLITS)


def _when_too_few(listing: Listing, clips: list[Clip]) -> list[Clip]:
    """One or two long recordings can still be divided by time, if their labels change along the way."""
    labels: dict[str, set[str | None]] = defaultdict(set)
    for clip in clips:
        if clip.split != "test":
            labels[clip.origin or clip.id].add(clip.label)
    if any(clip.split for clip in clips):  # The splits are the user's, and only train's folds depend on this.
        return _in_stretches(clips)
    if all(len(of_origin) == 1 for of_origin in labels.values()) and not listing.options.allow_speaker_overlap:
        listing.refuse(
            "The clips come from only two recordings, each with one label, so a model need only tell the "
            "recordings apart. Add recordings, or accept that with --allow-speaker-overlap."
        )
    else:
        listing.warnings.append(
            "The clips come from only one or two recordings, so the splits are stretches of the same ones: "
            "scores may not hold for another recording."
        )
    return _in_stretches(clips)


def _in_stretches(clips: Sequence[Clip]) -> list[Clip]:
    """Cuts between segments that do not overlap where it can."""
    size, stretch, held, reach_s, last = max(len(clips) // _STRETCHES, 1), 0, 0, 0.0, ""
    origins = {}
    for clip in sorted(clips, key=lambda clip: (clip.path, clip.start_s or 0.0)):
        start_s, reach_s = clip.start_s or 0.0, reach_s if clip.path == last else 0.0
        if held >= size * (1 if start_s >= reach_s else 2):
            stretch, held = stretch + 1, 0
        origins[clip.id], held, last = f"stretch {stretch}", held + 1, clip.path
        reach_s = max(reach_s, start_s + clip.seconds - 1e-3)
    return [replace(clip, origin=origins[clip.id]) for clip in clips]
