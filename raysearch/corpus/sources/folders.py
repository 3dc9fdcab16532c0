"""A folder's files to entries: by its manifest, by a known corpus's names, or one subfolder a class."""

import re
from itertools import islice
from pathlib import PurePosixPath

from raysearch.audio import uris
from raysearch.audio.decode import AUDIO_SUFFIXES
from raysearch.corpus.listing import MAX_CLIPS, Entry, Listing, some, split_named
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.sources.recipes import baby_chillanto, compare, crema_d, emodb, ravdess
from raysearch.corpus.sources.recipes.recipe import KnownCorpus
from raysearch.corpus.sources.sheets import TABLE_SUFFIXES, suffix
from raysearch.corpus.sources.table import list_table
from raysearch.errors import RaysearchError, suggest

RECIPES = {
    "crema-d": crema_d.RECIPE,
    "ravdess": ravdess.RECIPE,
    "emodb": emodb.RECIPE,
    "baby-chillanto": baby_chillanto.RECIPE,
}
LAYOUTS = ("folders", "compare", *RECIPES)

_MAX_FILES = 4 * MAX_CLIPS  # Transcripts and other files often lie beside the audio.
_MANIFEST = re.compile(r"(manifest|metadata)\.(csv|tsv|xlsx|parquet|jsonl)", re.IGNORECASE)


def list_folder(folder: str, options: CorpusOptions) -> Listing:
    layout = options.layout
    if layout not in (None, *LAYOUTS):
        raise RaysearchError(f"Unknown --layout '{layout}'. {suggest(str(layout), LAYOUTS)}")
    files = _files(folder)
    if layout in (None, "compare") and (table := next((name for name in compare.TABLES if name in files), None)):
        return compare.list_challenge(folder, uris.join(folder, table), options, needs_labels=True)
    if layout == "compare":
        raise RaysearchError(f"--layout compare needs {compare.TABLES[0]} in {folder}.")
    if layout is None and not options.subset and (manifest := next(filter(_MANIFEST.fullmatch, files), None)):
        listing = list_table(uris.join(folder, manifest), options, needs_labels=True)
        listing.source += f" It is the folder's {manifest}; --layout folders ignores it."
        return listing

    listing = Listing(options, entries=_audio(folder, files), labels_hint="class")
    _label_by_folder(listing.entries)
    classes = {entry.label for entry in listing.entries} - {""}
    known = layout or (None if options.label_pattern else _recognise(listing.entries))
    recipe = RECIPES.get(known or "")
    has_own_classes = (
        recipe and len(classes) > 1 and not all(re.fullmatch(recipe.own_folders, c, re.I) for c in classes)
    )
    if recipe and (layout or options.subset or not has_own_classes):
        _apply(recipe, listing)
        return listing
    if recipe:
        listing.warnings.append(
            f"The files are named like {recipe.title}'s, but the folders were taken as the classes. "
            f"To take labels and speakers from the names, add --layout {known}."
        )
    if options.label_pattern:
        listing.labels_hint = "label"
    elif not classes:
        tables = [name for name in files if "/" not in name and suffix(name) in TABLE_SUFFIXES]
        raise RaysearchError(
            f"{folder} has no class folders, so its clips have no labels. Put each class in a folder of its own, "
            "take labels from the file names with --label-pattern, or pass a table"
            + (f" (there is {some(tables)})." if tables else ".")
        )
    listing.source = "A folder, labelled by --label-pattern." if options.label_pattern else "A folder for each class."
    return listing


def list_files(folder: str) -> list[Entry]:
    """Every audio file below `folder`, with no labels."""
    return _audio(folder, _files(folder))


def _files(folder: str) -> list[str]:
    try:
        files = sorted(islice(uris.walk(folder), _MAX_FILES + 1))
    except OSError as error:
        raise RaysearchError(f"{folder} cannot be listed: {error}") from error
    if len(files) > _MAX_FILES:
        raise RaysearchError(f"{folder} is past the limit of {_MAX_FILES:,} files. Pass a table of the clips you want.")
    return files


def _audio(folder: str, files: list[str]) -> list[Entry]:
    audio = [file for file in files if suffix(file) in AUDIO_SUFFIXES]
    if not audio:
        raise RaysearchError(f"{folder} holds no audio files ({' '.join(sorted(AUDIO_SUFFIXES))}).")
    if len(audio) > MAX_CLIPS:
        raise RaysearchError(f"{folder} holds {len(audio):,} audio files; the limit is {MAX_CLIPS:,}.")
    return [Entry(file, uris.join(folder, "./" + file)) for file in audio]


def _label_by_folder(entries: list[Entry]) -> None:
    """Reads `[split/]class/...` and `class/split/...`, below any folders that wrap the whole corpus."""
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
    nested = [trail for trail in trails if trail]
    depth = 0
    while len({trail[depth] for trail in nested}) == 1 and (deeper := [t for t in nested if len(t) > depth + 1]):
        nested, depth = deeper, depth + 1
    for entry, trail in zip(entries, trails, strict=True):
        entry.label = trail[depth] if len(trail) > depth else ""


def _recognise(entries: list[Entry]) -> str | None:
    sample = [PurePosixPath(entry.path) for entry in entries[:: len(entries) // 200 + 1]]
    for layout, recipe in RECIPES.items():
        if 2 * sum(recipe.parse(file) is not None for file in sample) >= len(sample):
            return layout
    return None


def _apply(recipe: KnownCorpus, listing: Listing) -> None:
    subset = listing.options.subset
    if subset and subset not in recipe.subsets:
        choice = suggest(subset, recipe.subsets) if recipe.subsets else "It has none."
        raise RaysearchError(f"{recipe.title} has no --subset '{subset}'. {choice}")
    chosen: dict[tuple[str, str], Entry] = {}
    copies = 0
    # Downloads hold the same take several times, as WAV and MP3 or in two trees. The WAV is kept.
    for entry in sorted(listing.entries, key=lambda entry: suffix(entry.path) != ".wav"):
        file = PurePosixPath(entry.path)
        named = recipe.parse(file)
        if named is None:
            listing.skip(entry, f"not named like the clips of {recipe.title}")
        elif not subset or named.columns[recipe.subsets[subset][0]] == recipe.subsets[subset][1]:
            entry.label, entry.speaker, entry.columns = named.label, named.speaker, named.columns
            copies += chosen.setdefault((named.label, file.stem), entry) is not entry
    if copies:
        listing.warnings.append(f"{copies:,} files repeat a clip in another format or folder; each clip is used once.")
    listing.entries = sorted(chosen.values(), key=lambda entry: entry.path)
    listing.options = listing.options.model_copy(update={"subset": None})  # It has been applied.
    part = f", subset '{subset}'" if subset else ""
    listing.source = f"{recipe.title}{part}, by its file names. {recipe.note}".strip()
