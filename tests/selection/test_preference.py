"""Clean and perturbed scores together, among simulated models whose true scores are known."""

from dataclasses import replace

import numpy as np
import pytest

from raysearch.selection.candidates import Candidate
from raysearch.selection.contest import Contest
from raysearch.selection.preference import preferred
from tests.simulation import FOLDS, make_folds, outputs_of, true_score


def contest_of(models, select_robust=False):
    """`models` holds a clean and a perturbed skill by name. All share their noise, so only skill sets them apart."""
    contest = Contest(replace(make_folds(6000), select_robust=select_robust))
    for name, skills in models.items():
        outputs = (skill and outputs_of(contest.folds, skill, np.random.default_rng(0)) for skill in skills)
        contest.enter(name.partition("#")[0], name, *outputs)
    return contest


def test_within_the_slack_both_scores_count_and_past_it_only_the_clean_one():
    clean, perturbed = [0.80, 0.795, 0.78, 0.799, 0.785], [0.4, 0.7, 0.78, np.nan, 0.1]
    assert preferred(clean, perturbed, 0.01).tolist() == [1, 0, 3, 4, 2]
    assert preferred(clean, perturbed, np.inf).tolist() == [2, 1, 0, 4, 3]


@pytest.mark.parametrize("sturdy", ["frail#1", "other#0"], ids=["within a space", "among spaces"])
@pytest.mark.parametrize(
    ("skill", "select_robust", "wins"), [(1.48, False, True), (1.3, False, False), (1.3, True, True)]
)
def test_a_sturdy_model_wins_for_about_a_point_or_at_any_fair_price_if_asked(sturdy, skill, select_robust, wins):
    contest = contest_of({"frail#0": (1.5, 0.3), sturdy: (skill, 1.2)}, select_robust)
    winner = contest.space_rows()[0]
    assert (winner.best.name == sturdy) == wins
    assert winner.robust_score == pytest.approx(true_score(1.2 if wins else 0.3), abs=0.02)


def test_a_much_better_model_without_copies_still_wins():
    winner = contest_of({"encoder#0": (2.0, None), "cheap#0": (1.0, 0.9), "cheap#1": (0.9, 0.9)}).ranking()[0]
    assert (winner.name, winner.robust_score) == ("encoder", None)


def test_a_late_fusion_leaves_out_frail_members_that_are_no_better_on_clean_clips():
    contest, random = Contest(make_folds(1200)), np.random.default_rng(0)
    for number in range(8):
        for space, perturbed in {"frail": -0.5, "sturdy": 1.0}.items():
            outputs = (outputs_of(contest.folds, skill, random) for skill in (1.2, perturbed))
            contest.enter(space, f"{space}#{number}", *outputs)
    winner = contest.ranking()[0]
    assert {member.name.partition("#")[0] for member in winner.members} == {"sturdy"}
    assert true_score(1.0) + 0.1 < winner.robust_score < winner.score


def test_a_worker_keeps_the_weights_of_just_the_trials_that_would_be_finalists():
    contest = contest_of({f"s#{number}": (1.5 + number / 1000, 0.5) for number in range(4)})
    rivals = contest.rivals("s", FOLDS)

    def is_kept(*skills):
        clean, perturbed = (outputs_of(contest.folds, skill, np.random.default_rng(0)) for skill in skills)
        return rivals.admit(Candidate("", contest.folds, clean, raw_perturbed=perturbed))

    assert [is_kept(1.47, 1.0), is_kept(1.47, 0.4), is_kept(1.2, 1.2)] == [True, False, False]
