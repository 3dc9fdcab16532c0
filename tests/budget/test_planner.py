"""Whole searches on a fake clock."""

import math

import numpy as np
import pytest

from raysearch.budget.advice import gains, what_more_would_buy
from raysearch.budget.clock import Clock
from raysearch.budget.spends import Extraction, NewTrial, Refit
from tests.simulation import FOLDS, Kind, Simulation

CHEAP = Kind(fit_s=4, scores_every_fold=True)


def test_the_stages_of_a_budget_end_in_order_and_earlier_runs_count():
    clock = Clock(600, spent_before_s=100, started_at=1000)
    assert 1000 < clock.search_deadline(1e9) < clock.search_deadline(10) < clock.models_deadline() < clock.end
    assert clock.end == 1500
    assert Clock(None).search_deadline(10) == Clock(None).models_deadline() == math.inf


@pytest.mark.parametrize("budget_s", [100, 200, 400])
def test_a_search_uses_its_time_and_ends_in_it_with_a_winner_refitted_on_every_clip(budget_s):
    made = Simulation({"cheap": CHEAP, "network": Kind(1.3, fit_s=9, extraction_s=6)}, budget_s).run()
    assert 0.75 * made.clock.models_deadline() < made.now <= made.clock.models_deadline()
    for member in made.outer.rows[0].members:
        assert (member.depth, "final" in made.outer.weights[member.name]) == (FOLDS, True)


def test_time_flows_to_the_better_space():
    made = Simulation({"poor": Kind(0.3), "good": Kind(2.0)}, 400).run()
    assert made.trials_of("good") > 3 * made.trials_of("poor") > 0


def test_of_two_equally_good_spaces_the_cheap_one_gets_more_trials_but_no_more_wins():
    runs = [Simulation({"cheap": CHEAP, "costly": Kind(fit_s=10)}, 200, seed=seed).run() for seed in range(20)]
    trials = [sum(made.trials_of(space) for made in runs) for space in ("cheap", "costly")]
    assert trials[0] > 2 * trials[1]
    assert 3 <= sum(made.outer.contest.space_rows()[0].name == "cheap" for made in runs) <= 14


def test_a_new_leader_gets_its_other_folds_before_any_new_trial():
    made = Simulation({"network": Kind()}, 200).run()
    after_the_first = [spend for at, spend in made.begun if at >= Kind().fit_s][: FOLDS - 1]
    assert all(isinstance(spend, Refit) for spend in after_the_first)


def test_nothing_is_extracted_for_a_space_that_will_not_run_and_the_advised_budget_admits_it():
    kinds = {"cheap": CHEAP, "heavy": Kind(2.0, extraction_s=150)}
    made = Simulation(kinds, 120).run()
    assert not any(isinstance(spend, Extraction) for _, spend in made.begun)
    (advice,) = what_more_would_buy(made.admission, {})
    assert advice.startswith("There was no time for heavy.")
    minutes = int(advice.rpartition("--budget ")[2].removesuffix("m."))
    assert Simulation(kinds, 60 * minutes).run().trials_of("heavy") > 0


def test_however_small_the_budget_there_is_a_model():
    made = Simulation({"a": Kind(extraction_s=30), "b": Kind(extraction_s=8)}, 1).run()
    assert (made.trials_of("a"), made.trials_of("b")) == (0, 1)
    assert made.outer.has_model(made.outer.rows[0])


def test_a_space_that_fails_gives_way_to_the_next_even_past_the_deadline():
    made = Simulation({"broken": Kind(fails=True), "sound": Kind(extraction_s=8)}, 1).run()
    assert made.outer.rows[0].name == "sound"


def test_a_trial_too_long_for_the_budget_is_cut_and_leaves_time_for_the_others():
    made = Simulation({"endless": Kind(fit_s=1e6), "cheap": CHEAP}, 200).run()
    assert {record.state for record in made.outer.studies["endless"].records} == {"out_of_time"}
    assert made.trials_of("cheap") > 5
    assert made.now <= made.clock.models_deadline()


def test_named_spaces_get_all_their_trials_whatever_they_cost():
    made = Simulation({"quick": CHEAP, "slow": Kind(0.1, fit_s=1e4, extraction_s=1e4)}, None, 5, are_named=True).run()
    assert (made.trials_of("quick"), made.trials_of("slow")) == (5, 5)
    assert all(spend.deadline == math.inf for _, spend in made.begun if isinstance(spend, NewTrial))


@pytest.mark.parametrize(("late_skill", "expected"), [(0.0, "levelled off"), (3.0, "still improving")])
def test_the_advice_says_whether_the_later_trials_gained(late_skill, expected):
    made = Simulation({"early": Kind(2.0, scores_every_fold=True)}, None, 10).run()
    contest = made.outer.contest
    outputs = contest.trials["early#0"].raw_outputs
    for number in range(10):
        lead = late_skill * np.eye(3, dtype=np.float32)[contest.folds.targets.astype(int)] * (number > 7)
        contest.enter("early", f"early#{number}", outputs + lead)
    first, trend = gains(made.outer, contest.ranking()[0])
    assert ("gained nothing" in first, expected in trend) == (not late_skill, True)


