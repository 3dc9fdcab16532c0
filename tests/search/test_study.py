import math
import statistics

import pytest

from raysearch.errors import RaysearchError
from raysearch.records import TRIALS_FILE, TrialRecord
from raysearch.search.journal import open_storage, read_trials
from raysearch.search.policy import Policy
from raysearch.search.study import Study
from raysearch.spaces.space_files import parse_space

CONTINUOUS = {"quality": {"min": 0.0, "max": 1.0}}


def study_of(folder, model=CONTINUOUS, name="toy", metric="uar", fold="main", seed=0, **more):
    folder.mkdir(exist_ok=True)
    space = parse_space(name, {"family": "tests.toy_family:FAMILY", "model": model, **more})
    return Study(open_storage(folder), fold, space, metric, seed, dev_clips=90)


def run(study, trials, score=lambda config: config["model"]["quality"], seconds=1.0):
    for _ in range(trials):
        proposal = study.propose()
        where = {"space": study.space.name, "fold": study.fold, "number": proposal.number, "config": proposal.config}
        times = {"started_at": proposal.number, "seconds": seconds}
        study.finish(proposal, TrialRecord(state="complete", score=score(proposal.config), **where, **times))
    return [record.config["model"].get("quality") for record in study.records]


@pytest.mark.parametrize(
    ("dev_clips", "small_score", "large_score", "is_pruned"),
    [
        (90, 0.60, 0.62, True),
        (90, 0.60, 0.66, False),
        (2000, 0.60, 0.62, False),
        (90, -5.0, -4.9, True),
        (90, -5, -4.5, False),
    ],
)
def test_four_times_the_work_passes_a_rung_only_with_a_lead_that_dev_can_show(
    tmp_path, dev_clips, small_score, large_score, is_pruned
):
    sizes = {"model": {"layers": [1, 4]}, "try_first": [{"model": {"layers": 1}}]}
    space = parse_space("sizes", {"family": "transformer", **sizes})
    study = Study(open_storage(tmp_path), "main", space, "uar", 0, dev_clips)
    small, large, rung = study.propose(), study.propose(), space.family.prune_after
    assert not study.should_prune(small, rung, small_score)
    assert study.should_prune(large, rung, large_score) == is_pruned


def test_the_sampler_turns_to_small_networks_where_size_gains_nothing(tmp_path):
    sizes = {"model": {"layers": {"min": 1, "max": 12}, "dropout": {"min": 0.0, "max": 0.5}}}
    study = Study(
        open_storage(tmp_path), "main", parse_space("sizes", {"family": "transformer", **sizes}), "uar", 0, 90
    )
    run(study, 40, score=lambda config: 0.6 - config["model"]["dropout"] / 100)
    assert statistics.median(record.config["model"]["layers"] for record in study.records[20:]) <= 3
    assert study.importances()["model.dropout"] > 0.5


def test_a_resumed_search_proposes_what_an_unbroken_one_does(tmp_path):
    unbroken = run(study_of(tmp_path / "a"), 14)
    interrupted = study_of(tmp_path / "b")
    run(interrupted, 10)
    interrupted.propose()
    assert run(study_of(tmp_path / "b"), 4) == unbroken
    assert run(study_of(tmp_path / "c", seed=1), 14) != unbroken


@pytest.mark.parametrize(("metric", "better"), [("uar", max), ("mae", min)])
def test_the_search_moves_the_way_that_the_metric_improves(tmp_path, metric, better):
    study = study_of(tmp_path, metric=metric)
    qualities = run(study, 30)
    assert study.best[0].score == better(qualities)
    assert abs(sum(qualities[-10:]) / 10 - better(0, 1)) < 0.35
    assert set(study.importances()) == {"model.quality"}


def test_a_small_space_is_tried_once_through_with_its_listed_configuration_first(tmp_path):
    study = study_of(tmp_path, {"quality": [0.1, 0.2, 0.3, 0.4]}, try_first=[{"model": {"quality": 0.3}}])
    qualities = run(study, 4)
    assert qualities[0] == 0.3
    assert sorted(qualities) == [0.1, 0.2, 0.3, 0.4]
    assert study.propose() is None


def test_a_constraint_wastes_no_trial(tmp_path):
    space = parse_space("heads", {"family": "transformer", "model": {"heads": [2, 5, 7], "width": [10, 14, 35]}})
    study = Study(open_storage(tmp_path), "main", space, "uar", 0, dev_clips=90)
    run(study, 6, score=lambda config: 0.5)
    pairs = {(record.config["model"]["heads"], record.config["model"]["width"]) for record in study.records}
    assert pairs == {(2, 10), (2, 14), (5, 10), (5, 35), (7, 14), (7, 35)}
    assert study.propose() is None


def test_a_half_written_line_loses_no_finished_trial(tmp_path):
    run(study_of(tmp_path), 3)
    with (tmp_path / TRIALS_FILE).open("a") as journal:
        journal.write('{"op_code": 4, "work')
    assert len(read_trials(tmp_path)) == 3
    run(study_of(tmp_path), 2)
    assert [trial.number for trial in read_trials(tmp_path)] == [0, 1, 2, 3, 4]


def test_a_damaged_journal_is_named(tmp_path):
    (tmp_path / TRIALS_FILE).write_text("not json\n")
    with pytest.raises(RaysearchError, match=f"{TRIALS_FILE} is damaged"):
        read_trials(tmp_path)


def test_under_a_budget_the_cheap_space_goes_first_and_time_flows_to_the_leader(tmp_path):
    good, poor = (study_of(tmp_path / name, name=name) for name in ("good", "poor"))
    policy = Policy(None, lambda study: 2 if study is good else 1, tries_every_space=False)
    order = []
    for _ in range(20):
        order.append(policy.choose([good, poor], [good, poor], 1000, 2))
        run(order[-1], 1, score=lambda config: (0.8 if order[-1] is good else 0.4) + config["model"]["quality"] / 100)
    assert order[:2] == [poor, good]
    assert len(good.records) > 3 * len(poor.records)


def test_a_space_too_slow_for_the_time_left_runs_only_if_it_was_asked_for(tmp_path):
    studies = [study_of(tmp_path)]
    assert Policy(None, lambda study: 100, tries_every_space=False).choose(studies, studies, 60, 2) is None
    assert Policy(None, lambda study: 100, tries_every_space=True).choose(studies, studies, 60, 2) is studies[0]


def test_trials_count_for_each_space(tmp_path):
    studies = [study_of(tmp_path / name, name=name) for name in "ab"]
    while study := Policy(3, lambda study: 1, True).choose(studies, studies, math.inf, 2):
        run(study, 1)
    assert [len(study.records) for study in studies] == [3, 3]
