import optuna
import pytest

from raysearch.errors import RaysearchError
from raysearch.records import TRIALS_FILE, TrialRecord
from raysearch.search.journal import open_storage, read_trials
from raysearch.search.study import Study
from raysearch.spaces.space_files import parse_space

COMPLETE = optuna.trial.TrialState.COMPLETE
CONTINUOUS = {"quality": {"min": 0.0, "max": 1.0}}


def study_of(folder, model=CONTINUOUS, name="toy", metric="uar", fold="main", seed=0, **more):
    folder.mkdir(exist_ok=True)
    space = parse_space(name, {"family": "tests.toy_family:FAMILY", "model": model, **more})
    return Study(open_storage(folder), fold, space, metric, seed)


def run(study, trials, score=lambda config: config["model"]["quality"], state="complete"):
    for _ in range(trials):
        proposal = study.propose()
        where = {"space": study.space.name, "fold": study.fold, "number": proposal.number, "config": proposal.config}
        times = {"started_at": proposal.number, "seconds": 1.0}
        study.finish(proposal, TrialRecord(state=state, score=score(proposal.config), **where, **times))
    return [record.config["model"].get("quality") for record in study.records]


def test_optuna_holds_the_scores_themselves_and_the_parameters_that_ran(tmp_path):
    sizes = {"heads": [2, 5, 7], "width": [10, 14, 35], "layers": [1, 4]}
    study = Study(open_storage(tmp_path), "main", parse_space("s", {"family": "transformer", "model": sizes}), "uar", 0)
    run(study, 8, score=lambda config: 0.5)
    told = optuna.load_study(study_name="main/s", storage=open_storage(tmp_path)).get_trials(states=[COMPLETE])
    assert [trial.value for trial in told] == [0.5] * 8
    ran = [{f"model.{key}": record.config["model"][key] for key in sizes} for record in study.records]
    assert [trial.params for trial in told] == ran


@pytest.mark.parametrize(("state", "told"), [("lost", "FAIL"), ("out_of_time", "PRUNED")])
def test_a_trial_that_was_lost_or_cut_runs_again_first_and_only_once(tmp_path, state, told):
    first = study_of(tmp_path)
    run(first, 2)
    cut = run(first, 1, score=lambda config: None, state=state)[-1]
    assert optuna.load_study(study_name="main/toy", storage=open_storage(tmp_path)).trials[-1].state.name == told
    assert run(study_of(tmp_path), 1)[-1] == cut
    assert run(study_of(tmp_path), 1)[-1] != cut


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
    study = Study(open_storage(tmp_path), "main", space, "uar", 0)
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
