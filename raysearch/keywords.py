"""The Python API's keywords for reading a corpus, for type checkers and editors. docs/data.md explains each."""

import os
from collections.abc import Sequence
from typing import Literal, TypedDict

Location = str | os.PathLike[str]


class CorpusKeywords(TypedDict, total=False):
    path_column: str | None
    label_column: str | Sequence[str] | None
    speaker_column: str | None
    split_column: str | None
    fold_column: str | None
    start_column: str | None
    end_column: str | None
    label_separator: str | None
    task: Literal["classification", "regression"] | None
    positive: str | None
    one_vs_rest: str | None
    label_pattern: str | None
    speaker_pattern: str | None
    audio_root: Location | None
    layout: str | None
    subset: str | None
    score_by: str | None
    allow_speaker_overlap: bool
