"""Late fusion of a fold's candidates, scored with weights that each speaker had no part in choosing."""

from collections.abc import Sequence

import numpy as np

from raysearch.corpus.corpus import Indices
from raysearch.models.ensemble import combine, cross_fitted_weights, select
from raysearch.records import LATE_FUSION, LATE_FUSION_OF_ALL
from raysearch.sweeps.candidates import Candidate, best_evidenced, calibrated, weakest_evidence
from raysearch.sweeps.state import Sweep


def fuse_late(sweep: Sweep, candidates: Sequence[Candidate], dev: Indices) -> list[Candidate]:
    """One fusion of the candidates with the strongest evidence and, if there are others, one of everything."""
    strongest = best_evidenced(candidates)
    fusions = [_fuse(sweep, LATE_FUSION, strongest, strongest[0].clips, dev)]
    if len(candidates) > len(strongest):
        fusions.append(_fuse(sweep, LATE_FUSION_OF_ALL, candidates, dev, dev))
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
