import pytest

from raysearch.errors import RaysearchError
from raysearch.robust.grid import DEFAULT_GRID, Grid
from raysearch.sweeps.inputs import read_spaces
from raysearch.sweeps.request import SweepRequest


@pytest.mark.parametrize(
    ("budget", "seconds"), [("90s", 90), ("1h30m", 5400), ("0.5H", 1800), ("10 min", 600), (45, 45)]
)
def test_a_budget_is_read_as_people_write_it(budget, seconds):
    assert SweepRequest.parse(data="a.csv", budget=budget).budget_s == seconds


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": "30"}, "--budget: '30' is not a duration"),
        ({"trials": 0}, "--trials"),
        ({"cv": "five"}, "--cv"),
        ({"name": "../up"}, "cannot name a sweep"),
        ({"task": "ranking"}, "--task"),
        ({"trails": 3}, "Did you mean 'trials'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(RaysearchError, match=message):
        SweepRequest.parse(data="a.csv", **options)


@pytest.mark.parametrize(("data", "name"), [("cries/manifest.csv", "cries"), ("x/My voices.xlsx", "My-voices")])
def test_a_sweep_is_named_after_its_corpus(data, name):
    assert SweepRequest.parse(data=data).name == name


def test_a_space_can_be_skipped_but_not_misspelt():
    assert [space.name for space in read_spaces(["resnet", "functionals"], ["resnet"])] == ["functionals"]
    with pytest.raises(RaysearchError, match="Did you mean 'functionals'"):
        read_spaces(["functionals"], ["functional"])


def test_the_papers_conditions_come_first_with_five_repeats():
    first = [(condition.name, condition.repeats) for condition in DEFAULT_GRID.conditions()[:3]]
    assert first == [("drop_block-0.15", 5), ("drop_block-0.2", 5), ("shorten-0.5", 1)]


@pytest.mark.parametrize(
    ("text", "message"), [("nosie: [10]", "Did you mean 'noise'"), ("shorten: [50]", "fraction to keep")]
)
def test_a_mistake_in_a_grid_is_named_with_its_file(tmp_path, text, message):
    (tmp_path / "grid.yaml").write_text(text)
    with pytest.raises(RaysearchError, match=f"grid.yaml.*{message}"):
        Grid.read(str(tmp_path / "grid.yaml"))
