from dataclasses import replace

import numpy as np
import pytest

from raysearch.limits import Cost, Limits
from raysearch.selection.contest import Contest
from tests.simulation import make_folds, outputs_of


def fused(limits, footprints):
    contest, random = Contest(replace(make_folds(), limits=limits)), np.random.default_rng(0)
    for at, footprint in enumerate(footprints):
        contest.enter(str(at), f"{at}#0", outputs_of(contest.folds, 1.0, random), footprint=footprint)
    return next(row for row in contest.ranking() if row.kind == "late_fusion")


def test_a_fusion_stays_within_the_limits_and_pays_once_for_what_its_members_share():
    footprints = [{"encoder": Cost(1_000, 0.004), str(at): Cost(100, 0.001)} for at in range(6)]
    assert len(fused(Limits(), footprints).members) > 3
    assert fused(Limits(size_bytes=1_350), footprints).cost.size_bytes == 1_300
    assert len(fused(Limits(seconds=0.008), footprints).members) == 2


@pytest.mark.parametrize(
    ("more_errors", "cost", "winner"),
    [(1, Cost(100, 1), "other"), (3, Cost(100, 1), "best"), (0, Cost(900, 1), "best"), (0, Cost(100, 2), "best")],
)
def test_a_lighter_model_wins_only_if_dev_cannot_tell_it_from_the_best(more_errors, cost, winner):
    contest = Contest(make_folds())
    for name, errors, own in (("best", 20, Cost(1_000, 1)), ("other", 20 + more_errors, cost)):
        answers = (contest.folds.targets.astype(int) + (np.arange(240) < errors)) % 3
        contest.enter(name, f"{name}#0", np.eye(3, dtype=np.float32)[answers], footprint={name: own})
    assert contest.space_rows()[0].name == winner
