import numpy as np
import pytest

from raysearch.budget.spends import OuterFold
from raysearch.selection.contest import Contest
from raysearch.selection.fusion import MOST_MEMBERS, select_greedily
from raysearch.tasks import Scale
from tests.simulation import TASK, make_folds, outputs_of, true_score


def contest_of(skill, seed, spaces=8, trials=3):
    contest, random = Contest(make_folds(120)), np.random.default_rng(seed)
    for space in range(spaces):
        for number in range(trials):
            contest.enter(str(space), f"{space}#{number}", outputs_of(contest.folds, skill, random))
    return contest


def late_fusion(contest):
    return next(row for row in contest.ranking() if row.kind == "late_fusion")


def test_greedy_selection_finds_the_inverse_variance_weights_and_drops_a_useless_member():
    random = np.random.default_rng(0)
    errors = np.stack([random.normal(0, spread, 5000) for spread in (1, 2, 30)]).astype(np.float32)
    np.testing.assert_allclose(select_greedily(Scale(), errors, np.ones(5000)), [0.8, 0.2, 0], atol=0.051)


def test_a_fusion_of_noise_looks_good_on_the_clips_that_chose_it_but_is_scored_as_guessing():
    fitted, scored = [], []
    for seed in range(20):
        contest = contest_of(0.0, seed)
        row = late_fusion(contest)
        members = np.stack([member.outputs for member in row.members])
        fitted.append(contest.folds.score(TASK.mean(members, np.array(list(row.members.values())))))
        scored.append(row.score)
    assert np.mean(fitted) > 0.4
    assert np.mean(scored) == pytest.approx(1 / 3, abs=0.03)


def test_a_fusion_of_one_spaces_trials_wins_where_their_errors_differ():
    contest = contest_of(1.0, 0, spaces=1, trials=12)
    winner = contest.ranking()[0]
    assert (winner.kind, 1 < len(winner.members) <= MOST_MEMBERS) == ("late_fusion", True)
    assert winner.score > true_score(1.0) + 0.1


def fitted_rows(contest, unfitted):
    weights = {name: {0} for name in contest.trials if name not in unfitted}
    outer = OuterFold("main", contest, {}, 0, weights=weights, rows=contest.ranking())
    outer.fuse_what_was_fitted()
    return outer.rows


def test_a_member_that_there_was_no_time_to_fit_does_not_cost_the_whole_fusion():
    contest = contest_of(1.0, 0, spaces=1, trials=12)
    unfitted = set(contest.trials) - contest.in_the_running()
    assert unfitted & {member.name for member in late_fusion(contest).members}
    winner = fitted_rows(contest, unfitted)[0]
    assert winner.kind == "late_fusion"
    assert {member.name for member in winner.members} <= contest.in_the_running()


def test_one_fitted_trial_makes_no_fusion():
    contest = contest_of(1.0, 0, spaces=1, trials=4)
    assert [row.kind for row in fitted_rows(contest, ["0#1", "0#2", "0#3"])] == ["space"]


def test_a_fusion_of_noise_gains_nothing_from_losing_its_unfitted_members():
    scores = []
    for seed in range(20):
        contest = contest_of(0.0, seed, spaces=2, trials=10)
        rows = fitted_rows(contest, set(contest.trials) - contest.in_the_running())
        scores += [row.score for row in rows if row.kind == "late_fusion"]
    assert len(scores) > 15
    assert np.mean(scores) == pytest.approx(1 / 3, abs=0.03)


def test_the_best_of_many_early_fusions_gains_nothing_by_luck():
    scores = []
    for seed in range(30):
        contest, random = contest_of(1.0, seed, spaces=2, trials=1), np.random.default_rng([seed, 1])
        for number in range(20):
            contest.enter_early_fusion(f"early-{number}", ["0#0", "1#0"], outputs_of(contest.folds, 1.0, random))
        scores += [row.score for row in contest.ranking() if row.kind == "early_fusion"]
    assert (len(scores), np.mean(scores)) == (30, pytest.approx(true_score(1.0), abs=0.025))
