"""What a budget can be spent on. `seconds` is what each is expected to take, on the clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from raysearch.models.composite import Recipe
from raysearch.records import HeldOut, TrialRecord
from raysearch.search.study import Study
from raysearch.selection.candidates import Row
from raysearch.selection.contest import Contest


@dataclass(eq=False)
class OuterFold:
    """One whole search: the main one, or one of those that `--cv` adds. It knows nothing of the others."""

    name: str
    contest: Contest
    studies: dict[str, Study]
    train_audio_s: float
    records: dict[str, TrialRecord] = field(default_factory=dict)
    """By trial name."""
    weights: dict[str, set[HeldOut]] = field(default_factory=dict)
    """For each candidate, the fits whose weights are at hand."""
    rows: list[Row] = field(default_factory=list)
    """The latest ranking."""

    def recipe(self, trial: str) -> Recipe:
        return Recipe(self.records[trial].config)

    def has_model(self, row: Row) -> bool:
        return all(self.weights.get(member.name) for member in row.members)

    def fuse_what_was_fitted(self) -> None:
        """Chooses the late fusion again until all its members have weights.

        Only those that it chose are barred. The trials with weights are the luckiest, and would flatter its score.
        """
        barred: set[str] = set()
        while fusion := next((r for r in self.rows if r.kind == "late_fusion" and not self.has_model(r)), None):
            barred |= {member.name for member in fusion.members if not self.weights.get(member.name)}
            self.rows = self.contest.ranking(barred)


@dataclass(frozen=True)
class Extraction:
    """The features of some spaces. It has every worker to itself."""

    spaces: Mapping[str, int]
    """With the rung of each."""
    seconds: float = field(compare=False)
    deadline: float = field(compare=False)


@dataclass(frozen=True, eq=False)
class NewTrial:
    outer: OuterFold
    study: Study
    seconds: float
    deadline: float
    rung: int
    is_essential: bool = False
    """Whether the sweep would have no answer without it, so that it may overrun the budget."""


@dataclass(frozen=True)
class Refit:
    """A trial's configuration again, with what the trial chose."""

    outer: OuterFold
    trial: str
    held_out: HeldOut
    seconds: float = field(compare=False)
    deadline: float = field(compare=False)


@dataclass(frozen=True)
class JointFit:
    """The back end of an early fusion, on every fold and on all the clips."""

    outer: OuterFold
    name: str
    members: tuple[str, ...]
    seconds: float = field(compare=False)
    deadline: float = field(compare=False)


Fitting = NewTrial | Refit | JointFit
Spend = Extraction | Fitting
