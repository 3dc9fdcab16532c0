"""The final ranking of one outer fold. Nothing here touches the test clips."""

from dataclasses import replace

import numpy as np

from raysearch.errors import RaysearchError
from raysearch.records import MAIN_FOLD
from raysearch.robust.grid import SELECTION_CONDITIONS
from raysearch.robust.stress import Subject, stress
from raysearch.selection.candidates import Row
from raysearch.selection.contest import in_order
from raysearch.sweeps.evidence import Evidence
from raysearch.sweeps.sweep import Sweep


def final_rows(sweep: Sweep, evidence: Evidence, deadline: float) -> list[Row]:
    """Those that have a model, the winner first."""
    outer = evidence.outer
    rows = [row for row in outer.rows if outer.has_model(row)]
    if not rows:
        raise RaysearchError(f"No model of {outer.name} could be fitted. {' '.join(dict.fromkeys(sweep.notes))}")
    if sweep.inputs.request.select_robust:
        rows = _by_robustness(sweep, evidence, rows + outer.contest.runners_up(), deadline)
    if outer.name == MAIN_FOLD:
        lacking = [row.name for row in outer.rows if not outer.has_model(row)]
        sweep.notes += [f"There was no time to fit the model of {name}, so it is not ranked." for name in lacking]
        for member in rows[0].members:
            if (fits := evidence.fits_of(member.name)) != ["final"]:
                model = f"a bag of its {len(fits)} fits on the folds" if len(fits) > 1 else "its fit on train alone"
                sweep.notes.append(f"{member.name} was not refitted on train and dev: its model is {model}.")
    return rows


def _by_robustness(sweep: Sweep, evidence: Evidence, rows: list[Row], deadline: float) -> list[Row]:
    """Perturbs dev, for the fits that held it out. Every row gets the conditions that end in time."""
    outer, folds = evidence.outer, evidence.outer.contest.folds
    rows = [row for row in rows if outer.has_model(row)]
    able = [at for at, row in enumerate(rows) if all(0 in outer.weights[member.name] for member in row.members)]
    models = {str(at): evidence.model(rows[at], without_dev=True) for at in able}
    subject = Subject(models, [sweep.corpus.clips[clip] for clip in folds.clips[folds.rows(0)]])
    outputs = stress(sweep.pool, sweep.hardware, folds.task, [subject], SELECTION_CONDITIONS, deadline) if able else {}
    if len(outputs) < len(SELECTION_CONDITIONS):
        sweep.notes.append(
            f"--select-robust had time for {len(outputs)} of its {len(SELECTION_CONDITIONS)} conditions."
        )
    for at in able if outputs else ():
        robust_score = np.mean([folds.score(by_model[str(at)][0]) for by_model in outputs.values()])
        rows[at] = replace(rows[at], robust_score=float(robust_score))
    return in_order(rows)
