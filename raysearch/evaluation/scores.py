"""Everything that is said about one set of predictions."""

from pydantic import BaseModel, Field


class Scores(BaseModel):
    clips: int
    values: dict[str, float]
    """By metric name; always finite."""
    intervals: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """95% bootstrap intervals over speakers."""
    baseline: dict[str, float] = Field(default_factory=dict)
    """What guessing scores: chance, the majority class or the mean."""
    per_class: dict[str, dict[str, float]] = Field(default_factory=dict)
    confusion: list[list[int]] = Field(default_factory=list)
    """[true class][predicted class]"""
    breakdowns: dict[str, dict[str, dict[str, float]]] = Field(default_factory=dict)
    """By column, then its value, then metric name or `clips`."""
