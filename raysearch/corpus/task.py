"""What a corpus asks a model to predict."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Targets = NDArray[np.float64]
"""[clips]: an index into `Task.classes`, or a value. NaN where the label is withheld."""

Outputs = NDArray[np.float32]
"""[clips, Task.outputs]: logits, or one column of values in the labels' units."""


@dataclass(frozen=True)
class Task:
    kind: Literal["classification", "regression"]
    classes: tuple[str, ...] = ()
    positive: str | None = None
    """The class whose recall a binary task reports."""

    @property
    def is_regression(self) -> bool:
        return self.kind == "regression"

    @property
    def outputs(self) -> int:
        return 1 if self.is_regression else len(self.classes)

    @property
    def probability_columns(self) -> list[str]:
        """What tables of predictions call each class's probability."""
        return [f"p({name})" for name in self.classes]
