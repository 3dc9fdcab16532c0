"""A corpus as one self-describing table, so that another machine reads exactly the same corpus."""

import csv
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from itertools import chain, repeat
from pathlib import Path

from pydantic import TypeAdapter

from raysearch.audio import uris
from raysearch.corpus.corpus import Clip, Corpus, Skipped
from raysearch.corpus.listing import WITHHELD, Entry, Listing
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.sources.sheets import Row
from raysearch.errors import RaysearchError
from raysearch.tasks import Task, named_parts

_HEADER = ["path", "label", "speaker", "split", "fold", "start", "end"]
_HEADER += [f"raysearch_{name}" for name in ("id", "path", "task", "positive", "skipped")]
_ORIGIN, _UNIT, _SCORE_BY = _LATER = [f"raysearch_{name}" for name in ("origin", "unit", "score_by")]
_OTHER = "column:"  # The user's own columns may be called anything, `label` and `split` included.


def write_table(corpus: Corpus, path: Path, locate: Callable[[Clip], str]) -> None:
    """`locate` says where a clip's file will be: absolute, or relative to the table.

    The table reads back to the same fingerprint, ids, task and skipped files, whatever the seed and options.
    """
    others, task = corpus.columns, corpus.task
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow([*_HEADER, *_LATER, *(_OTHER + name for name in others)])
        # The first row says what the task is. That of several parts is too long to repeat.
        kinds = chain([json.dumps(asdict(task)) if named_parts(task) else task.kind], repeat(task.kind))
        for clip, kind in zip(corpus.clips, kinds, strict=False):
            usual = [
                locate(clip),
                clip.label or WITHHELD,
                clip.speaker,
                clip.split,
                clip.fold,
                clip.start_s,
                clip.end_s,
            ]
            ours = [clip.id, clip.path, kind, task.positive, None, clip.origin, clip.unit, corpus.score_by]
            writer.writerow([*usual, *ours, *(clip.columns.get(name) for name in others)])
        for item in corpus.skipped:
            cells = {"raysearch_path": item.path, "raysearch_skipped": item.reason}
            writer.writerow([cells.get(name) for name in _HEADER] + [None] * (len(_LATER) + len(others)))


def is_written_table(header: list[str]) -> bool:
    return header[: len(_HEADER)] == _HEADER


def list_written_table(header: list[str], rows: Iterable[Row], folder: str) -> Listing:
    """The user's options were applied before it was written, so the table's own replace them."""
    listing = Listing(CorpusOptions(), "A table that raysearch wrote.", root=folder, has_origins=True)
    for number, cells in rows:
        try:
            row = dict(zip(header, cells, strict=True))
            if row["raysearch_skipped"]:
                listing.skipped.append(Skipped(row["raysearch_path"], row["raysearch_skipped"]))
                continue
            if not listing.entries:
                kind = row["raysearch_task"]
                listing.task = TypeAdapter(Task).validate_json(kind) if kind.startswith("{") else None
                task = {"task": None if listing.task else kind, "positive": row["raysearch_positive"] or None}
                rest = {"score_by": row.get(_SCORE_BY) or None, "allow_speaker_overlap": True}
                listing.options = CorpusOptions.model_validate(task | rest)
            start_s, end_s = (float(row[name]) if row[name] else None for name in ("start", "end"))
        except ValueError as error:
            raise RaysearchError(f"Row {number} of a table that raysearch wrote has been damaged.") from error
        listing.entries.append(
            Entry(
                row["raysearch_path"],
                uris.join(folder, row["path"]),
                number,
                start_s,
                end_s,
                label=row["label"],
                speaker=row["speaker"],
                split=row["split"],
                fold=row["fold"],
                columns={name.removeprefix(_OTHER): row[name] for name in header if name.startswith(_OTHER)},
                origin=row.get(_ORIGIN, ""),
                unit=row.get(_UNIT, ""),
                id=row["raysearch_id"],
            )
        )
    return listing
