"""One real sweep under limits, and what users then do with it."""

import json

import numpy as np
import pytest
import soundfile

import raysearch
from raysearch.limits import Limits
from raysearch.sweeps.request import SweepRequest
from raysearch.tracking import connection
from tests.sweeps.corpora import write_spaces

SPACES = {
    "transformer": {
        "waveform": {"copies": 0},
        "features": {"seconds": 1},
        "model": {"layers": 1, "width": 16, "ffn_width": [32, 8192]},
        "training": {"max_epochs": 2},
    },
    "functionals": {
        "waveform": {"copies": 0},
        "features": {"mel": False, "mfcc": False, "deltas": False},
        "back_end": {"kind": "ridge"},
    },
}


@pytest.fixture(scope="module")
def swept(synthetic, tmp_path_factory, one_condition, running_ray):
    folder = tmp_path_factory.mktemp("deployed")
    options = {"spaces": write_spaces(folder, SPACES), "trials": 2, "robustness_grid": one_condition[1]}
    options |= {"workdir": folder, "progress": False, "max_latency": "10s"}
    return raysearch.sweep(synthetic, name="small", max_size="300KB", **options), options


def test_no_row_breaks_the_limit_and_the_leaderboard_shows_size_and_time(swept):
    outcome = swept[0]
    assert sorted(outcome.trials.state) == ["complete", "complete", "over_limit"]
    assert all(row.size_bytes <= 300_000 and row.latency_ms > 0 for row in outcome.models)
    assert " KB " in str(outcome)
    assert " ms " in str(outcome)


@pytest.mark.parametrize(
    ("limit", "message"), [("1KB", "whatever its family"), ("70KB", "over_limit: it needs at least")]
)
def test_a_limit_that_nothing_meets_says_what_is_needed(swept, synthetic, limit, message):
    with pytest.raises(raysearch.RaysearchError, match=message):
        raysearch.sweep(synthetic, name=limit, max_size=limit, **swept[1])


def test_limits_are_read_as_users_write_them():
    assert SweepRequest.parse(data="a", max_latency="20 ms", max_size="1.5mb").limits == Limits(1_500_000, 0.02)
    with pytest.raises(raysearch.RaysearchError, match="--max-size: '5' is not a size"):
        SweepRequest.parse(data="a", max_size="5")


def test_the_winner_flags_a_tone_and_not_its_own_voices(swept, synthetic):
    model = raysearch.load("small", workdir=swept[1]["workdir"])
    assert np.mean([made.unfamiliar for made in model.predict(synthetic)]) < 0.1
    assert model.predict(np.sin(np.arange(16_000) / 5), 16_000)[0].unfamiliar is True


def test_export_names_the_best_row_that_it_can_take_and_what_int8_costs(swept, synthetic, tmp_path):
    import onnxruntime

    where, path = {"workdir": swept[1]["workdir"]}, tmp_path / "model.onnx"
    with pytest.raises(raysearch.RaysearchError, match=r"can is transformer, .* \(-0\.\d+\): add --model transformer"):
        raysearch.export("small", path, model="functionals", **where)
    assert abs(raysearch.export("small", path, model="transformer", int8=True, **where).dev_change) < 0.1
    session, clip = onnxruntime.InferenceSession(path), next((synthetic.parent / "audio").iterdir())
    [outputs] = session.run(None, {"waveform": soundfile.read(clip, dtype="float32")[0]})
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    [made] = raysearch.load("small", model="transformer", **where).predict(clip)
    assert dict(zip(classes, outputs, strict=True)) == pytest.approx(made.probabilities, abs=0.02)


def test_any_row_is_registered_once_beside_the_winner(swept, command):
    workdir = swept[1]["workdir"]
    assert raysearch.register("small", model="transformer", workdir=workdir) == "models:/small@transformer"
    assert (
        command("register", "small", "--model", "transformer", "--workdir", workdir).stdout
        == "models:/small@transformer\n"
    )
    client = connection.connect(workdir)
    assert client.get_registered_model("small").aliases == {"winner": 1, "transformer": 2}
    assert len(client.search_model_versions("name = 'small'")) == 2
