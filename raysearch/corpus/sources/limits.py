"""How large a table may be."""

from raysearch.corpus.listing import MAX_CLIPS
from raysearch.errors import RaysearchError

MAX_TABLE_BYTES = 256 * 2**20
MAX_CELLS = 20_000_000


def check_size(uri: str, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise RaysearchError(f"{uri} holds {size >> 20:,} MiB; the limit for a table is {MAX_TABLE_BYTES >> 20} MiB.")


def check_shape(uri: str, rows: int, cells: int) -> None:
    if rows > MAX_CLIPS or cells > MAX_CELLS:
        raise RaysearchError(f"{uri} is past the limit for a table of {MAX_CLIPS:,} rows and {MAX_CELLS:,} cells.")
