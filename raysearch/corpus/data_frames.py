"""A pandas DataFrame as a corpus. It is written as a table, and then read as any other."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.sources.columns import is_usual
from raysearch.files import write_atomically


class Table(NamedTuple):
    path: str
    options: CorpusOptions


def is_data_frame(data: object) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


@contextmanager
def as_table(data: Any, options: CorpusOptions, keep_in: Path | None = None) -> Iterator[Table]:
    """A path passes through. A frame's paths start from the working directory, and a list is several labels."""
    if not is_data_frame(data):
        yield Table(os.fspath(data), options)
        return
    frame, separator = data.reset_index() if any(data.index.names) else data, options.label_separator or "|"
    listing = [name for name, cells in frame.items() if cells.dtype == object and cells.map(_is_list).any()]
    frame = frame.copy()
    for name in listing:
        frame[name] = frame[name].map(lambda cell: separator.join(map(str, cell)) if _is_list(cell) else cell)
    has_lists = any(name == options.label_column or is_usual("label", str(name)) for name in listing)
    # Whole numbers with gaps are floats to pandas, and the class 1 is not the class 1.0.
    text = frame.convert_dtypes().to_csv(index=False)
    changes = {"audio_root": options.audio_root or str(Path.cwd())} | (
        {"label_separator": separator} if has_lists else {}
    )
    with ExitStack() as stack:
        folder = keep_in or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        path = folder / hashlib.sha256(text.encode()).hexdigest()[:16] / "dataframe.csv"
        write_atomically(path, text)
        yield Table(str(path), options.model_copy(update=changes))


def _is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple | set | np.ndarray)
