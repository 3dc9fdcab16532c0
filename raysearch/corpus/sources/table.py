"""A table's rows to entries."""

from collections.abc import Sequence
from pathlib import Path

from raysearch.audio import uris
from raysearch.corpus.listing import Entry, Listing, some
from raysearch.corpus.numbers import refuse_ambiguous
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.sources import times
from raysearch.corpus.sources.columns import find_header, find_roles, plain
from raysearch.corpus.sources.locate import Locator, Tree
from raysearch.corpus.sources.parquet import UNPACKED
from raysearch.corpus.sources.regions import expanded
from raysearch.corpus.sources.sheets import KALDI, WORKBOOKS, Reading, readings, suffix
from raysearch.corpus.sources.spare_columns import use_or_point_out
from raysearch.corpus.write import is_written_table, list_written_table
from raysearch.errors import RaysearchError


def list_table(
    uri: str, options: CorpusOptions, needs_labels: bool, cache: Path | None = None, corpus: Tree | None = None
) -> Listing:
    """`corpus` is the folder in which the table was found, if the user named that."""
    ways = readings(uri, options, cache)
    header, rows = find_header(uri, ways, options)
    folder = uris.join(uri, "..")
    if is_written_table(header):
        return list_written_table(header, rows, folder)

    root = uris.absolute(options.audio_root) if options.audio_root else folder
    listing = Listing(options, root=root)
    roles = find_roles(uri, header, options, listing.warnings)
    listing.speaker_column = header[roles["speaker"]] if "speaker" in roles else ""
    if "label" in roles:
        listing.labels_hint = plain(header[roles["label"]])
    elif needs_labels and not options.label_pattern:
        raise RaysearchError(
            f"{uri} has no column of labels among: {some(header, 12)}. "
            "Name it with --label-column, or take labels from the file names with --label-pattern."
        )
    listing.source = "A table. " + ", ".join(f"{role}: '{header[at]}'" for role, at in roles.items()) + "."
    # A table to predict keeps its labels, speakers and splits as well.
    taken = [at for role, at in roles.items() if needs_labels or role in ("path", *times.TIMES)]
    others = {name: at for at, name in enumerate(header) if name not in ("", UNPACKED) and at not in taken}
    units_s = {role: times.unit_s(plain(header[roles[role]])) for role in times.TIMES if role in roles}
    time_cells: list[tuple[str, str]] = []

    for number, cells in rows:
        if cells == header:  # Tables joined end to end repeat it.
            continue
        if any(cells[len(header) :]):
            raise RaysearchError(
                f"{uri}, row {number}: more cells than the header's {len(header)}. "
                "Put values that hold the delimiter, such as decimal commas, in quotation marks."
            )
        cells += [""] * (len(header) - len(cells))
        value = {role: cells[at] for role, at in roles.items()}
        if any("\n" in text or "\r" in text for text in value.values()):
            raise RaysearchError(f"{uri}, row {number}: a cell runs over several lines. Is a quotation mark left open?")
        entry = Entry(
            value["path"].replace("\\", "/").removeprefix("./"),
            cells[-1] if header[-1] == UNPACKED else "",
            number,
            label=value.get("label", ""),
            speaker=value.get("speaker", ""),
            split=value.get("split", ""),
            fold=value.get("fold", ""),
            columns={name: cells[at] for name, at in others.items()},
        )
        if not entry.path:
            listing.skip(entry, "names no file")
            continue
        if units_s:
            place = f"{uri}, row {number}"
            time_cells += [(place, value[role]) for role in units_s]
            entry.start_s, entry.end_s = times.segment(place, value, units_s)
        listing.entries += expanded(entry)
    refuse_ambiguous(time_cells)
    if not listing.entries:
        raise RaysearchError(f"{uri} has a header but lists no files.")

    _locate(listing, root, suffix(uri) == KALDI, None if options.audio_root else corpus)
    if units_s and options.start_column is None and times.are_already_cut(listing.entries):
        listing.warnings.append(
            "Each file is as long as its segment, so the times were taken to refer to the recordings that the files "
            "were cut from, and whole files are used. To apply the times all the same, name --start-column."
        )
        for entry in listing.entries:
            entry.start_s = entry.end_s = None
    use_or_point_out(listing, {role: header[at] for role, at in roles.items()}, only_times=not needs_labels)
    if suffix(uri) in WORKBOOKS and (unread := _sheets_with(header, ways) - 1):
        listing.warnings.append(f"{unread} later sheet(s) with the same columns were not read. Join them into one.")
    return listing


def _locate(listing: Listing, root: str, is_kaldi: bool, corpus: Tree | None) -> None:
    # A Kaldi folder's paths start from its recipe, above `data/train`.
    bases = [root, *([corpus.root] if corpus else []), *[uris.join(root, up) for up in ("..", "../..")] * is_kaldi]
    locator = Locator(bases, rebases=bool(corpus or listing.options.audio_root))
    locator.locate([entry for entry in listing.entries if not entry.uri], corpus or Tree(root))


def _sheets_with(header: list[str], sheets: Sequence[Reading]) -> int:
    """How many sheets have this header, or 1 if it is not their first row."""
    return max(sum(next(sheet(), (0, []))[1] == header for sheet in sheets), 1)
