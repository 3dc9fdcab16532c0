"""Everything that is said about one set of predictions."""

from pydantic import BaseModel, Field


class Scores(BaseModel):
    clips: int
    score_by: str | None = None
    units: int | None = None
    """With `score_by`, how many decisions the clips made. Everything below then counts those."""
    values: dict[str, float]
    """By metric name; always finite."""
    undefined: list[str] = Field(default_factory=list)
    """The metrics that these clips do not allow, such as AUC with one class. Their `values` are not to be shown."""
    intervals: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """95% intervals over speakers."""
    baseline: dict[str, float] = Field(default_factory=dict)
    """What guessing scores: chance, the majority class or the mean."""
    per_class: dict[str, dict[str, float]] = Field(default_factory=dict)
    confusion: list[list[int]] = Field(default_factory=list)
    """[true class][predicted class]"""
    breakdowns: dict[str, dict[str, dict[str, int | float | None]]] = Field(default_factory=dict)
    """By column, then its value, then `clips`, `clips(CLASS)` or a metric's name. None is undefined."""
    curves: dict[str, list[tuple[float, float]]] = Field(default_factory=dict)
    """Of a binary task: `roc`, `precision_recall`, `reliability` and `reliability_balanced`."""
    targets: dict[str, "Scores"] = Field(default_factory=dict)
    """Of each tag or target, where there are several."""

    @property
    def shown(self) -> dict[str, float | None]:
        return {metric: None if metric in self.undefined else value for metric, value in self.values.items()}

    @property
    def counted(self) -> str:
        return f"{self.clips:,} clips" + (f", as {self.units:,} by {self.score_by}" if self.score_by else "")
