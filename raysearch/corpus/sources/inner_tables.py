"""The tables inside a corpus's folder: which of them list its audio, and how they go together."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from raysearch.audio import uris
from raysearch.corpus.corpus import Skipped, Split
from raysearch.corpus.listing import MAX_CLIPS, Listing, some, split_named
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.sources.columns import NoPathsError
from raysearch.corpus.sources.locate import Tree
from raysearch.corpus.sources.sheets import KALDI, TABLE_SUFFIXES, suffix
from raysearch.corpus.sources.table import list_table
from raysearch.errors import RaysearchError

_DEEPEST = 3
_MOST_IN_A_FOLDER = 30
"""More text files than this side by side are transcripts or notes, one for each clip."""
_SHARD = re.compile(r"[-_]\d+-of-\d+(-\w+)?(?=\.\w+$)|(?<=/)\d+(?=\.parquet$)")


def split_in(path: str) -> Split | None:
    """What a name such as `meta/dev_labels.csv` or `test/metadata.csv` says. The file's own name counts first."""
    for name in reversed(posixpath.splitext(path)[0].split("/")):
        if len(splits := {split_named(word) for word in re.split(r"[\W_]+", name)} - {None}) == 1:
            return splits.pop()
    return None


def candidates(files: list[str], suffixes: frozenset[str]) -> list[str]:
    by_folder = defaultdict(list)
    for file in files:
        if file.count("/") <= _DEEPEST and suffix(file) in suffixes:
            by_folder[posixpath.dirname(file), suffix(file)].append(file)
    return [
        file
        for (_, kind), alike in by_folder.items()
        if len(alike) <= _MOST_IN_A_FOLDER or kind == ".parquet"
        for file in alike
        if kind != KALDI or posixpath.basename(file) == "wav.scp"
    ]


def list_inner_tables(tree: Tree, options: CorpusOptions, cache: Path | None) -> tuple[Listing | None, list[str]]:
    """Also returns what is wrong with the tables that might have served."""
    found, problems = {}, []
    present = {uris.join(tree.root, "./" + file) for file in tree.files}
    for file in candidates(tree.files, TABLE_SUFFIXES):
        try:
            listing = list_table(uris.join(tree.root, "./" + file), options, split_in(file) != "test", cache, tree)
        except NoPathsError:
            continue
        except RaysearchError as error:
            problems.append((file, str(error)))
            continue
        is_outside = options.audio_root or suffix(file) in (KALDI, ".parquet")
        if is_outside or any(entry.uri in present for entry in listing.entries):
            found[file] = listing
    if not any(entry.label for listing in found.values() for entry in listing.entries):
        return None, [problem for _, problem in problems]
    chosen = _chosen(tree.root, found)
    if len(chosen) > 1 or split_in(chosen[0]):
        for file, problem in problems:  # Its clips would go missing from a split.
            if split_in(file) and suffix(file) == suffix(chosen[0]):
                raise RaysearchError(problem)
    listing = _joined({file: found[file] for file in chosen})
    if unread := [file for file in found if file not in chosen]:
        listing.warnings.append(f"These tables also list clips, and were not read: {some(unread)}.")
    return listing, [problem for _, problem in problems]


def _chosen(root: str, found: dict[str, Listing]) -> list[str]:
    """A table for each split, or else the one table. Shards of a table go together."""
    wholes = defaultdict(list)
    for file in found:
        wholes[_SHARD.sub("", "/" + file)].append(file)
    by_split: dict[Split | None, dict[frozenset[object], list[str]]] = defaultdict(dict)
    splits = _splits_of(wholes)
    for name, files in wholes.items():
        clips = frozenset((e.uri, e.start_s, e.end_s, e.label) for file in files for e in found[file].entries)
        by_split[splits[name]].setdefault(clips, files)  # A copy in another format adds nothing.
    named = [list(readings.values()) for split, readings in by_split.items() if split]
    rivals = named if len(named) > 1 else [[files for readings in by_split.values() for files in readings.values()]]
    for options in rivals:
        if len(options) > 1:
            raise RaysearchError(
                f"{root} holds tables that differ in their clips or labels: {some(files[0] for files in options)}. "
                "Pass the one that you mean instead of the folder, or move the others away."
            )
    return [file for (files,) in rivals for file in files]


def _splits_of(files: Collection[str]) -> dict[str, Split | None]:
    """Beside a test table, and with no other for dev, `evaluation` is dev."""
    splits = {file: split_in(file) for file in files}
    others = {split for file, split in splits.items() if "eval" not in file.lower()}
    if "test" in others and "dev" not in others:
        splits.update({file: "dev" for file in files if "eval" in file.lower() and splits[file] == "test"})
    return splits


def _joined(tables: dict[str, Listing]) -> Listing:
    first = next(listing for listing in tables.values() if any(entry.label for entry in listing.entries))
    whole = replace(first, entries=[], skipped=[], warnings=[])
    splits = _splits_of(tables)
    are_several = len(set(splits.values())) > 1
    for file, listing in tables.items():
        # FSD50K's `dev.csv` divides itself into train and dev, so a table's own column stands.
        for entry in listing.entries if are_several else ():
            entry.split = entry.split or splits[file] or ""
        whole.entries += listing.entries
        whole.skipped += [Skipped(item.path, f"{file}, {item.reason}") for item in listing.skipped]
        whole.warnings += [warning for warning in listing.warnings if warning not in whole.warnings]
        if listing.labels_hint != first.labels_hint and any(entry.label for entry in listing.entries):
            whole.warnings.append(f"{file} has its labels in '{listing.labels_hint}', not '{first.labels_hint}'.")
    if len(whole.entries) > MAX_CLIPS:
        raise RaysearchError(f"The tables list {len(whole.entries):,} clips; the limit is {MAX_CLIPS:,}.")
    whole.source += f" It is the folder's {some(tables)}; --layout folders ignores that."
    return whole
