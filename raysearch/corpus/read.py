"""From what the user typed to clips: list, probe, label, split, check."""

import logging
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from raysearch.audio import uris
from raysearch.audio.decode import AUDIO_SUFFIXES, NOT_FOUND
from raysearch.corpus import checks
from raysearch.corpus.assign import complete_splits, read_given_splits
from raysearch.corpus.corpus import Clip, Corpus, Split
from raysearch.corpus.listing import WITHHELD, Entry, Listing, some, split_named
from raysearch.corpus.numbers import is_no_value, to_text
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.probe import Probe, Prober, on_threads, probe_entries
from raysearch.corpus.recordings import with_origins
from raysearch.corpus.sources.columns import IGNORE
from raysearch.corpus.sources.folders import list_files, list_folder
from raysearch.corpus.sources.locate import likely_cause
from raysearch.corpus.sources.recipes import compare
from raysearch.corpus.sources.sheets import TABLE_SUFFIXES, suffix
from raysearch.corpus.sources.table import list_table
from raysearch.corpus.targets import final_task, read_targets, with_columns_of
from raysearch.corpus.units import name_units
from raysearch.errors import RaysearchError
from raysearch.tasks import Task

# More missing files than both of these is a wrong folder, not a few lost clips.
MISSING_SHARE, MISSING_FILES = 0.1, 3

_log = logging.getLogger(__name__)
_UNPROBED = Probe()


def read_corpus(
    data: str | Path,
    options: CorpusOptions | None = None,
    seed: int = 0,
    cache: Path | None = None,
    strict: bool = True,
    for_training: bool = True,
    is_format_1: bool = False,
    like: Task | None = None,
    prober: Prober = on_threads,
) -> Corpus:
    """Reads a table or a folder, local or at a URI.

    `cache` is a folder that remembers what decoding each clip showed. Without `strict`, what would stop a sweep
    becomes a warning. Without `for_training`, one class is enough and clips that have no split are test.
    `is_format_1` gives the splits that a sweep of that format was stored with: they ignore recordings.
    `like` is a model's task, as which the labels are then read.
    """
    options = options or CorpusOptions()
    listing = _list_labelled(uris.absolute(str(data)), with_columns_of(like, options) if like else options, cache)
    listing.strict = strict
    _name_entries(listing.entries)
    _apply_options(listing.entries, listing.options, is_format_1)
    score_by = name_units(listing)
    probes = _probe(listing, cache, prober)

    given = read_given_splits(listing)
    deciding = [entry for entry in listing.entries if entry.split != "test" or not for_training]
    task, on_labels = read_targets(listing, deciding or listing.entries, like)
    if for_training:
        _skip_unplaced(listing, has_splits=bool(given))
        clips = [_clip(entry, probes[entry.id]) for entry in listing.entries]
        checks.check_speaker_overlap(listing, clips)
        clips, ties = (clips, "") if listing.has_origins or is_format_1 else with_origins(listing, clips)
        clips, made = complete_splits(listing, clips, task, seed)
        on_splits = f"{given} {made}".strip() + (f" Clips of one recording were told by: {ties}." if ties else "")
    else:
        clips = [_clip(entry, probes[entry.id], "test") for entry in listing.entries]
        on_splits = given or "None were made."

    known = [clip for clip in clips if clip.split != "test" or not for_training] or clips
    task = like or final_task(listing, task, [clip.label for clip in known if clip.label is not None], for_training)
    if score_by:
        checks.check_units(listing, clips, score_by)
    warnings = [*listing.warnings, *checks.audio_warnings(clips), *checks.label_warnings(clips, task)]
    if len(skipped := listing.skipped) > MISSING_SHARE * (total := len(clips) + len(skipped)):
        warnings.append(
            f"{len(skipped):,} of {total:,} clips were skipped, first {skipped[0].path}: {skipped[0].reason}."
        )
    if for_training:
        warnings += checks.split_warnings(clips, task)
    understood = {"source": listing.source, "labels": on_labels, "splits": on_splits}
    return Corpus(clips, task, listing.skipped, warnings, understood, score_by)


