"""A folder's files to entries: by its tables, by a known corpus's names, or one subfolder a class."""

import re
from pathlib import Path, PurePosixPath

from raysearch.audio import uris
from raysearch.audio.decode import AUDIO_SUFFIXES
from raysearch.corpus.listing import MAX_CLIPS, Entry, Listing, some
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.sources.inner_tables import list_inner_tables
from raysearch.corpus.sources.locate import Tree
from raysearch.corpus.sources.nesting import ORDERS, label_by_folder, read_two_levels
from raysearch.corpus.sources.recipes import baby_chillanto, compare, crema_d, emodb, ravdess
from raysearch.corpus.sources.recipes.recipe import KnownCorpus
from raysearch.corpus.sources.sheets import TABLE_SUFFIXES, suffix
from raysearch.corpus.sources.split_lists import apply_split_lists
from raysearch.corpus.sources.table import list_table
from raysearch.errors import RaysearchError, suggest

RECIPES = {
    "crema-d": crema_d.RECIPE,
    "ravdess": ravdess.RECIPE,
    "emodb": emodb.RECIPE,
    "baby-chillanto": baby_chillanto.RECIPE,
}
LAYOUTS = ("folders", *ORDERS, "tables", "compare", *RECIPES)

_MOST_FILES = 0.9
_MANIFEST = re.compile(r"(manifest|metadata)\.(csv|tsv|xlsx|parquet|jsonl)", re.IGNORECASE)


def list_folder(folder: str, options: CorpusOptions, cache: Path | None = None) -> Listing:
    layout, tree = options.layout, Tree(folder)
    if layout not in (None, *LAYOUTS):
        raise RaysearchError(f"Unknown --layout '{layout}'. {suggest(str(layout), LAYOUTS)}")
    if layout in (None, "compare") and (table := next((name for name in compare.TABLES if name in tree.files), None)):
        return compare.list_challenge(folder, uris.join(folder, table), options, needs_labels=True)
    if layout == "compare":
        raise RaysearchError(f"--layout compare needs {compare.TABLES[0]} in {folder}.")
    may_have_tables = layout in (None, "tables") and not options.subset
    if may_have_tables and (manifest := next(filter(_MANIFEST.fullmatch, tree.files), None)):
        listing = list_table(uris.join(folder, manifest), options, True, cache, tree)
        listing.source += f" It is the folder's {manifest}; --layout folders ignores it."
    else:
        is_searched = may_have_tables and (layout or not options.label_pattern)
        from_tables, problems = list_inner_tables(tree, options, cache) if is_searched else (None, [])
        if from_tables and not (layout or options.label_column):
            _refuse_a_second_reading(from_tables, tree)
        if not from_tables and (layout == "tables" or options.label_column):
            raise RaysearchError(problems[0] if problems else f"{folder} holds no table that lists its audio.")
        listing = from_tables or _list_by_names(tree, options, problems)
    apply_split_lists(listing, tree)
    return listing


def _refuse_a_second_reading(from_tables: Listing, tree: Tree) -> None:
    """Folders that are neither the table's classes nor its speakers, or that hold much else, may be what is meant."""
    entries = _audio(tree) if any(suffix(file) in AUDIO_SUFFIXES for file in tree.files) else []
    inner = label_by_folder(entries) if entries else []
    listed = {entry.uri: entry for entry in from_tables.entries if entry.label}
    shared = [(entry.label, listed[entry.uri]) for entry in entries if entry.uri in listed and entry.label]
    folders = sorted({folder for folder, _ in shared})
    if len(folders) < 2 or any(inner) or all(re.search(r"\d", folder) for folder in folders):
        return
    are_classes = len({(folder, row.label) for folder, row in shared}) == len(folders)
    are_speakers = len({(folder, row.speaker) for folder, row in shared if row.speaker}) == len(folders)
    is_whole = len(shared) >= _MOST_FILES * sum(entry.label in folders for entry in entries)
    if not (is_whole if are_classes else are_speakers):
        labels = some(sorted({row.label for row in listed.values()}), 3)
        raise RaysearchError(
            f"{tree.root} can be read in two ways. By its tables, {len(from_tables.entries):,} clips have the labels "
            f"{labels}: add --layout tables. "
            f"By its folders, {len(entries):,} have {some(folders, 3)}: add --layout folders."
        )


def _list_by_names(tree: Tree, options: CorpusOptions, problems: list[str]) -> Listing:
    """`problems` are those of the folder's tables."""
    if problems and not any(suffix(file) in AUDIO_SUFFIXES for file in tree.files):
        raise RaysearchError(problems[0])
    listing, layout = Listing(options, entries=_audio(tree), labels_hint="class"), options.layout
    inner = label_by_folder(listing.entries)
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
    listing.warnings += [f"A table was not read. {problem}" for problem in problems[:3]]
    if options.label_pattern:
        listing.labels_hint, listing.source = "label", "A folder, labelled by --label-pattern."
        return listing
    if problems and len(classes) < 2:
        raise RaysearchError(problems[0])
    if not classes:
        tables = [name for name in tree.files if "/" not in name and suffix(name) in TABLE_SUFFIXES]
        raise RaysearchError(
            f"{tree.root} has no class folders, so its clips have no labels. Put each class in a folder of its own, "
            "take labels from the file names with --label-pattern, or pass a table"
            + (f" (there is {some(tables)})." if tables else ".")
        )
    listing.source = "A folder for each class."
    read_two_levels(listing, inner)
    return listing


def list_files(folder: str) -> list[Entry]:
    """Every audio file below `folder`, with no labels."""
    return _audio(Tree(folder))


def _audio(tree: Tree) -> list[Entry]:
    folder = tree.root
    audio = [file for file in tree.files if suffix(file) in AUDIO_SUFFIXES]
    if not audio:
        raise RaysearchError(f"{folder} holds no audio files ({' '.join(sorted(AUDIO_SUFFIXES))}).")
    if len(audio) > MAX_CLIPS:
        raise RaysearchError(f"{folder} holds {len(audio):,} audio files; the limit is {MAX_CLIPS:,}.")
    return [Entry(file, uris.join(folder, "./" + file)) for file in audio]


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
