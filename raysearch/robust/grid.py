"""The conditions under which robustness is measured."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from raysearch.audio.perturb import WITHOUT_AMOUNT, Kind, Perturbation
from raysearch.errors import RaysearchError, suggest
from raysearch.spaces.yaml_file import read_yaml


@dataclass(frozen=True)
class Condition:
    perturbation: Perturbation | None
    repeats: int = 1

    @property
    def name(self) -> str:
        if self.perturbation is None:
            return "clean"
        kind, amount = self.perturbation.kind, self.perturbation.amount
        return kind if kind in WITHOUT_AMOUNT else f"{kind}-{amount:g}".replace("--", "-minus")


CLEAN = Condition(None)


class Grid(BaseModel):
    """What a file leaves out is not measured."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    repeats: int = Field(default=5, ge=1, le=100)
    """Of each condition that removes audio at random places."""
    drop_block: list[float] = Field(default=[], max_length=50)
    drop_scattered: list[float] = Field(default=[], max_length=50)
    shorten: list[float] = Field(default=[], max_length=50)
    noise: list[float] = Field(default=[], max_length=50)
    gain: list[float] = Field(default=[], max_length=50)
    pause: list[float] = Field(default=[], max_length=50)
    room: list[float] = Field(default=[], max_length=50)
    telephone: bool = False
    codec: bool = False

    @classmethod
    def read(cls, file: str) -> Self:
        try:
            grid = cls.model_validate(read_yaml(Path(file)))
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0]) if problem["loc"] else "the top level"
            is_unknown = problem["type"] == "extra_forbidden"
            reason = f"there is no such key. {suggest(key, cls.model_fields)}" if is_unknown else problem["msg"]
            raise RaysearchError(f"{file}: {key}: {reason}") from None
        try:
            grid.conditions()
        except RaysearchError as error:
            raise RaysearchError(f"{file}: {error}") from None
        return grid

    def conditions(self) -> list[Condition]:
        """The attention paper's come first, since a budget cuts from the end."""
        kinds: tuple[Kind, ...] = ("drop_block", "shorten", "drop_scattered", "noise", "gain", "pause", "room")
        listed = [
            Condition(Perturbation(kind, amount), self.repeats if kind.startswith("drop") else 1)
            for kind in kinds
            for amount in dict.fromkeys(getattr(self, kind))
        ]
        return listed + [Condition(Perturbation(kind)) for kind in WITHOUT_AMOUNT if getattr(self, kind)]

    def one_of_each_kind(self) -> list[Condition]:
        """The middle amount of each, once: what the winner gets first, when there is no time for all."""
        by_kind: dict[str, list[Perturbation]] = {}
        for perturbation in filter(None, (condition.perturbation for condition in self.conditions())):
            by_kind.setdefault(perturbation.kind, []).append(perturbation)
        return [Condition(of_kind[(len(of_kind) - 1) // 2]) for of_kind in by_kind.values()]


DEFAULT_GRID = Grid(
    drop_block=[0.15, 0.2],
    drop_scattered=[0.15, 0.2],
    shorten=[0.5, 0.6, 0.7, 0.8, 0.9],
    noise=[20, 10, 0],
    gain=[-12, 6],
    pause=[0.5],
    room=[0.5],
    telephone=True,
    codec=True,
)
