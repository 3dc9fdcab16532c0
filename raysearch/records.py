"""The plain records that a sweep keeps, and that every view of it is drawn from."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from raysearch.errors import RaysearchError, suggest
from raysearch.evaluation.metrics import ranking_metric
from raysearch.evaluation.scores import Scores
from raysearch.limits import Cost
from raysearch.tasks import Task

MAIN_FOLD = "main"
"""The search that gives the configurations and bundles. Outer folds are `fold-1` and so on."""

WINNER, LATE_FUSION = RESERVED_ROWS = "winner", "late_fusion"
"""Leaderboard names that no space may take. With outer folds, `winner` pools each fold's own winner."""

TRIALS_FILE = "trials.jsonl"

HeldOut = int | Literal["final"]
"""The fold that a fit leaves out. The final fit leaves out none."""

TrialState = Literal["complete", "pruned", "diverged", "out_of_memory", "failed", "out_of_time", "lost", "over_limit"]
"""A lost trial's worker died each time that it was tried. One over a limit was too large or too slow a model."""


class SweepRecord(BaseModel):
    name: str
    uid: str
    """Tells this sweep from another of the same name on a shared MLflow server."""
    data: str
    task: Task
    metric: str
    seed: int
    fingerprint: str
    versions: dict[str, str]
    families: dict[str, str]
    """By space."""
    outer_folds: int = 0
    corpus: dict[str, Any]
    """What `inspect --json` prints."""
    notes: list[str] = Field(default_factory=list)
    """Such as a space that was left out, and why."""

    @property
    def ranked_by(self) -> str:
        return ranking_metric(self.metric, self.task)


class TrialRecord(BaseModel):
    space: str
    fold: str
    number: int
    """Unique within its space and fold."""
    state: TrialState
    config: dict[str, Any]
    """Nested as in a space file, with `family`: as YAML it is a space of one configuration."""
    score: float | None = None
    """What the sampler is told: `ranked_by` on the folds that the trial itself ran. Lower is better for an error."""
    chosen: dict[str, Any] = Field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = Field(default_factory=dict)
    progress: int = 0
    started_at: float
    seconds: float
    node: str = ""
    footprint: dict[str, Cost] = Field(default_factory=dict)
    """Empty for a trial that was never near the lead, in a sweep without limits."""
    error: str | None = None

    @property
    def name(self) -> str:
        return f"{self.space}#{self.number}"


class RobustnessRow(BaseModel):
    condition: str
    """Such as `drop_block-0.2`, or `corpus-NAME`; safe inside an MLflow metric name."""
    kind: str
    amount: float | None
    repeats: int
    clips: int
    """Fewer than the test clips where a costly model was given a subsample."""
    mean: dict[str, float]
    deviation: dict[str, float]
    clean: dict[str, float]
    """The scores of the same clips, unperturbed."""


class ModelResult(BaseModel):
    """One row of the leaderboard: a space's best model, or a fusion."""

    name: str
    kind: Literal["space", "early_fusion", "late_fusion", "selection"]
    """`selection` is the winner's row with outer folds: its test scores pool each fold's own winner,
    and its one member is the model that won the search on all the clips."""
    config: dict[str, Any] | None = None
    chosen: dict[str, Any] = Field(default_factory=dict)
    trials: int = 0
    trial: int | None = None
    members: dict[str, float] = Field(default_factory=dict)
    """A fusion's models and their weights."""
    member_configs: dict[str, dict[str, Any]] = Field(default_factory=dict)
    threshold: float | None = None
    """With `--min-sensitivity`, the least probability of the positive class at which it is the answer."""
    held_out: str
    """What `dev` was measured on: `folds`, `dev`, a part such as `1 of 4 folds`, or `search`: a trial's score."""
    is_estimate: bool = False
    """Whether `dev.values` were carried over from fewer folds than other rows have run."""
    dev: Scores
    test: Scores | None = None
    dev_robust: float | None = None
    """The metric on a perturbed copy of each of those clips."""
    adapts_to_speaker: bool = False
    robustness: list[RobustnessRow] = Field(default_factory=list)
    size_bytes: int | None = None
    latency_ms: float | None = None
    """From waveform to prediction, for one clip by itself, on one core."""
    bundle: str | None = None
    """Relative to the sweep's folder, as are `predictions` and `errors`."""
    predictions: str | None = None
    """A CSV of the test clips: `id, path, speaker, label, prediction`, `p(CLASS)` for each class, and `right`."""
    errors: str | None = None
    """A CSV of every held-out clip, the most confidently wrong first."""
    attention: list[list[float]] | None = None
    importances: dict[str, float] = Field(default_factory=dict)


class Table(BaseModel):
    name: str
    title: str
    rows: list[dict[str, Any]]


class Usage(BaseModel):
    """The seconds for which CPUs and GPUs were up for a run, and those for which they held its work."""

    cpu_s: float = 0.0
    gpu_s: float = 0.0
    busy_cpu_s: float = 0.0
    busy_gpu_s: float = 0.0


class Results(BaseModel):
    sweep: SweepRecord
    models: list[ModelResult]
    """By dev score, so the winner is first."""
    is_finished: bool = True
    """If not, these are the standings of a sweep under way or stopped: no test score, and only the leader's bundle."""
    verdicts: list[str] = Field(default_factory=list)
    """Sentences on how far to trust the winner: against chance, and against the runner-up."""
    advice: list[str] = Field(default_factory=list)
    """Sentences on what the search gained, and what to do next."""
    tables: list[Table] = Field(default_factory=list)
    usage: Usage | None = None
    """Of the latest run."""

    @property
    def winner(self) -> ModelResult:
        return self.models[0]

    def row(self, name: str | None) -> ModelResult:
        """The winner's, unless another is named."""
        rows = {row.name: row for row in self.models}
        if name and name not in rows:
            raise RaysearchError(f"The sweep '{self.sweep.name}' has no model '{name}'. {suggest(name, rows)}")
        return rows[name] if name else self.winner
