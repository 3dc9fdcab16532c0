"""Parquet tables, those of Hugging Face's data sets included: they hold the audio itself, and classes as numbers."""

import json
import posixpath
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from raysearch.audio.decode import AUDIO_SUFFIXES, opened
from raysearch.corpus.listing import WITHHELD
from raysearch.corpus.probe import hash_content
from raysearch.corpus.sources.limits import check_shape, check_size
from raysearch.errors import RaysearchError

UNPACKED = "raysearch:unpacked"
"""An extra column, with the file that a row's embedded audio was written to."""


def parquet_rows(uri: str, cache_folder: Path | None) -> Iterator[tuple[int, Sequence[object]]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def is_bytes(kind: Any) -> bool:
        return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))

    def is_audio(kind: Any) -> bool:
        return is_bytes(kind) or (
            pa.types.is_struct(kind) and any(f.name == "bytes" and is_bytes(f.type) for f in kind)
        )

    def is_text(kind: Any) -> bool:
        is_list = pa.types.is_list(kind) and (
            pa.types.is_string(kind.value_type) or pa.types.is_integer(kind.value_type)
        )
        return bool(is_list or not (pa.types.is_nested(kind) or is_bytes(kind)))

    try:
        with opened(uri) as file:
            table = pq.ParquetFile(file, buffer_size=1 << 20)
            schema, metadata = table.schema_arrow, table.metadata
            embedded = sorted((f.name for f in schema if is_audio(f.type)), key=lambda name: "audio" not in name)[:1]
            names = [field.name for field in schema if is_text(field.type)]
            check_shape(uri, metadata.num_rows, metadata.num_rows * len(names))
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            chunks = (group.column(at) for group in groups for at in range(group.num_columns))
            check_size(uri, sum(c.total_uncompressed_size for c in chunks if c.path_in_schema.split(".")[0] in names))
            yield 0, [*names, *embedded, *[UNPACKED] * len(embedded)]
            classes = _class_names(schema.metadata or {})
            batches = table.iter_batches(batch_size=16 if embedded else 1024, columns=names + embedded)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                cells = [_named(row[name], classes[name]) if name in classes else row[name] for name in names]
                audio = (
                    _unpacked(row[embedded[0]], f"{posixpath.basename(uri)}-{number}", cache_folder) if embedded else ()
                )
                yield number, [*cells, *audio]
    except pa.ArrowException as error:
        raise RaysearchError(f"{uri} is not a readable Parquet file: {error}") from error


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    with suppress(KeyError, ValueError, TypeError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {column: list(kind["names"]) for column, kind in features.items() if "names" in kind}
    return {}


def _named(value: object, names: list[str]) -> object:
    if not isinstance(value, int):
        return value
    return WITHHELD if value < 0 else names[value] if value < len(names) else value


def _unpacked(cell: bytes | dict[str, Any] | None, unnamed: str, cache_folder: Path | None) -> tuple[str, str]:
    """The clip's name, and its file. Everything after this reads files."""
    content, name = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, None)
    if content is None:
        return name or "", ""
    suffix = posixpath.splitext(name or "")[1].lower()
    folder = cache_folder.absolute() / "unpacked" if cache_folder else Path(_until_exit().name)
    path = folder / (hash_content(content) + suffix * (suffix in AUDIO_SUFFIXES))
    if not path.exists() or path.read_bytes() != content:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".", delete=False) as draft:
            draft.write(content)
        Path(draft.name).replace(path)
    return name or unnamed, str(path)


@cache
def _until_exit() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="raysearch-audio-")
