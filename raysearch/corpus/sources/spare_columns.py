"""Columns that got no role by their names, but plainly hold splits, times, speakers or labels."""

import re
from collections import defaultdict
from itertools import pairwise

from raysearch.corpus.listing import Listing, some, split_named
from raysearch.corpus.numbers import is_no_value, to_number, to_seconds
from raysearch.corpus.options import flag
from raysearch.corpus.sources.columns import is_usual, plain

_HINTS = {
    "start": r"start|begin|onset|offset|^(end|stop)(?!ing)|(end|stop)(time|sec|ms|sample|frame|$)|^(time|timestamp|t)$",
    "split": r"split|partition|^is(train|test|val|dev)|^(train|test|valid|validation|dev)$|train.*test|holdout",
    "fold": r"fold(?!er)",
    "speaker": r"speaker|spk|^(user|person|child|infant|baby|singer|subj)(id)?$",
}
_LABEL_HINT = r"label|class|categor|emotion|target|diagnos|species"
_WEAK_LABELS = ("score", "rating", "target", "y", "category")
_ABOUT_THE_SPEAKER = r"sex|gender|age|accent|locale|language|annotat|channel|view|freq"
_MOST_CLASSES = 50
_SAMPLED_ROWS = 1000


def use_or_point_out(listing: Listing, taken: dict[str, str], only_times: bool) -> None:
    """`taken` holds the name of each role's column."""
    options, entries = listing.options, listing.entries
    spare = {name: {entry.columns[name] for entry in entries} - {""} for name in entries[0].columns}
    unset = {role for role in _HINTS if role not in taken and getattr(options, f"{role}_column") is None}
    if options.speaker_pattern:
        unset.discard("speaker")
    if only_times:
        unset &= {"start"}

    splitting = [name for name, values in spare.items() if _are_splits(values)]
    if splitting and "split" in unset:
        name = splitting.pop(0)
        for entry in entries:
            entry.split = entry.columns.pop(name)
        listing.source += f" The values of '{name}' show that it is the split."
        unset.remove("split")
        del spare[name]
    if splitting and options.split_column is None and not only_times:
        listing.warnings.append(f"{some(map(repr, splitting))} could also be the split. Name it with --split-column.")

    if "start" in unset and (pair := _times_of_repeated_files(listing, list(spare))):
        listing.refuse(
            f"Files are listed more than once, and the columns '{pair[0]}' and '{pair[1]}' look like segments' times. "
            f"Add --start-column '{pair[0]}' --end-column '{pair[1]}', or --start-column none to take whole files."
        )
        unset.remove("start")
    for role in sorted(unset):
        hinted = [name for name, values in spare.items() if len(values) > 1 and re.search(_HINTS[role], plain(name))]
        if role == "start":
            hinted = [name for name in hinted if all(is_no_value(v) or to_seconds(v) is not None for v in spare[name])]
        if hinted:
            listing.warnings.append(
                f"The column {some(map(repr, hinted))} was not used, but may hold each clip's {role}. "
                f"Name it with {flag(role + '_column')}, or confirm with {flag(role + '_column')} none."
            )
    if "label" in taken and options.label_column is None and not options.label_pattern and not only_times:
        _point_out_labels(listing, taken["label"], spare)


def _are_splits(values: set[str]) -> bool:
    splits = {split_named(value) for value in values if not is_no_value(value)} if len(values) < 10 else {None}
    return None not in splits and "train" in splits and len(splits) > 1


def _times_of_repeated_files(listing: Listing, names: list[str]) -> tuple[str, str] | None:
    """Two neighbouring columns of numbers, the second always larger, that tell one file's rows apart."""
    entries = listing.entries[:_SAMPLED_ROWS]
    for first, second in pairwise(names):
        spans = [(to_seconds(entry.columns[first]), to_seconds(entry.columns[second])) for entry in entries]
        if all(start is not None and end is not None and 0 <= start < end for start, end in spans):
            by_file = defaultdict(set)
            for entry, span in zip(entries, spans, strict=True):
                by_file[entry.uri].add(span)
            if len(by_file) < sum(map(len, by_file.values())) and not re.search(r"freq|hz|id$", plain(first)):
                return first, second
    return None


def _point_out_labels(listing: Listing, taken: str, spare: dict[str, set[str]]) -> None:
    def holds_classes(name: str, values: set[str]) -> bool:
        are_few = len(values) <= min(_MOST_CLASSES, len(listing.entries) / 2)
        return are_few and not re.search(_ABOUT_THE_SPEAKER, plain(name)) and all(to_number(v) is None for v in values)

    others = [
        name
        for name, values in spare.items()
        if len(values) > 1
        and (
            is_usual("label", name)
            or re.search(_LABEL_HINT, plain(name))
            or (plain(taken) in _WEAK_LABELS and holds_classes(name, values))
        )
    ]
    if others:
        listing.warnings.append(
            f"Several columns could be the label: '{taken}' was taken, and not {some(map(repr, others))}. "
            "Name one with --label-column."
        )
