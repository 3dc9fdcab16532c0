"""A table's rows to entries."""

from raysearch.audio import uris
from raysearch.corpus.listing import Entry, Listing, some
from raysearch.corpus.numbers import is_no_value, refuse_ambiguous, to_seconds
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.sources.columns import find_header, find_roles, plain
from raysearch.corpus.sources.locate import Locator
from raysearch.corpus.sources.sheets import readings
from raysearch.corpus.write import is_written_table, list_written_table
from raysearch.errors import RaysearchError

_TIMES = ("start", "end", "duration")


def list_table(uri: str, options: CorpusOptions, needs_labels: bool) -> Listing:
    header, rows = find_header(uri, readings(uri), options)
    folder = uris.join(uri, "..")
    if is_written_table(header):
        return list_written_table(header, rows, folder)

    root = uris.absolute(options.audio_root) if options.audio_root else folder
    listing = Listing(options, root=root)
    roles = find_roles(uri, header, options, listing.warnings)
    if "label" in roles:
        listing.labels_hint = plain(header[roles["label"]])
    elif needs_labels and not options.label_pattern:
        raise RaysearchError(
            f"{uri} has no column of labels among: {some(header, 12)}. "
            "Name it with --label-column, or take labels from the file names with --label-pattern."
        )
    listing.source = "A table. " + ", ".join(f"{role}: '{header[at]}'" for role, at in roles.items()) + "."
    others = {name: at for at, name in enumerate(header) if name and at not in roles.values()}
    units = {role: 1e-3 if plain(header[roles[role]]).endswith("ms") else 1.0 for role in _TIMES if role in roles}
    times: list[tuple[str, str]] = []
    locator = Locator(root, rebases=options.audio_root is not None)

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
        path = value["path"].replace("\\", "/").removeprefix("./")
        entry = Entry(
            path,
            locator.locate(path),
            number,
            label=value.get("label", ""),
            speaker=value.get("speaker", ""),
            split=value.get("split", ""),
            fold=value.get("fold", ""),
            columns={name: cells[at] for name, at in others.items()},
        )
        if not path:
            listing.skip(entry, "names no file")
            continue
        if units:
            place = f"{uri}, row {number}"
            times += [(place, value[role]) for role in units]
            seconds = {role: _seconds(place, role, value[role], unit) for role, unit in units.items()}
            entry.start_s, entry.end_s = seconds.get("start"), seconds.get("end")
            if (duration := seconds.get("duration")) is not None:
                entry.end_s = (entry.start_s or 0.0) + duration
        listing.entries.append(entry)
    refuse_ambiguous(times)
    if not listing.entries:
        raise RaysearchError(f"{uri} has a header but lists no files.")
    return listing


def _seconds(place: str, role: str, text: str, unit: float) -> float | None:
    if is_no_value(text):
        return None
    seconds = to_seconds(text)
    if seconds is None:
        raise RaysearchError(
            f"{place}: the {role} '{text}' is not a time. Write seconds or h:mm:ss, "
            "or rename the column if it does not mark a segment."
        )
    return round(seconds * unit, 6)
