"""The plain records that a sweep keeps, and that every view of it is drawn from."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from raysearch.corpus.task import Task
from raysearch.evaluation.scores import Scores

MAIN_FOLD = "main"
"""The search that gives the configurations and bundles. Outer folds are `fold-1` and so on."""

WINNER, LATE_FUSION, LATE_FUSION_OF_ALL = RESERVED_ROWS = "winner", "late_fusion", "late_fusion_all"
"""Leaderboard names that no space may take. With outer folds, `winner` pools each fold's own winner."""

TRIALS_FILE = "trials.jsonl"

TrialState = Literal["complete", "pruned", "diverged", "out_of_memory", "failed", "out_of_time"]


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


class TrialRecord(BaseModel):
    space: str
    fold: str
    number: int
    """Unique within its space and fold."""
    state: TrialState
    config: dict[str, Any]
    """Nested as in a space file, with `family`: as YAML it is a space of one configuration."""
    score: float | None = None
    """The sweep's metric on dev, in its own sign: lower is better for `mae` and `rmse`."""
    chosen: dict[str, Any] = Field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = Field(default_factory=dict)
    progress: int = 0
    started_at: float
    seconds: float
    node: str = ""
    error: str | None = None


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
    held_out: Literal["folds", "seeds", "search"]
    """How `dev` was measured: refits over folds of train and dev, refits on dev, or the search's own fit."""
    dev: Scores
    test: Scores | None = None
    dev_robust: float | None = None
    """The metric's mean over perturbed dev clips, where the sweep selects for it."""
    robustness: list[RobustnessRow] = Field(default_factory=list)
    size_bytes: int | None = None
    latency_ms: float | None = None
    """From waveform to prediction, for each clip, on one core."""
    bundle: str | None = None
    """Relative to the sweep's folder, as is `predictions`."""
    predictions: str | None = None
    """A CSV of the test clips: `id, path, speaker, label, prediction`, then `p(CLASS)` for each class."""
    attention: list[list[float]] | None = None
    importances: dict[str, float] = Field(default_factory=dict)


class Table(BaseModel):
    name: str
    title: str
    rows: list[dict[str, Any]]


class Results(BaseModel):
    sweep: SweepRecord
    models: list[ModelResult]
    """The winner first, then by the strength of `held_out`, and by dev score within each kind."""
    verdicts: list[str] = Field(default_factory=list)
    """Sentences on how far to trust the winner: against chance, and against the runner-up."""
    tables: list[Table] = Field(default_factory=list)

    @property
    def winner(self) -> ModelResult:
        return self.models[0]
