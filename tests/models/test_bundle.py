import json

import numpy as np
import pytest
import soundfile

import raysearch
from raysearch.corpus.heard import Heard
from raysearch.families.base import ModelState
from raysearch.models.bundle import write_bundle
from raysearch.models.calibration import Calibration
from raysearch.models.composite import LateFusion, Recipe, Single
from raysearch.models.state_file import read_state, state_bytes, write_state
from raysearch.tasks import Classes

TASK = Classes(("=quiet", "loud"))
TONE = np.sin(np.arange(16_000) / 5)


@pytest.fixture
def bundle(tmp_path):
    def member(name, slope):
        weights = np.array([[-slope, slope], [0, 0], [0.1 * slope, -0.1 * slope]])
        return Single(name, Recipe({"family": "tests.toy_family:FAMILY"}), ModelState({}, {"weights": weights}))

    fusion = LateFusion("late_fusion", (member("a/b#1", 10.0), member("c#2", 20.0)), (0.25, 0.75), Calibration())
    write_bundle(tmp_path / "bundle", TASK, fusion, Heard.of([]))
    return tmp_path / "bundle"


def test_a_bundle_holds_only_json_and_safetensors(bundle):
    assert {path.suffix for path in bundle.iterdir()} == {".json", ".safetensors"}


def test_a_late_fusion_gives_the_weighted_mean_of_its_members_probabilities(bundle):
    [made] = raysearch.load(bundle).predict(0.2 * TONE, rate=16_000)
    margin = (0.2 * TONE).std() - 0.1
    expected = sum(weight / (1 + np.exp(-2 * slope * margin)) for weight, slope in ((0.25, 10), (0.75, 20)))
    assert (made.prediction, made.probabilities["loud"]) == ("loud", pytest.approx(expected, abs=1e-4))


def test_files_folders_tables_bytes_and_arrays_give_the_same_prediction(bundle, tmp_path):
    (tmp_path / "clips").mkdir()
    file = tmp_path / "clips" / "a.wav"
    soundfile.write(file, 0.05 * TONE, 16_000, subtype="FLOAT")
    (tmp_path / "list.csv").write_text("path\nclips/a.wav\n")
    given = [file, str(file.parent), tmp_path / "list.csv", file.read_bytes(), (0.05 * TONE, 16_000)]
    made = raysearch.load(bundle).predict(given)
    assert [each.prediction for each in made] == ["=quiet"] * 5
    assert len({each.probabilities["loud"] for each in made}) == 1


def test_an_array_without_its_rate_is_refused(bundle):
    with pytest.raises(raysearch.RaysearchError, match="needs its rate"):
        raysearch.load(bundle).predict(TONE)


def test_the_command_predicts_what_it_can_read_and_names_the_rest(bundle, tmp_path, command):
    soundfile.write(tmp_path / "good.wav", 0.01 * TONE, 16_000)
    (tmp_path / "bad.wav").write_text("not audio")
    done = command("predict", bundle, tmp_path / "bad.wav", tmp_path / "good.wav")
    header, row = done.stdout.splitlines()
    assert header == "path,prediction,p(=quiet),p(loud),unfamiliar"
    assert ",'=quiet," in row
    assert done.returncode == 1
    assert "bad.wav" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.json").unlink(), "not a model bundle"),
        (lambda folder: (folder / "model.json").write_text("{"), "is damaged"),
        (lambda folder: (folder / "c.2.safetensors").write_bytes(b"cut"), "missing or damaged"),
        (
            lambda folder: (folder / "model.json").write_text(json.dumps({"format_version": 99, "raysearch": "9"})),
            "Upgrade",
        ),
    ],
)
def test_a_bundle_that_cannot_be_read_says_why(bundle, damage, message):
    damage(bundle)
    with pytest.raises(raysearch.RaysearchError, match=message):
        raysearch.load(bundle)


def overwrite(path, byte):
    content = bytearray(path.read_bytes())
    content[-16:] = bytes([byte]) * 16
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [lambda path: overwrite(path, 0), lambda path: overwrite(path, 255), "swap"])
def test_damaged_weights_are_refused(bundle, damage):
    first, second = sorted(bundle.glob("*.safetensors"))[:2]
    first.write_bytes(second.read_bytes()) if damage == "swap" else damage(first)
    with pytest.raises(raysearch.RaysearchError, match=f"{first.name} is missing or damaged"):
        raysearch.load(bundle)


def test_a_bundle_without_digests_never_gives_values_that_are_not_numbers(bundle):
    manifest = json.loads((bundle / "model.json").read_text())
    del manifest["sha256"]
    (bundle / "model.json").write_text(json.dumps(manifest))
    weights = min(bundle.glob("*.safetensors"))
    weights.write_bytes(state_bytes(read_state(weights)))
    overwrite(weights, 255)
    with pytest.raises(raysearch.RaysearchError, match="may be damaged"):
        raysearch.load(bundle).predict(np.sin(np.arange(8000.0)), rate=16_000)


def test_equal_states_give_equal_files_and_their_own_facts(tmp_path):
    state = ModelState({"sha256": "a family's own"}, {"b": np.ones(3), "a": np.zeros(2)})
    for at in range(20):
        write_state(tmp_path / str(at), state)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    assert read_state(tmp_path / "0").facts == state.facts


def test_a_sweeps_own_files_are_checked_too(tmp_path):
    write_state(
        tmp_path / "state", ModelState({}, {"weights": np.ones(100), "empty": np.ones((0, 2)), "one": np.array(1)})
    )
    assert read_state(tmp_path / "state").arrays["weights"].sum() == 100
    overwrite(tmp_path / "state", 0)
    with pytest.raises(raysearch.RaysearchError, match="does not match its digest"):
        read_state(tmp_path / "state")
