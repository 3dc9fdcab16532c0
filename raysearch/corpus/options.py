"""How to read a corpus, where its own names and layout do not say."""

import os
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from raysearch.errors import RaysearchError, suggest


def flag(option: str) -> str:
    """An option as it is typed on the command line."""
    return "--" + option.replace("_", "-")


class CorpusOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    path_column: str | None = Field(default=None, description="The column that names the audio files.")
    label_column: str | None = Field(default=None, description="The column to predict; repeat it for several.")
    more_label_columns: tuple[str, ...] = ()
    speaker_column: str | None = Field(default=None, description="The column that names the speakers, or none.")
    split_column: str | None = Field(default=None, description="The column that says train, dev or test, or none.")
    fold_column: str | None = Field(default=None, description="The column of cross-validation folds, or none.")
    start_column: str | None = Field(default=None, description="The column of segments' start times, or none.")
    end_column: str | None = Field(default=None, description="The column of segments' end times, or none.")
    label_separator: str | None = Field(
        default=None,
        min_length=1,
        description="What lies between several labels in a cell; or none.",
    )
    task: Literal["classification", "regression"] | None = Field(
        default=None, description="Take the labels as classes or as a scale."
    )
    positive: str | None = Field(
        default=None, description="The class whose recall a binary task reports. Default: the smaller class."
    )
    one_vs_rest: str | None = Field(default=None, description="Tell this class from all the others.")
    label_pattern: str | None = Field(
        default=None, description="A regular expression whose first group finds the label in a file's name."
    )
    speaker_pattern: str | None = Field(
        default=None, description="A regular expression whose first group finds the speaker in a file's name."
    )
    audio_root: str | None = Field(
        default=None, description="The folder that the table's paths start from. Default: the table's own."
    )
    layout: str | None = Field(
        default=None,
        description="Force a folder's layout: folders, speaker/class, class/speaker, tables, crema-d, ravdess, emodb, "
        "baby-chillanto or compare.",
    )
    subset: str | None = Field(
        default=None, description="A part of a known corpus: paper (CREMA-D), speech or song (RAVDESS)."
    )
    score_by: str | None = Field(
        default=None, min_length=1, description="Make one decision for each value of this column, such as speaker."
    )
    allow_speaker_overlap: bool = Field(default=False, description="Accept speakers who are in more than one split.")

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> Self:
        try:
            return cls(**{k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in keywords.items()})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                raise RaysearchError(f"There is no option '{name}'. {suggest(name, cls.model_fields)}") from None
            raise RaysearchError(f"{flag(name)}: {problem['msg']}") from None

    @model_validator(mode="before")
    @classmethod
    def _first_label_column(cls, options: Any) -> Any:
        """The first of several is found as a lone one is."""
        if isinstance(options, dict) and isinstance(named := options.get("label_column"), list | tuple):
            return options | {"label_column": named[0] if named else None, "more_label_columns": named[1:]}
        return options

    @field_validator("label_pattern", "speaker_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None, info: ValidationInfo) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise RaysearchError(f"{flag(str(info.field_name))} is not a regular expression: {error}.") from error
        return pattern
