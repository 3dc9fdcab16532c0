"""Which row of a table is its header, and which column means what."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from raysearch.corpus.listing import some
from raysearch.corpus.options import CorpusOptions, flag
from raysearch.corpus.sources.sheets import MAX_TITLE_ROWS, Reading, Row
from raysearch.errors import RaysearchError, suggest

IGNORE = "none"

_WHOSE, _UNIT = (
    "(segment|seg|clip|utt|utterance|event|audio|time|t)?",
    "(in)?(s|secs?|seconds|ms|msecs?|millis(econds)?)?",
)

# Patterns in order of preference, for names as `plain` leaves them.
_USUAL_NAMES = {
    "path": "path filepath audiopath audiofilepath wavpath relativepath file filename audiofile audiofilename wavfile "
    "slicefilename fname audio wav recording clip uri beginfile beginpath",
    "label": "label labels class classname classlabel category emotion target classid score rating diagnosis y",
    "speaker": "speaker speakerid speakername spk spkid subject subjectid participant participantid actor actorid "
    "patient patientid clientid talker "
    "(speaker|spkr?|subject|participant|actor|patient|talker)(id|no|nr|num|number|code)?",
    "split": "split partition set subset",
    "fold": "fold cvfold kfold",
    "start": f"start {_WHOSE}(start|begin|onset)(time)?{_UNIT} [tx]min offset{_UNIT}",
    "end": f"end {_WHOSE}(end|stop)(time)?{_UNIT} [tx]max {_WHOSE}offset(time)?{_UNIT}",
    "duration": f"duration {_WHOSE}(duration|dur){_UNIT}",
    "shifted": "fileoffsets",
}
_PATTERNS = {role: [re.compile(name) for name in names.split()] for role, names in _USUAL_NAMES.items()}
_KNOWN = re.compile("|".join(" ".join(_USUAL_NAMES.values()).split()))


class NoPathsError(RaysearchError):
    """The file is not a table of audio files at all."""


def is_usual(role: str, name: str) -> bool:
    return any(pattern.fullmatch(plain(name)) for pattern in _PATTERNS[role])


def plain(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def find_header(uri: str, readings: Sequence[Reading], options: CorpusOptions) -> tuple[list[str], Iterator[Row]]:
    """The header, and the rows below it. It is the early row, under any reading, that names the most columns."""
    path_names = [plain(options.path_column)] if options.path_column else _USUAL_NAMES["path"].split()
    candidates = []
    for reading in readings:
        for position, (_, cells) in enumerate(islice(reading(), MAX_TITLE_ROWS)):
            names = set(map(plain, cells)) - {""}
            # Under the wrong delimiter, a cell such as "file;" would pass for a name.
            whole = {plain(cell) for cell in cells if not re.search(r"[,;\t|]", cell)}
            rank = (
                not names.isdisjoint(path_names),
                sum(map(bool, map(_KNOWN.fullmatch, whole))),
                -position,
                len(names),
            )
            candidates.append((rank, position, cells, reading))
    if not candidates:
        raise NoPathsError(f"{uri} is empty.")
    _, position, header, reading = max(candidates, key=lambda candidate: candidate[0])
    return header, islice(reading(), position + 1, None)


def find_roles(uri: str, header: list[str], options: CorpusOptions, warnings: list[str]) -> dict[str, int]:
    """The position of the `path` column, and of `label`, `speaker`, `split`, `fold` and the times if they are there."""
    names = [plain(name) for name in header]
    roles: dict[str, int] = {}
    chosen = {role: getattr(options, f"{role}_column", None) for role in _USUAL_NAMES}
    for role, name in chosen.items():
        if name is None or (name.lower() == IGNORE and role != "path"):
            continue
        if plain(name) not in names:
            is_other = role == "path" or not (options.path_column or any(is_usual("path", cell) for cell in header))
            raise (NoPathsError if is_other else RaysearchError)(
                f"{flag(role + '_column')}: {uri} has no column '{name}'. {suggest(name, header)}"
            )
        roles[role] = header.index(name) if name in header else names.index(plain(name))
    for role in (role for role, name in chosen.items() if name is None):
        found = [at for usual in _PATTERNS[role] for at, name in enumerate(names) if usual.fullmatch(name)]
        found = [at for at in dict.fromkeys(found) if at not in roles.values()]
        if not found:
            continue
        roles[role] = found[0]
        is_clear = names[found[0]] == role and names.count(role) == 1
        is_repeated = names.count(names[found[0]]) > 1
        if len(found) > 1 and not is_clear and (role in ("speaker", "split") or (is_repeated and role == "label")):
            warnings.append(
                f"Several columns could be the {role} ({some(header[at] for at in found)}): "
                f"column {found[0] + 1}, '{header[found[0]]}', was taken. Name another with {flag(role + '_column')}."
            )
    if "path" not in roles:
        raise NoPathsError(
            f"{uri} has no column of audio files among: {some(header, 12)}. "
            "Name it with --path-column, or add a header row such as `path,label,speaker`."
        )
    return _with_sound_times(uri, header, roles, options)


def _with_sound_times(uri: str, header: list[str], roles: dict[str, int], options: CorpusOptions) -> dict[str, int]:
    unused = set()
    if "start" not in roles:
        if "end" in roles and options.start_column is None:
            raise RaysearchError(
                f"{uri} has ends of segments, in '{header[roles['end']]}', but no column of starts. "
                "Name it with --start-column, or add --start-column none to take whole files."
            )
        unused = {"duration", "shifted", "end" if options.end_column is None else ""}
    if "end" in roles or options.end_column:
        unused.add("duration")  # It only describes the file.
    if options.start_column:
        unused.add("shifted")
    return {role: at for role, at in roles.items() if role not in unused}
