"""Label cells that hold JSON: a list of labels, or the regions that Label Studio exports."""

import json
from dataclasses import replace
from typing import Any

from raysearch.corpus.listing import Entry
from raysearch.errors import RaysearchError


def expanded(entry: Entry) -> list[Entry]:
    """A clip for each region. Any other entry stays one clip."""
    try:
        cell = json.loads(entry.label) if entry.label.startswith(("[", "{")) else None
    except (ValueError, RecursionError):
        cell = None
    if cell is None:
        return [entry]
    if isinstance(cell, dict) and "choices" in cell:
        cell = cell["choices"]
    if isinstance(cell, list) and not any(isinstance(item, dict | list) for item in cell):
        return [replace(entry, label=_joined(cell))]
    try:
        return [
            replace(
                entry,
                start_s=round(float(region["start"]), 6),
                end_s=round(float(region["end"]), 6),
                label=_joined(region["labels"]),
                columns=dict(entry.columns),
            )
            for region in (cell if isinstance(cell, list) else [cell])
        ]
    except (KeyError, TypeError, ValueError):
        raise RaysearchError(
            f"The label of {entry.place} is JSON, but neither a list of labels nor regions with start, end and labels."
        ) from None


def _joined(labels: Any) -> str:
    return labels if isinstance(labels, str) else ",".join(map(str, labels))