def list_audio(inputs: Sequence[str | Path], options: CorpusOptions | None = None) -> list[Clip]:
    """The clips that files, folders and tables name, in order. No label is needed."""
    options = options or CorpusOptions()
    listings = [_list_unlabelled(str(item), options, None) for item in inputs]
    entries = [entry for listing in listings for entry in listing.entries]
    _name_entries(entries)
    _apply_options(entries, options)
    speaker_column = next((listing.speaker_column for listing in listings if listing.speaker_column), "")
    name_units(Listing(options, entries=entries, speaker_column=speaker_column))
    return [_clip(entry) for entry in entries]


def read_unlabelled(data: str | Path, cache: Path | None = None) -> list[Clip]:
    """The usable clips of a folder or table, with digests and durations but no labels. Logs those it skips."""
    listing = Listing(CorpusOptions(), entries=_list_unlabelled(str(data), CorpusOptions(), cache).entries)
    _name_entries(listing.entries)
    probes = _probe(listing, cache)
    if listing.skipped:
        _log.warning("Skipped unlabelled audio: %s", some(f"{item.path} ({item.reason})" for item in listing.skipped))
    for entry in listing.entries:
        entry.label = entry.split = ""
    return [_clip(entry, probes[entry.id]) for entry in listing.entries]


def _list_labelled(uri: str, options: CorpusOptions, cache: Path | None) -> Listing:
    if _is_folder(uri):
        listing = list_folder(uri, options, cache)
    elif suffix(uri) in AUDIO_SUFFIXES:
        raise RaysearchError(f"{uri} is one audio file. A corpus is a table of files and labels, or a folder.")
    elif options.layout not in (None, "compare"):
        raise RaysearchError(f"--layout describes a folder, and {uri} is not one.")
    else:
        listing = _list_table(uri, options, True, cache)
    if listing.options.subset:
        raise RaysearchError("--subset needs a folder of CREMA-D or RAVDESS files, and this is neither.")
    return listing


def _list_unlabelled(item: str, options: CorpusOptions, cache: Path | None) -> Listing:
    uri = uris.absolute(item)
    if _is_folder(uri):
        entries = list_folder(uri, options, cache).entries if options.layout or options.subset else list_files(uri)
        for entry in entries:
            entry.path = entry.uri if uris.is_remote(uri) else posixpath.join(item, entry.path)
        return Listing(options, entries=entries)
    if suffix(uri) in TABLE_SUFFIXES:
        # Columns that a model's training table had need not be in this one.
        kept = CorpusOptions(
            **options.model_dump(include={"path_column", "start_column", "end_column", "speaker_column", "audio_root"})
        )
        listing = _list_table(uri, kept, False, cache)
        if listing.skipped:
            _log.warning("Skipped in %s: %s", item, some(f"{each.path} {each.reason}" for each in listing.skipped))
        for warning in listing.warnings:
            _log.warning("%s", warning)
        return listing
    return Listing(options, entries=[Entry(item, uri)])


def _list_table(uri: str, options: CorpusOptions, needs_labels: bool, cache: Path | None) -> Listing:
    if folder := compare.challenge_folder(uri):
        return compare.list_challenge(folder, uri, options, needs_labels)
    return list_table(uri, options, needs_labels, cache)


def _is_folder(uri: str) -> bool:
    try:
        return uris.is_folder(uri)
    except OSError as error:
        raise RaysearchError(f"{uri} cannot be read: {error}") from error


def _name_entries(entries: Sequence[Entry]) -> None:
    """An id is the path and the segment, numbered where a table repeats them."""
    uses: Counter[str] = Counter()
    for entry in entries:
        entry.path = entry.path.encode(errors="replace").decode()
        name = entry.id or entry.path
        if not entry.id and (entry.start_s or entry.end_s is not None):
            name += f"#{to_text(entry.start_s or 0.0)}-{'' if entry.end_s is None else to_text(entry.end_s)}"
        entry.id = name
        while uses[entry.id]:
            uses[name] += 1
            entry.id = f"{name}~{uses[name]}"
        uses[entry.id] += 1


