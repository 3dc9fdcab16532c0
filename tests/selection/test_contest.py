"""Contests among simulated models, whose true scores are known."""

import numpy as np
import pytest

from raysearch.selection.contest import Contest, carried_over
from tests.simulation import FOLDS, make_folds, outputs_of, true_score

SEEDS = 120


def enter(contest, space, random, skill=1.0, trials=1, epochs=1, is_raced=False):
    """Every trial and epoch has noise of its own, which is the most luck that a choice can have."""
    folds, whole = contest.folds, {}
    for number in range(trials):
        name, outputs = f"{space}#{number}", [outputs_of(folds, skill, random) for _ in range(epochs)]
        depth = 1 if is_raced else FOLDS
        known = folds.cross_fitted([each[: folds.edges[depth]] for each in outputs])
        whole[name] = np.concatenate([known, outputs_of(folds, skill, random)[len(known) :]])
        contest.enter(space, name, known)
    while promoted := contest.races[space].promoted:
        contest.enter(space, promoted[0].name, whole[promoted[0].name][: folds.edges[promoted[0].depth + 1]])


@pytest.mark.parametrize(
    "rival",
    [{"trials": 30}, {"trials": 12, "is_raced": True}, {"epochs": 15, "is_raced": True}],
    ids=["tried more often", "raced", "choosing among epochs"],
)
def test_no_way_of_choosing_beats_one_deterministic_fit_that_is_truly_as_good(rival):
    scores, luckiest = [], []
    for seed in range(SEEDS):
        contest, random = Contest(make_folds()), np.random.default_rng(seed)
        enter(contest, "once", random)
        enter(contest, "rival", random, **rival)
        scores.append([race.row.score for race in contest.races.values()])
        luckiest.append(contest.races["rival"].finalists[0].score)
    once, others = np.transpose(scores)
    assert others.mean() == pytest.approx(true_score(1.0), abs=0.01)
    assert np.mean(np.sign(others - once)) == pytest.approx(0, abs=0.25)
    if "trials" in rival:  # What a plain maximum would have reported.
        assert np.mean(luckiest) > true_score(1.0) + 0.025


def test_a_truly_better_space_wins_with_one_trial_against_many():
    wins = 0
    for seed in range(30):
        contest, random = Contest(make_folds()), np.random.default_rng(seed)
        enter(contest, "better", random, skill=1.4, is_raced=True)
        enter(contest, "busy", random, trials=30)
        wins += contest.space_rows()[0].name == "better"
    assert wins >= 27


def test_the_race_finds_the_good_trial_and_gives_most_trials_no_second_fold():
    contest, random = Contest(make_folds()), np.random.default_rng(0)
    whole = {f"s#{n}": outputs_of(contest.folds, 2.5 if n == 7 else 0.5, random) for n in range(12)}
    for name, outputs in whole.items():
        contest.enter("s", name, outputs[: contest.folds.edges[1]])
    while promoted := contest.races["s"].promoted:
        contest.enter("s", promoted[0].name, whole[promoted[0].name][: contest.folds.edges[promoted[0].depth + 1]])
    assert (contest.ranking()[0].best.name, contest.ranking()[0].best.depth) == ("s#7", FOLDS)
    assert sum(trial.depth > 1 for trial in contest.trials.values()) == 3


def test_an_easy_first_fold_does_not_lift_a_space_that_ran_no_other():
    contest, random = Contest(make_folds()), np.random.default_rng(0)
    first = contest.folds.edges[1]
    easy, hard, second_best = (outputs_of(contest.folds, skill, random) for skill in (4, 0.7, 2))
    contest.enter("whole", "whole#0", np.concatenate([easy[:first], hard[first:]]))
    contest.enter("part", "part#0", second_best[:first])
    assert contest.trials["part#0"].score > contest.trials["whole#0"].score
    assert [row.name for row in contest.ranking()] == ["whole", "part"]


def test_a_score_no_better_than_guessing_is_not_carried_up_from_a_hard_fold():
    assert carried_over(0.3, guessing=0.33, reference_here=0.5, reference_overall=0.8) == 0.3
    assert carried_over(0.5, guessing=0.33, reference_here=0.5, reference_overall=0.8) == pytest.approx(0.8)


def test_a_long_race_that_forgets_the_beaten_has_the_leaders_of_one_that_ranks_them_all():
    random = np.random.default_rng(0)
    folds = make_folds()
    step_by_step, at_once = Contest(folds), Contest(folds)
    for number in range(200):
        clean, perturbed = (outputs_of(folds, 1.0, random) for _ in range(2))
        for contest in (step_by_step, at_once):
            contest.enter("space", str(number), clean, perturbed)
        step_by_step.in_the_running()
    assert len(at_once.races["space"].beaten()) > 50
    assert step_by_step.in_the_running() == at_once.in_the_running()
    np.testing.assert_array_equal(step_by_step.reference.outputs, at_once.reference.outputs)
