"""Files such as `testing_list.txt`, which name a split's clips or speakers, one on each line."""

import posixpath
import re

from raysearch.audio import uris
from raysearch.audio.decode import AUDIO_SUFFIXES
from raysearch.corpus.corpus import Split
from raysearch.corpus.listing import Entry, Listing, some
from raysearch.corpus.sources.inner_tables import candidates, split_in
from raysearch.corpus.sources.locate import Tree
from raysearch.corpus.sources.sheets import read_text, suffix
from raysearch.errors import RaysearchError

_SUFFIXES = frozenset({".txt", ".lst", ".list", ".csv", ".tsv", ""})


def apply_split_lists(listing: Listing, tree: Tree) -> None:
    """Clips on no list are train, unless there is a list for train."""
    if listing.options.split_column or any(entry.split for entry in listing.entries):
        return
    lists = {file: split for file in candidates(tree.files, _SUFFIXES) if (split := split_in(posixpath.basename(file)))}
    by_name: dict[str, list[Entry]] = {}
    for entry in listing.entries if lists else ():
        parts = _bare(entry.path).split("/")
        for name in {*("/".join(parts[at:]) for at in range(len(parts))), entry.speaker} - {""}:
            by_name.setdefault(name, []).append(entry)

    used: dict[str, Split] = {}
    for file, split in lists.items():
        lines = [line.strip() for line in read_text(uris.join(tree.root, "./" + file)).splitlines() if line.strip()]
        named = [by_name.get(_bare(line)) or by_name.get(_bare(re.split(r"[\s,;]", line)[0]), []) for line in lines]
        if 2 * sum(map(bool, named)) < len(lines) or not lines:
            listing.warnings.append(f"{file} looks like a split's list, but most of its lines name no clip here.")
            continue
        used[file] = split
        for entry in (entry for entries in named for entry in entries):
            if entry.split not in ("", split):
                raise RaysearchError(
                    f"The lists {some(used)} put {entry.path} in both {entry.split} and {split}. "
                    "Move the lists that you do not mean, or ignore them all with --split-column none."
                )
            entry.split = split
    if used:
        for entry in listing.entries if "train" not in used.values() else ():
            entry.split = entry.split or "train"
        listing.source += f" The splits are from {some(used)}; --split-column none ignores that."


def _bare(path: str) -> str:
    path = path.replace("\\", "/").removeprefix("./")
    return posixpath.splitext(path)[0] if suffix(path) in AUDIO_SUFFIXES else path
