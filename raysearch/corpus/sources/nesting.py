"""What the folders above each file say: its split, fold, class and speaker."""

import re
from collections import defaultdict
from collections.abc import Sequence

from raysearch.corpus.listing import Entry, Listing, some, split_named
from raysearch.errors import RaysearchError

ORDERS = ("speaker/class", "class/speaker")
_FOLD = re.compile(r"fold[ _-]?(\d+)", re.IGNORECASE)
_SPEAKER_ID = re.compile(r"\d{3,}|0\d+|(s|p|m|f|id|sp|spk|speaker|subj|subject|actor|patient|user)[ _-]?\d+\w?", re.I)
_BATCH = re.compile(r"(take|batch|part|session|day|rec(ording)?|run|set)[ _-]?\d+|\d{4}[-_]\d\d([-_]\d\d)?", re.I)
_LEAST_SPEAKERS = 3


def label_by_folder(entries: Sequence[Entry]) -> list[str]:
    """Reads `[split/]class/...` and `class/split/...`, below any folders that wrap the whole corpus.

    Returns each entry's folder within its class's.
    """
    trails = [entry.path.split("/")[:-1] for entry in entries]
    for depth in range(max(map(len, trails))):
        names = {trail[depth] for trail in trails if len(trail) > depth}
        splits = set(map(split_named, names))
        # A lone `train` among `bus` and `car` is a class.
        if None not in splits or len(splits - {None}) > 1:
            for entry, trail in zip(entries, trails, strict=True):
                if len(trail) > depth and split_named(trail[depth]):
                    entry.split = trail.pop(depth)
            break
    for entry, trail in zip(entries, trails, strict=True):
        if folder := next(filter(_FOLD.fullmatch, trail), None):
            entry.fold = _FOLD.sub(r"\1", folder)
            trail.remove(folder)
    nested = [trail for trail in trails if trail]
    depth = 0
    while len({trail[depth] for trail in nested}) == 1 and (deeper := [t for t in nested if len(t) > depth + 1]):
        nested, depth = deeper, depth + 1
    for entry, trail in zip(entries, trails, strict=True):
        entry.label = trail[depth] if len(trail) > depth else ""
    return [trail[depth + 1] if len(trail) > depth + 1 else "" for trail in trails]


def read_two_levels(listing: Listing, inner: Sequence[str]) -> None:
    """Where the same inner folders recur in the outer ones, either level could be the class."""
    layout = listing.options.layout
    order = layout if layout in ORDERS else None if layout else _likely_order(listing, inner)
    if order is None:
        return
    if not any(inner):
        raise RaysearchError(f"--layout {order} needs two levels of folders, and there is one.")
    for entry, folder in zip(listing.entries, inner, strict=True):
        entry.speaker, entry.label = (entry.label, folder) if order == ORDERS[0] else (folder, entry.label)
    listing.source = f"Two levels of folders, read as {order}."


def _likely_order(listing: Listing, inner: Sequence[str]) -> str | None:
    parents = defaultdict(set)
    for entry, folder in zip(listing.entries, inner, strict=True):
        parents[folder].add(entry.label)
    recurring = {folder for folder, outer in parents.items() if folder and len(outer) > 1}
    outers, inners = sorted({entry.label for entry in listing.entries} - {""}), sorted(parents.keys() - {""})
    if len(inners) < 2 or 2 * sum(folder in recurring for folder in inner) <= len(inner):
        return None
    outer_ids, inner_ids = (all(map(_SPEAKER_ID.fullmatch, names)) for names in (outers, inners))
    if outer_ids and not any(re.search(r"\d", name) for name in inners):
        return ORDERS[0]
    if inner_ids and not outer_ids:
        return ORDERS[1] if len(inners) >= _LEAST_SPEAKERS else None
    if not outer_ids and all(map(_BATCH.fullmatch, inners)):
        return None
    raise RaysearchError(
        f"The classes could be the outer folders ({some(outers, 3)}) or the inner ones ({some(inners, 3)}). Add "
        "--layout class/speaker or --layout speaker/class; or --layout folders if the inner ones mean nothing."
    )
