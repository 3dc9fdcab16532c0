"""Each clip has any number of labels from one list."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from raysearch.tasks.base import Answer, Floats, Line, Margins, Mask, Outputs, Targets
from raysearch.tasks.classes import LOGIT_SPREAD, Classes, one_sided, probabilities
from raysearch.tasks.parted import Parted

_NEWTON_STEPS = 12
_LEAST_SLOPE = 0.01


class _Tag(Classes):
    """Present or not. A tag is mostly absent, so its probability is that of the corpus, unless the metric is `uar`."""

    def clip_weights(self, metric: str, targets: Targets) -> Floats:
        return super().clip_weights("accuracy" if metric in ("auc", "f1") else metric, targets)

    def calibrations(self, metric: str, targets: Targets, outputs: Outputs, sets: Mask) -> list[Line]:
        """Platt's sigmoid, by Newton's method."""
        weights = np.zeros(sets.shape)
        for at, rows in enumerate(sets):
            weights[at, rows] = self.clip_weights(metric, targets[rows]) * rows.sum()
        margins = (outputs[:, 1] - outputs[:, 0]).astype(np.float64)
        centre, spread = margins.mean(), margins.std() or 1.0
        design = np.stack([(margins - centre) / spread, np.ones(len(targets))], axis=1)
        wanted = np.where(targets, 1 - 1 / (targets.sum() + 2), 1 / ((1 - targets).sum() + 2))
        lines = np.zeros((len(sets), 2))
        for _ in range(_NEWTON_STEPS):
            shares = (1 + np.tanh(lines @ design.T / 2)) / 2
            curvature = np.einsum("sc,ci,cj->sij", weights * shares * (1 - shares), design, design) + 1e-3 * np.eye(2)
            step = np.linalg.solve(curvature, ((weights * (wanted - shares)) @ design)[..., None])[..., 0]
            lines += step.clip(-2, 2)
            lines[:, 0] = lines[:, 0].clip(min=_LEAST_SLOPE)
        return [Line(slope / spread, (0.0, offset - slope * centre / spread)) for slope, offset in lines.tolist()]


@dataclass(frozen=True)
class Tags(Parted):
    """A label lists the clip's tags. Each tag has two logits, for absent and for present."""

    tags: tuple[str, ...]
    separator: str = "|"
    kind: Literal["multilabel"] = "multilabel"

    def _by_name(self) -> dict[str, Classes]:
        return {tag: _Tag((f"not {tag}", tag), tag) for tag in self.tags}

    def encode(self, labels: Sequence[str | None]) -> Targets:
        """A tag that the task lacks is ignored."""
        targets, columns = np.zeros((len(labels), len(self.tags))), {tag: at for at, tag in enumerate(self.tags)}
        for row, label in zip(targets, labels, strict=True):
            if label is None:
                row[:] = np.nan
            else:
                row[[columns[tag] for tag in json.loads(label) if tag in columns]] = 1
        return targets

    def counts(self, targets: Targets) -> dict[str, int]:
        return dict(zip(self.tags, (targets == 1).sum(axis=0).tolist(), strict=True))

    def margins(self, targets: Targets, epsilon: float) -> Margins:
        return one_sided(2 * targets - 1)

    def link(self, targets: Targets, fitted: Floats) -> tuple[Floats, Floats]:
        gain = LOGIT_SPREAD / max(float(fitted.std(axis=0).mean()), 1e-3)
        mixing = np.kron(gain * np.eye(len(self.tags)), [[-0.5, 0.5]]).astype(np.float64)
        # Centred, or a large gain would magnify each fold's own share of the tag.
        return mixing, -fitted.mean(axis=0) @ mixing

    def answers(self, outputs: Outputs, ruled: Outputs) -> list[Answer]:
        shares = self.numbers(outputs).round(6).tolist()
        by_tag = (dict(zip(self.tags, of_clip, strict=True)) for of_clip in shares)
        return [Answer([tag for tag, share in each.items() if share > 0.5], each) for each in by_tag]

    @property
    def columns(self) -> dict[str, type]:
        return {"prediction": str} | {f"p({tag})": float for tag in self.tags}

    def numbers(self, outputs: Outputs) -> Floats:
        return probabilities(outputs.reshape(len(outputs), len(self.tags), 2))[..., 1]

    def outputs_for(self, numbers: Floats) -> Outputs:
        return self.parts[0].task.outputs_for(np.stack([1 - numbers, numbers], axis=2)).reshape(len(numbers), -1)

    def cells(self, answer: Answer) -> list[object]:
        return super().cells(answer._replace(prediction=self.separator.join(answer.prediction)))

    def shown(self, label: str | None) -> str:
        return self.separator.join(json.loads(label or "[]"))
