"""The final ranking of one outer fold. Nothing here touches the test clips."""

from raysearch.budget.spends import OuterFold
from raysearch.errors import RaysearchError
from raysearch.records import MAIN_FOLD
from raysearch.selection.candidates import Row
from raysearch.selection.speakers import adapted
from raysearch.sweeps.evidence import Evidence
from raysearch.sweeps.sweep import Sweep


def final_rows(sweep: Sweep, evidence: Evidence) -> list[Row]:
    """Those that have a model, the winner first."""
    outer = evidence.outer
    outer.fuse_what_was_fitted()
    rows = as_asked(sweep, outer, [row for row in outer.rows if outer.has_model(row)])
    if not rows:
        raise RaysearchError(f"No model of {outer.name} could be fitted. {' '.join(dict.fromkeys(sweep.notes))}")
    if outer.name == MAIN_FOLD:
        lacking = [row.name for row in outer.rows if not outer.has_model(row)]
        sweep.notes += [f"There was no time to fit the model of {name}, so it is not ranked." for name in lacking]
        if rows[0].robust_score is None and any(space.copies for space in sweep.spaces.values()):
            sweep.notes.append(
                "The winner, or a part of it, did not learn from perturbed copies: there was no time, or they cost "
                "over a point of clean score. For other microphones, give more --budget or add --select-robust."
            )
        for member in rows[0].members:
            if (fits := evidence.fits_of(member.name)) != ["final"]:
                model = f"a bag of its {len(fits)} fits on the folds" if len(fits) > 1 else "its fit on train alone"
                sweep.notes.append(f"{member.name} was not refitted on train and dev: its model is {model}.")
    return rows


def as_asked(sweep: Sweep, outer: OuterFold, rows: list[Row]) -> list[Row]:
    """Adapted to each speaker and ranked again, if the sweep may."""
    if not sweep.inputs.request.adapt_to_speaker:
        return rows
    return outer.contest.in_order([adapted(outer.contest.folds, row) for row in rows])
