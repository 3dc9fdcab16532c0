import pytest

from raysearch.errors import RaysearchError
from raysearch.spaces.space_files import built_in_spaces, parse_space, read_space

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9))


@pytest.mark.parametrize("name", built_in_spaces())
def test_every_built_in_space_is_valid(name):
    space = read_space(name)
    assert (space.name, space.code) == (name, None)
    assert parse_space(name, space.document()) == space


def test_a_family_beside_the_file_is_found_and_can_be_shipped(space_of, tmp_path):
    space = space_of("")
    assert (space.name, space.code) == ("mine", tmp_path.resolve() / "toy_family.py")


def test_a_family_hidden_by_another_module_is_refused(tmp_path):
    (tmp_path / "json.py").touch()
    (tmp_path / "space.yaml").write_text("family: json:FAMILY")
    with pytest.raises(RaysearchError, match="hidden by"):
        read_space(tmp_path / "space.yaml")


def test_unknown_names_get_the_nearest():
    with pytest.raises(RaysearchError, match="Did you mean 'transformer'"):
        parse_space("mine", {"family": "transfomer"})
    with pytest.raises(RaysearchError, match="no space file"):
        read_space("absent.yaml")


def test_aliases_and_merges_work(space_of):
    space = space_of("model: &small {heads: 2}\non_cpu: {model: {<<: *small, width: 010}}")
    assert space.on_cpu == {"model": {"heads": 2, "width": 10}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("model:\n  heads: 2\n  heads: 4", "line 4.*'heads' appears twice", id="duplicate"),
        pytest.param("model: [", "not valid YAML", id="syntax"),
        pytest.param("model:\xa03\ntraining: {}", "no-break spaces", id="pasted"),
        pytest.param("model: !!python/name:os.getcwd", "not valid YAML", id="python"),
        pytest.param("model: !!binary aGk=", "only text, numbers", id="binary"),
        pytest.param("model: &loop [*loop]", "levels deep", id="cycle"),
        pytest.param("model: " + "[" * 40 + "]" * 40, "levels deep", id="deep"),
        pytest.param(BOMB, "aliases expanded", id="aliases"),
        pytest.param("#" * 300_000, "larger than", id="large"),
    ],
)
def test_yaml_that_is_broken_or_past_a_limit_is_refused(space_of, text, message):
    with pytest.raises(RaysearchError, match=message):
        space_of(text)
