import pytest

from raysearch.families.base import Hardware, Situation
from raysearch.features import weights
from raysearch.spaces.portfolio import portfolio_order, with_portfolio
from raysearch.spaces.space_files import read_space


@pytest.mark.parametrize("gpus", [0, 1])
def test_every_entry_lies_inside_its_space_and_comes_before_the_spaces_own(monkeypatch, gpus):
    monkeypatch.setattr(weights, "pin", lambda name: name)
    assert len(set(portfolio_order())) > 1
    for name in set(portfolio_order()):
        space = read_space(name).suited(Situation(Hardware(2, gpus), 500, 1500, is_named=False))
        assert with_portfolio(space).try_first[portfolio_order().count(name) :] == space.try_first


def test_linear_machines_that_differ_only_in_gamma_are_one_configuration():
    space = read_space("functionals")

    def distinct(kind):
        values = space.try_first[0] | {"back_end.kind": kind}
        return len({space.config(values | {"back_end.gamma": gamma}).model_dump_json() for gamma in (0.2, 0.9)})

    assert (distinct("ridge"), distinct("rbf_ridge")) == (1, 2)
