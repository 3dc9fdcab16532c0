"""Learnt representations as Parquet, or as CSV and ARFF with auDeep's columns."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from raysearch.corpus.corpus import Clip
from raysearch.corpus.numbers import to_number
from raysearch.errors import RaysearchError
from raysearch.files import write_atomically
from raysearch.reporting.spreadsheet import write_csv
from raysearch.tasks import Scale, Task

FORMATS = (".parquet", ".csv", ".arff")
_META = ("filename", "chunk_nr", "label_nominal", "label_numeric")
Meta = tuple[str, int, str | None, float | None]


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise RaysearchError(f"{path}: the name must end in {', '.join(FORMATS)}, which sets the format.")


def write_embeddings(path: Path, task: Task, clips: Sequence[Clip], vectors: NDArray[np.float32]) -> None:
    check_format(path)
    if path.suffix.lower() == ".parquet":
        write_atomically(path, _parquet(list(_meta(task, clips)), vectors))
    else:
        text = io.StringIO()
        (write_embeddings_csv if path.suffix.lower() == ".csv" else _write_arff)(text, task, clips, vectors)
        write_atomically(path, text.getvalue())


def write_embeddings_csv(file: TextIO, task: Task, clips: Sequence[Clip], vectors: NDArray[np.float32]) -> None:
    rows = ([*meta, *vector] for meta, vector in zip(_meta(task, clips), vectors, strict=True))
    write_csv(file, [*_META, *_feature_names(vectors)], rows)


def _meta(task: Task, clips: Sequence[Clip]) -> Iterator[Meta]:
    """A file's segments are its chunks. The numeric label is the class's index, or the value."""
    chunks: dict[str, int] = {}
    for clip in clips:
        chunks[clip.path] = chunks.get(clip.path, -1) + 1
        number: float | None = task.classes.index(clip.label) if clip.label in task.classes else None
        if isinstance(task, Scale) and clip.label:
            number = to_number(clip.label)
        yield clip.path, chunks[clip.path], clip.label, number


def _feature_names(vectors: NDArray[np.float32]) -> list[str]:
    return [f"feature_{at}" for at in range(vectors.shape[1])]


def _parquet(meta: Sequence[Meta], vectors: NDArray[np.float32]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = pa.string(), pa.int64(), pa.string(), pa.float64()
    columns = [pa.array(values, kind) for values, kind in zip(zip(*meta, strict=True), types, strict=True)]
    features = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    file = io.BytesIO()
    pq.write_table(pa.table([*columns, features], names=[*_META, "features"]), file)
    return file.getvalue()


def _write_arff(file: TextIO, task: Task, clips: Sequence[Clip], vectors: NDArray[np.float32]) -> None:
    labels = sorted({clip.label for clip in clips if clip.label})
    nominal = "{" + ",".join(map(_arff_value, labels)) + "}" if labels else "string"
    file.write("@relation raysearch\n\n")
    for name, kind in zip(_META, ("string", "numeric", nominal, "numeric"), strict=True):
        file.write(f"@attribute {name} {kind}\n")
    file.writelines(f"@attribute {name} numeric\n" for name in _feature_names(vectors))
    file.write("\n@data\n")
    for meta, vector in zip(_meta(task, clips), vectors, strict=True):
        file.write(",".join(map(_arff_value, [*meta, *vector])) + "\n")


def _arff_value(value: object) -> str:
    if isinstance(value, str):
        return "'" + re.sub(r"(['\\%])", r"\\\1", value).replace("\n", r"\n").replace("\r", r"\r") + "'"
    return "?" if value is None else str(value)
