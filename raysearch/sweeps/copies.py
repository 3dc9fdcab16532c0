"""Compares a local sweep with a copy of it elsewhere, so that neither overwrites the other's trials."""

import json
from collections.abc import Mapping
from pathlib import Path

from raysearch.errors import RaysearchError
from raysearch.files import replace_folder
from raysearch.sweeps.store import Store

SETTINGS, JOURNAL = "sweep.json", "trials.jsonl"


def record_files(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in (SETTINGS, JOURNAL) if (folder / name).exists()}


def local_lead(store: Store, there: Mapping[str, bytes], place: str) -> int:
    """Above zero if the local sweep has gone further than the one whose record files are `there`, below if less far.

    Refuses two that cannot be joined.
    """
    here = record_files(store.folder)
    if SETTINGS not in here or SETTINGS not in there:
        return (SETTINGS in here) - (SETTINGS in there)
    advice = "Use another --workdir or --name."
    if len({json.loads(files[SETTINGS])["record"]["uid"] for files in (here, there)}) > 1:
        raise RaysearchError(f"{store.workdir} and {place} hold different sweeps called '{store.name}'. {advice}")
    # The journal only grows, apart from a last line that was cut short.
    ours, theirs = (files.get(JOURNAL, b"").rpartition(b"\n")[0] for files in (here, there))
    if not ours.startswith(theirs) and not theirs.startswith(ours):
        raise RaysearchError(f"'{store.name}' has been continued both in {store.workdir} and on {place}. {advice}")
    return len(ours) - len(theirs)


def adopt(store: Store, fetched: Path, place: str) -> None:
    """Makes a fetched folder the local sweep, unless that would lose trials."""
    if local_lead(store, record_files(fetched), place) > 0:
        raise RaysearchError(f"The local '{store.name}' has more trials than the one on {place}. Nothing was pulled.")
    replace_folder(fetched, store.folder)
