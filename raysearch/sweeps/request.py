"""Everything that a user can ask of a sweep."""

import math
import os
import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from raysearch.corpus.options import CorpusOptions, flag
from raysearch.errors import RaysearchError, suggest
from raysearch.limits import Limits
from raysearch.quantities import bytes_of, seconds_of

DEFAULT_BUDGET_S = 600.0
DEFAULT_TRIALS = 20
_NAME = re.compile(r"\w[\w.-]{0,99}")
_UNTELLING_STEMS = {"manifest", "labels", "metadata", "data", "table"}


class SweepRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_by_name=True)

    data: str
    corpus: CorpusOptions = Field(default_factory=CorpusOptions)
    spaces: list[str] = Field(default_factory=list)
    skip_spaces: list[str] = Field(default_factory=list)
    name: str = ""
    trials: int | None = Field(None, ge=1)
    budget_s: float | None = Field(None, gt=0, alias="budget")
    metric: str | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    concurrency: int | None = Field(None, ge=1)
    cv: Annotated[int, Field(ge=2)] | Literal["loso"] | None = None
    search_only: bool = False
    official_dev: bool = False
    augment: bool = True
    adapt_to_speaker: bool = False
    select_robust: bool = False
    min_sensitivity: float | None = Field(None, gt=0, lt=1)
    max_latency_s: float | None = Field(None, gt=0, alias="max_latency")
    max_size_bytes: int | None = Field(None, alias="max_size")
    breakdown: list[str] = Field(default_factory=list)
    unlabelled: str | None = None
    test_corpora: list[str] = Field(default_factory=list)
    warm_start: str | None = None
    robustness_grid: str | None = None
    storage: str | None = None

    @classmethod
    def parse(cls, **options: Any) -> Self:
        """Takes the corpus options beside the sweep's own, as the API and the command line do."""
        options = {key: _plain(value) for key, value in options.items() if value is not None}
        corpus = {key: options.pop(key) for key in list(options) if key in CorpusOptions.model_fields}
        try:
            return cls.model_validate({"corpus": corpus, **options})
        except ValidationError as error:
            problem = error.errors()[0]
            option = str(problem["loc"][problem["loc"][0] == "corpus"]) if problem["loc"] else "name"
            if problem["type"] == "extra_forbidden":
                known = [*cls.model_fields, *CorpusOptions.model_fields]
                raise RaysearchError(f"There is no option '{option}'. {suggest(option, known)}") from None
            reason = problem["msg"].removeprefix("Value error, ")
            raise RaysearchError(f"--{option.replace('_', '-')}: {reason}") from None

    @field_validator("budget_s", "max_latency_s", mode="before")
    @classmethod
    def _read_duration(cls, duration: Any, info: ValidationInfo) -> Any:
        option = flag(str(info.field_name).removesuffix("_s"))
        return seconds_of(duration, option) if isinstance(duration, str) else duration

    @field_validator("max_size_bytes", mode="before")
    @classmethod
    def _read_size(cls, size: Any) -> int | None:
        return None if size is None else bytes_of(size, "--max-size")

    @property
    def limits(self) -> Limits:
        return Limits(self.max_size_bytes or math.inf, self.max_latency_s or math.inf)

    @model_validator(mode="after")
    def _fill_defaults(self) -> Self:
        self.name = check_name(self.name or name_after(self.data))
        if self.trials is None and self.budget_s is None:
            if self.spaces:
                self.trials = DEFAULT_TRIALS
            else:
                self.budget_s = DEFAULT_BUDGET_S
        return self


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise RaysearchError(
            f"'{name}' cannot name a sweep. Use up to 100 letters, digits, '_', '.' and '-', a letter or digit first."
        )
    return name


def name_after(data: str) -> str:
    path = PurePosixPath(data.replace("\\", "/"))
    stem = path.parent.name if path.stem.lower() in _UNTELLING_STEMS and path.parent.name.strip(".") else path.stem
    return re.sub(r"[^\w.-]+", "-", stem).strip(".-")[:100] or "sweep"
