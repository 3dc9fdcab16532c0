import itertools
import json
from dataclasses import replace

import pytest

from raysearch.errors import RaysearchError
from raysearch.families.base import Hardware, Situation
from raysearch.features.spectral import LogMel
from raysearch.spaces.parameters import Choice, Range
from raysearch.spaces.space import config_document
from raysearch.spaces.space_files import built_in_spaces, parse_space, read_space

CPU, GPU = (Situation(Hardware(2, gpus), clips=7, audio_seconds=20) for gpus in (0, 1))


def test_a_value_is_fixed_a_list_is_a_choice_and_a_mapping_is_a_range(space_of):
    space = space_of("""
model: {heads: [2, 4], width: {min: 8, max: 70, step: 8}, pooling: off, clip_db: [null, -40], kernels: [5, 5]}
training: {learning_rate: {min: 5e-5, max: 1, log: true}, masks: {count: {min: 0, max: 2}}}""")
    assert space.parameters == {
        "model.heads": Choice((2, 4)),
        "model.width": Range(8, 64, step=8, integer=True),
        "model.clip_db": Choice((None, -40.0)),
        "training.learning_rate": Range(5e-5, 1.0, log=True),
        "training.masks.count": Range(0, 2, integer=True),
    }
    config = space.config({"model.heads": 2, "training.masks.count": 1})
    assert (config.model.pooling, config.model.kernels, config.training.masks.count) == ("off", (5, 5), 1)
    assert space.size is None


def test_a_sections_own_default_survives_setting_its_neighbour(space_of):
    assert space_of("training: {warm_up: 15}").config({}).training.epochs == 20


def test_size_counts_combinations(space_of):
    assert space_of("").size == 1
    assert space_of("model: {heads: [1, 2]}\nfeatures: {seconds: {min: 0.1, max: 0.3, step: 0.1}}").size == 6


def test_a_stepped_value_loses_its_rounding_error(space_of):
    space = space_of("features: {seconds: {min: 0.1, max: 0.5, step: 0.1}}")
    assert space.config({"features.seconds": 0.1 + 0.2}).features.seconds == 0.3


def test_a_broken_constraint_is_a_value_error(space_of):
    with pytest.raises(ValueError, match="heads must divide width"):
        space_of("model: {heads: [4, 5]}").config({"model.heads": 5})


def test_repair_makes_the_smallest_change(space_of):
    space = space_of("model: {heads: [2, 5, 12], width: {min: 8, max: 512}}")
    assert space.nearest_valid({"model.heads": 12, "model.width": 98}) == {"model.heads": 12, "model.width": 96}


def test_repair_changes_one_parameter_for_each_broken_constraint(space_of):
    space = space_of("model: {heads: [2, 3, 5], width: [30, 32, 36]}\ntraining: {warm_up: [0, 5, 9], epochs: [4, 10]}")
    for row in itertools.product(*(choice.values for choice in space.parameters.values())):
        heads, width, warm_up, epochs = row
        values = dict(zip(space.parameters, row, strict=True))
        repaired = space.nearest_valid(values)
        space.config(repaired)
        assert sum(repaired[key] != values[key] for key in values) == bool(width % heads) + (warm_up >= epochs)


def test_try_first_takes_the_defaults_that_the_space_allows(space_of):
    space = space_of("""
model: {heads: [2, 4, 5], width: [36, 40], pooling: attention}
training: {learning_rate: [0.1, 0.2]}
try_first: [{}, {model: {heads: 5, pooling: attention}}]""")
    assert space.try_first == [{"model.heads": 4, "model.width": 36}, {"model.heads": 5, "model.width": 40}]


def test_front_ends_are_those_that_the_features_can_ask_for(space_of):
    assert space_of("features: {bands: [32, 64], seconds: [1, 3]}").front_ends() == (LogMel(32), LogMel(64))
    with pytest.raises(RaysearchError, match="more than 64 front ends"):
        space_of("features: {bands: {min: 1, max: 200}}").front_ends()


def test_on_cpu_replaces_single_keys_only_without_a_gpu(space_of):
    space = space_of("""
model: {heads: [2, 4], width: [36, 360]}
try_first: [{model: {width: 360}}, {model: {heads: 2}}]
on_cpu: {model: {width: 12}}""")
    on_cpu = space.suited(CPU)
    assert (list(on_cpu.parameters), on_cpu.try_first) == (["model.heads"], [{"model.heads": 2}])
    assert (on_cpu.config({}).model.width, on_cpu.config({}).training.epochs) == (12, 7)
    assert space.suited(GPU).parameters == space.parameters
    assert "on_cpu" not in space.suited(GPU).document()


