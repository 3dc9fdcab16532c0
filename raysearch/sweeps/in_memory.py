"""A request from the Python API, whose DataFrame and dictionaries become the files that a sweep reads."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from raysearch.corpus.data_frames import as_table, is_data_frame
from raysearch.files import file_name, write_atomically
from raysearch.spaces.space_files import parse_space
from raysearch.sweeps.request import SweepRequest


@contextmanager
def request_for(data: Any, options: Mapping[str, Any], keep_in: Path | None = None) -> Iterator[SweepRequest]:
    """The files last for as long as the context, unless there is a folder to keep them in."""
    spaces = options.get("spaces")
    spaces = [spaces] if isinstance(spaces, str | os.PathLike | Mapping) else spaces or []
    with ExitStack() as stack:
        folder = keep_in or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        files = [_space_file(space, folder) if isinstance(space, Mapping) else space for space in spaces]
        request = SweepRequest.parse(**{**options, "spaces": files}, data="dataframe" if is_data_frame(data) else data)
        with as_table(data, request.corpus, folder) as table:
            yield request.model_copy(update={"data": table.path, "corpus": table.options})


def _space_file(space: Mapping[str, Any], folder: Path) -> Path:
    """It is called by its `name`, or else after its family."""
    document = dict(space)
    name = str(document.pop("name", None) or document.get("family")).partition(":")[0]
    text = json.dumps(parse_space(name, document).document(), ensure_ascii=False)
    path = folder / hashlib.sha256(text.encode()).hexdigest()[:16] / f"{file_name(name)}.yaml"
    write_atomically(path, text)
    return path
