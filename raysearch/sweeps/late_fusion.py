"""Late fusion of a fold's candidates, scored with weights that each speaker had no part in choosing."""

from collections.abc import Sequence

import numpy as np

from raysearch.corpus.corpus import Indices
from raysearch.models.ensemble import combine, cross_fitted_weights, select
from raysearch.sweeps.candidates import Candidate, calibrated, weakest_evidence
from raysearch.sweeps.state import Sweep


def fuse_late(sweep: Sweep, candidates: Sequence[Candidate], dev: Indices) -> list[Candidate]:
    """One fusion of what was measured over folds and, if some were measured on dev alone, one of everything."""
    over_folds = [candidate for candidate in candidates if candidate.held_out == "folds"]
    fusions = [_fuse(sweep, "late_fusion", over_folds, over_folds[0].clips, dev)] if len(over_folds) > 1 else []
    if len(candidates) > max(len(over_folds), 1):
        fusions.append(_fuse(sweep, "late_fusion_dev" if fusions else "late_fusion", candidates, dev, dev))
    return [fusion for fusion in fusions if fusion]


def _fuse(sweep: Sweep, name: str, offered: Sequence[Candidate], clips: Indices, dev: Indices) -> Candidate | None:
    if len(clips) < 2:
        return None
    task, metric, targets = sweep.corpus.task, sweep.inputs.metric, sweep.corpus.targets[clips]
    outputs = np.stack([candidate.outputs_on(clips) for candidate in offered])
    weights = select(task, metric, targets, outputs)
    if np.count_nonzero(weights) < 2:
        return None
    by_clip = cross_fitted_weights(task, metric, targets, outputs, sweep.corpus.groups[clips])
    fusion = calibrated(
        sweep,
        clips,
        combine(task, outputs, by_clip),
        name=name,
        kind="late_fusion",
        held_out=weakest_evidence(offered),
        members={member: float(weight) for member, weight in zip(offered, weights, strict=True) if weight},
    )
    robust = [candidate.robust_outputs for candidate in offered if candidate.robust_outputs is not None]
    if len(robust) == len(offered):
        on_dev = by_clip[:, np.searchsorted(clips, dev)]
        by_condition = np.stack(robust, axis=1)
        fusion.robust_outputs = fusion.calibration(np.stack([combine(task, each, on_dev) for each in by_condition]))
    return fusion