def test_documents_parse_back(space_of):
    space = space_of("description: x\nmodel: {heads: [2, 4]}\ntry_first: [{}]\non_cpu: {model: {heads: 1}}")
    assert parse_space("mine", json.loads(json.dumps(space.document()))) == space
    config = space.config({"model.heads": 2})
    alone = parse_space("best", config_document(space.family_name, config))
    assert (alone.size, alone.config({})) == (1, config)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ("modle: {}", "modle: .*Did you mean 'model'"),
        ("tryfirst: []", "Did you mean 'try_first'"),
        ("training: {masks: {cuont: 1}}", "training.masks.cuont: .*Did you mean 'count'"),
        ("model: {epochs: 3}", "Did you mean 'training.epochs'"),
        ("model: 3", "model: expected settings"),
        ("model: {pooling: [mean, atention]}", "model.pooling: .*Did you mean 'attention'"),
        ("model: {heads: [2, 0]}", "model.heads: 0 is not allowed"),
        ("model: {heads: true}", "model.heads: true is not allowed"),
        ("model: {heads: []}", "model.heads: a choice"),
        ("model: {heads: {min: 1.5, max: 4}}", "model.heads.min: 1.5 is not allowed"),
        ("model: {heads: {min: 4, max: 1}}", "above max"),
        ("model: {heads: {min: 1}}", "both min and max"),
        ("model: {heads: {min: 1, maks: 2}}", "Did you mean 'max'"),
        ("model: {heads: {min: 1, max: 2, step: 5}}", "longer than the range"),
        ("model: {heads: {min: 1, max: 2, step: 0}}", "heads.step"),
        ("model: {pooling: {min: mean, max: off}}", "cannot be a range"),
        ("model: {clip_db: {min: 0, max: 1, log: true}}", "min above 0"),
        ("model: {clip_db: 1e999}", "finite"),
        ("model: {heads: [5, 7]}", "no configuration.*heads must divide width"),
        ("features: {seconds: {min: 1, max: 5}}", "features.seconds: .*step"),
        ("model: {heads: [2, 4]}\ntry_first: [{model: {heads: 3}}]", r"try_first\[1\].model.heads: 3 is outside"),
        ("try_first: [{model: {heads: 3}}]", "outside the space"),
        ("model: {heads: [4, 5]}\ntry_first: [{model: {heads: 5}}]", "breaks a constraint"),
        ("on_cpu: {model: {haeds: 1}}", "on_cpu.model.haeds"),
        ("on_cpu: {model: {heads: 0}}", "on_cpu: model.heads"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(space_of, sections, message):
    with pytest.raises(RaysearchError, match=rf"mine\.yaml.*{message}"):
        space_of(sections)


def test_a_space_trims_and_has_copies_unless_it_or_the_sweep_says_otherwise(space_of):
    def waveform(space, **changes):
        config = space.suited(replace(CPU, **changes)).config({})
        return config.waveform.trim, config.waveform.copies

    assert waveform(space_of("")) == (True, 1)
    assert waveform(space_of("waveform: {copies: 3, trim: false}")) == (False, 3)
    assert waveform(space_of("waveform: {copies: 3, share: [0.2, 0.4]}"), augment=False) == (True, 0)
    assert [waveform(read_space("resnet"), clips=clips)[1] for clips in (500, 7000, 500_000)] == [8, 2, 1]
    assert {waveform(read_space(name)) for name in built_in_spaces() if name.startswith("paper/")} == {(False, 0)}


@pytest.mark.parametrize("entry", ["model: {heads: 2}", "features: {bands: 8}", "features: {seconds: [1, 2]}"])
def test_a_ladder_fixes_only_features_that_are_not_searched(space_of, entry):
    with pytest.raises(RaysearchError, match="ladder"):
        space_of(f"features: {{bands: [16, 32]}}\nladder: [{{{entry}}}]")


def test_trimming_may_be_searched_but_the_number_of_copies_may_not(space_of):
    assert len(space_of("waveform: {trim: [true, false]}\nfeatures: {bands: [16, 32]}").front_ends()) == 4
    with pytest.raises(RaysearchError, match=r"waveform\.copies: give one number"):
        space_of("waveform: {copies: [1, 2]}")
