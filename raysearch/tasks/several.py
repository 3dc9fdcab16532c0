"""Each clip has several targets, such as an age and a sex, of which some may be unknown."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from raysearch.arrays import library_of
from raysearch.tasks.base import Answer, Floats, Outputs, Part, Targets
from raysearch.tasks.classes import Classes
from raysearch.tasks.parted import Parted
from raysearch.tasks.scale import Scale


@dataclass(frozen=True)
class Target:
    name: str
    task: Classes | Scale


@dataclass(frozen=True)
class Several(Parted):
    """A label lists the clip's text for each target, or null."""

    targets: tuple[Target, ...]
    kind: Literal["multitarget"] = "multitarget"

    def _by_name(self) -> dict[str, Classes | Scale]:
        return {target.name: target.task for target in self.targets}

    def encode(self, labels: Sequence[str | None]) -> Targets:
        cells = [json.loads(label) if label else [None] * len(self.targets) for label in labels]
        return np.stack([part.task.encode([row[at] for row in cells]) for at, part in enumerate(self.parts)], axis=1)

    @property
    def machines(self) -> list[Part]:
        return self.parts

    def answers(self, outputs: Outputs, ruled: Outputs) -> list[Answer]:
        each = [part.task.answers(outputs[:, part.outputs], ruled[:, part.outputs]) for part in self.parts]
        by_name = (dict(zip(self._by_name(), of_clip, strict=True)) for of_clip in zip(*each, strict=True))
        return [
            Answer(
                {name: answer.prediction for name, answer in answers.items()},
                {f"{name}={k}": p for name, answer in answers.items() for k, p in (answer.probabilities or {}).items()},
            )
            for answers in by_name
        ]

    @property
    def columns(self) -> dict[str, type]:
        own = {f"prediction({part.name})": part.task.columns["prediction"] for part in self.parts}
        shares = {f"p({part.name}={name})": float for part in self.parts for name in part.task.classes}
        return {"prediction": str, **own, **shares}

    def numbers(self, outputs: Outputs) -> Floats:
        each = [part.task.numbers(outputs[:, part.outputs]) for part in self._scales_first]
        return library_of(outputs).concatenate(each, axis=1)

    def outputs_for(self, numbers: Floats) -> Outputs:
        outputs, start = np.empty(numbers.shape, np.float32), 0
        for part in self._scales_first:
            outputs[:, part.outputs] = part.task.outputs_for(numbers[:, start : (start := start + part.task.outputs)])
        return outputs

    @property
    def _scales_first(self) -> list[Part]:
        return sorted(self.parts, key=lambda part: bool(part.task.classes))

    def cells(self, answer: Answer) -> list[object]:
        each = answer.prediction.values()
        return ["|".join(map(str, each)), *each, *(answer.probabilities or {}).values()]

    def shown(self, label: str | None) -> str:
        return "|".join(cell or "" for cell in json.loads(label)) if label else ""