def _apply_options(entries: Sequence[Entry], options: CorpusOptions, is_format_1: bool = False) -> None:
    for role in ("speaker", "split"):
        if (getattr(options, f"{role}_column") or "").lower() == IGNORE:
            for entry in entries:
                setattr(entry, role, "")
    for role, pattern in (("label", options.label_pattern), ("speaker", options.speaker_pattern)):
        if pattern is None or not entries:
            continue
        search = re.compile(pattern).search
        for entry in entries:
            match = search(entry.path if "/" in pattern else posixpath.basename(entry.path))
            group = match and (role if role in match.re.groupindex else min(match.re.groups, 1))
            setattr(entry, role, (match[group or 0] or "") if match else "")
        if not any(getattr(entry, role) for entry in entries):
            raise RaysearchError(f"--{role}-pattern '{pattern}' matches no file name, such as '{entries[0].path}'.")
    for entry in entries:
        # macOS spells an accent as two characters, and Windows as one.
        entry.label = unicodedata.normalize("NFC", entry.label.encode(errors="replace").decode()).strip()
        entry.speaker = "" if entry.speaker == WITHHELD else unicodedata.normalize("NFKC", entry.speaker).strip()
        if _names_nobody(entry.speaker) and not is_format_1:
            entry.speaker = ""


def _names_nobody(speaker: str) -> bool:
    is_a_name = speaker in ("Na", "Nan", "Nat", "nat")
    return (is_no_value(speaker) and not is_a_name) or speaker.lower() in ("unknown", "n.a.", "<na>", "--")


def _probe(listing: Listing, cache: Path | None, prober: Prober = on_threads) -> dict[str, Probe]:
    """Leaves only the usable entries in `listing`, and returns their probes by id."""
    entries, listing.entries = listing.entries, []
    probes = dict(zip((entry.id for entry in entries), probe_entries(entries, cache, prober), strict=True))
    for entry in entries:
        if problem := probes[entry.id].problem:
            listing.skip(entry, problem)
        elif entry.uri.encode(errors="replace").decode() != entry.uri:
            listing.skip(entry, "its name is not valid UTF-8: rename it")
        else:
            listing.entries.append(entry)

    missing = [entry for entry in entries if probes[entry.id].problem == NOT_FOUND]
    if missing and (not listing.entries or len(missing) > max(MISSING_SHARE * len(entries), MISSING_FILES)):
        cause = likely_cause(missing[0].path, listing.root) if listing.root else ""
        problem = (
            f"The files of {len(missing):,} of {len(entries):,} clips are missing, first {missing[0].place}. {cause}"
        )
        if not listing.entries:
            raise RaysearchError(problem)
        listing.refuse(problem)
    if not listing.entries:
        raise RaysearchError(f"No clip is usable. {some((f'{s.path}: {s.reason}' for s in listing.skipped), 3)}")
    return probes


def _skip_unplaced(listing: Listing, has_splits: bool) -> None:
    """Skips the clips that can neither be learnt from nor belong to test."""
    entries, listing.entries = listing.entries, []
    for entry in entries:
        is_test = entry.split == "test" or (not has_splits and entry.label == WITHHELD)
        if has_splits and not entry.split:
            listing.skip(entry, "has no split, though other clips do")
        elif entry.label in ("", WITHHELD) and not is_test:
            listing.skip(entry, "has no label")
        else:
            listing.entries.append(entry)
    if all(entry.label in ("", WITHHELD) for entry in listing.entries):
        raise RaysearchError("No clip has both a label and a split. Fill them in, or use --split-column none.")


def _clip(entry: Entry, probe: Probe = _UNPROBED, default_split: Split | None = None) -> Clip:
    return Clip(
        id=entry.id,
        path=entry.path,
        uri=entry.uri,
        start_s=entry.start_s,
        end_s=entry.end_s,
        digest=probe.digest,
        seconds=probe.seconds,
        label=None if entry.label in ("", WITHHELD) else entry.label,
        speaker=entry.speaker or None,
        split=split_named(entry.split) or default_split,
        fold=int(entry.fold) if entry.fold.isdecimal() else None,
        columns=entry.columns,
        sound=probe.sound,
        recording=probe.recording,
        origin=entry.origin,
        traits=probe.traits,
        unit=entry.unit or None,
    )
