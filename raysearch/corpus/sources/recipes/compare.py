"""ComParE challenges: `lab/labels.csv` lists the files of `wav/`, whose names begin with their split."""

from dataclasses import replace

from raysearch.audio import uris
from raysearch.corpus.listing import Listing, split_named
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.sources.table import list_table

TABLES = ("lab/labels.csv", "lab/labels.tsv")


def challenge_folder(table: str) -> str | None:
    """The challenge that `table` holds the labels of, if it does."""
    folder = uris.join(table, "../..")
    is_its_table = any(uris.join(folder, name) == table for name in TABLES)
    return folder if is_its_table and uris.is_folder(uris.join(folder, "wav")) else None


def list_challenge(folder: str, table: str, options: CorpusOptions, needs_labels: bool) -> Listing:
    audio_root = options.audio_root or uris.join(folder, "wav")
    listing = list_table(table, options.model_copy(update={"audio_root": audio_root}), needs_labels)
    for entry in listing.entries:
        entry.split = entry.split or split_named(uris.name(entry.uri).partition("_")[0]) or ""
    return replace(listing, source=f"A ComParE challenge, with splits from the file names. {listing.source}")
