"""What is done to a model's outputs, as learnt on held-out clips."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from raysearch.corpus.corpus import Corpus, Indices
from raysearch.models.adaptation import Adaptation
from raysearch.models.decisions import Decisions, Rule, Units
from raysearch.tasks import Line, Outputs, Targets, Task
from raysearch.tasks.base import Mask


@dataclass(frozen=True)
class Calibration(Line):
    """The line serves any model. The rest needs all of a speaker's or unit's clips, and only a whole model has it."""

    adaptation: Adaptation | None = None
    rule: Rule = field(default_factory=Rule)

    @classmethod
    def fit(cls, task: Task, metric: str, targets: Targets, outputs: Outputs) -> Self:
        return cls.fit_each(task, metric, targets, outputs, np.ones((1, len(targets)), bool))[0]

    @classmethod
    def fit_each(cls, task: Task, metric: str, targets: Targets, outputs: Outputs, sets: Mask) -> list[Self]:
        """One for each of the `sets` [sets, clips] of clips, at little more than the cost of one."""
        return [cls(line.slope, line.offset) for line in task.calibrations(metric, targets, outputs, sets)]

    def adapted(self, outputs: Outputs, speakers: Sequence[Hashable]) -> Outputs:
        return self.adaptation(outputs, speakers) if self.adaptation else outputs

    def decide(self, corpus: Corpus, clips: Indices, outputs: Outputs, by_clip: bool = False) -> Decisions:
        """From the model's outputs for those clips."""
        heard = [corpus.clips[at] for at in clips]
        units = Units.named([clip.unit for clip in heard]) if corpus.score_by and not by_clip else None
        return self.rule(corpus.task, self.adapted(outputs, [clip.speaker for clip in heard]), clips, units)