def test_a_cheap_leader_is_tuned_before_costly_first_trials_take_every_worker():
    made = Simulation({"cheap": Kind(2.0, 1, scores_every_fold=True), "costly": Kind(fit_s=25, guess_s=25)}, 300)
    spaces = [spend.study.space.name for _, spend in made.run().begun if isinstance(spend, NewTrial)]
    assert 5 < spaces.index("costly") < 30


def test_quick_features_are_made_together_and_a_first_model_comes_before_the_slow_ones():
    kinds = {"a": Kind(extraction_s=4), "b": Kind(extraction_s=12), "encoder": Kind(2.0, extraction_s=70)}
    spends = [spend for _, spend in Simulation(kinds, 600, restart_s=10).run().begun]
    assert [tuple(spend.spaces) for spend in spends if isinstance(spend, Extraction)] == [("a", "b"), ("encoder",)]
    assert isinstance(spends[1], NewTrial)


def copies_of(made, space):
    return [record.config["waveform"]["copies"] for record in made.outer.studies[space].records]


@pytest.mark.parametrize(("budget_s", "reached"), [(150, 0), (300, 1), (600, 2)])
def test_an_encoder_answers_on_clean_clips_first_and_then_gets_the_copies_that_the_budget_buys(budget_s, reached):
    made = Simulation({"encoder": Kind(2.0, 3, extraction_s=60, scores_every_fold=True, copies=2)}, budget_s).run()
    copies = copies_of(made, "encoder")
    assert (copies[:6], max(copies), copies) == ([0] * 6, reached, sorted(copies))
    assert made.now <= made.clock.models_deadline()


def test_the_best_trial_so_far_is_the_first_to_get_a_new_copy():
    made = Simulation({"encoder": Kind(2.0, 3, extraction_s=60, scores_every_fold=True, copies=1)}, 300).run()
    records = sorted(made.outer.studies["encoder"].records, key=lambda record: record.number)
    first = [record.config["waveform"]["copies"] for record in records].index(1)
    assert records[first].config["model"] == max(records[:first], key=lambda record: record.score).config["model"]


@pytest.mark.parametrize(("budget_s", "trials", "has_all"), [(None, 2, True), (600, None, True), (100, 2, False)])
def test_a_network_takes_the_copies_that_it_can_afford_before_its_first_trial(budget_s, trials, has_all):
    made = Simulation({"network": Kind(extraction_s=4, copies=8)}, budget_s, trials, are_named=True).run()
    (copies,) = set(copies_of(made, "network"))
    assert (copies > 0, copies == 8) == (True, has_all)


@pytest.mark.parametrize(
    ("budget_s", "trials", "details"), [(150, None, [-2]), (900, None, [-2, -1, 0]), (900, 3, [0]), (None, 3, [0])]
)
def test_a_budget_climbs_a_ladder_as_far_as_it_reaches_and_a_number_of_trials_skips_it(budget_s, trials, details):
    made = Simulation({"encoder": Kind(1.0, 3, extraction_s=60, scores_every_fold=True, ladder=2)}, budget_s, trials)
    records = made.run().outer.studies["encoder"].records
    assert list(dict.fromkeys(record.config["features"]["detail"] for record in records)) == details
    assert len(made.outer.contest.races["encoder"].candidates) == len(records)
    assert made.outer.studies["encoder"].rung_reached == 2 + details[-1]
    advice = " ".join(what_more_would_buy(made.admission, {}))
    assert ("next rung of encoder's ladder" in advice) == (details[-1] < 0)


def test_the_portfolio_runs_first_in_its_order_as_far_as_the_budget_admits_it():
    kinds = {"cheap": CHEAP, "dear": Kind(fit_s=20, guess_s=20, scores_every_fold=True), "vast": Kind(guess_s=9e3)}
    begun = Simulation(kinds, 600, portfolio=("dear", "vast", "dear", "cheap", "dear")).run().begun
    spaces = [spend.study.space.name for _, spend in begun if isinstance(spend, NewTrial)]
    assert spaces[:4] == ["cheap", "dear", "dear", "dear"]  # The cheapest always gives the first answer.
    assert "vast" not in spaces


def test_long_trials_do_not_keep_putting_off_the_portfolios_features():
    kinds = {name: Kind(fit_s=each, guess_s=each, scores_every_fold=True) for name, each in {"a": 40, "b": 60}.items()}
    kinds["encoder"] = Kind(extraction_s=6, guess_s=70, scores_every_fold=True)
    begun = Simulation(kinds, 3000, portfolio=("b", "encoder")).run().begun
    assert min(at for at, spend in begun if isinstance(spend, Extraction)) <= 140  # After two trials and their refits.
