"""Compares a local sweep with a copy of it elsewhere, so that neither overwrites the other's trials."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from raysearch.errors import RaysearchError
from raysearch.files import replace_folder
from raysearch.records import TRIALS_FILE
from raysearch.sweeps.store import SETTINGS, Store

RECORD_FILES = SETTINGS, TRIALS_FILE
"""Between them they tell which sweep a copy is of, and how far it has gone."""


def _record_files(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in RECORD_FILES if (folder / name).exists()}


def local_lead(store: Store, there: Mapping[str, bytes], place: str) -> int:
    """Above zero if the local sweep has gone further than the one whose record files are `there`, below if less far.

    Refuses two that cannot be joined.
    """
    here = _record_files(store.folder)
    if SETTINGS not in here or SETTINGS not in there:
        return (SETTINGS in here) - (SETTINGS in there)
    advice = "Use another --workdir or --name."
    if len({json.loads(files[SETTINGS])["record"]["uid"] for files in (here, there)}) > 1:
        raise RaysearchError(f"{store.workdir} and {place} hold different sweeps called '{store.name}'. {advice}")
    # The journal only grows, apart from a last line that was cut short.
    ours, theirs = (files.get(TRIALS_FILE, b"").rpartition(b"\n")[0] for files in (here, there))
    if not ours.startswith(theirs) and not theirs.startswith(ours):
        raise RaysearchError(f"'{store.name}' has been continued both in {store.workdir} and on {place}. {advice}")
    return len(ours) - len(theirs)


@contextmanager
def pulling(store: Store, place: str) -> Iterator[Path]:
    """A folder to fetch a copy into. It then becomes the local sweep, unless that would lose trials."""
    draft = store.folder.with_name(f".{store.name}.pulled")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        yield draft
        if local_lead(store, _record_files(draft), place) > 0:
            raise RaysearchError(
                f"The local '{store.name}' has more trials than the one on {place}. Nothing was pulled."
            )
        replace_folder(draft, store.folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
