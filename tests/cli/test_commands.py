import json
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import raysearch
from raysearch.cli.main import app
from raysearch.tasks.classes import METRICS
from raysearch.tasks.scale import ERRORS


def test_help_imports_nothing_heavy():
    script = "import sys, raysearch.cli.main; print({'numpy', 'torch', 'ray', 'mlflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_help_groups_a_sweeps_options_lists_their_choices_and_gives_an_example():
    grouped, _, rest = CliRunner().invoke(app, ["sweep", "--help"]).stdout.partition("\nOptions:")
    assert re.findall(r"^  --[\w-]+", rest, re.MULTILINE) == ["  --help"]
    assert all(word in grouped for word in ("What to score:", "classification|regression", *METRICS, *ERRORS))
    assert "Example:\n  raysearch sweep " in rest


def test_inspect_uses_the_cache_of_a_workdir_but_makes_none(synthetic, tmp_path, monkeypatch):
    first = raysearch.inspect(synthetic, workdir=tmp_path / "absent")
    assert not list(tmp_path.iterdir())
    raysearch.inspect(synthetic, workdir=tmp_path)
    monkeypatch.setattr("raysearch.corpus.probe.examine", lambda *_: pytest.fail("A known clip was decoded again."))
    assert raysearch.inspect(synthetic, workdir=tmp_path) == first


def test_inspect_prints_what_it_understood(command, synthetic):
    summary = json.loads(command("inspect", synthetic, "--json").stdout)
    assert (summary["clips"], summary["speakers"], summary["task"]) == (120, 12, "classification")
    assert "120 clips, 12 speakers" in command("inspect", synthetic).stdout


def test_text_comes_out_whole_in_an_ascii_locale_and_a_speaker_in_wide_digits_is_the_same_one(
    command, synthetic, tmp_path, monkeypatch
):
    table = synthetic.read_text().replace(",calm,", ",wütend,").replace(",voice00,", ",voice０0,", 1)
    (tmp_path / "t.csv").write_text(table)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    summary = json.loads(command("inspect", tmp_path / "t.csv", "--audio-root", synthetic.parent, "--json").stdout)
    assert ("wütend" in summary["classes"], summary["speakers"]) == (True, 12)


def test_spaces_lists_the_built_in_ones(command):
    listed = [line.split()[0] for line in command("spaces").stdout.splitlines()]
    assert {"transformer", "pretrained", "paper/resnest_3s"} <= set(listed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep", "DATA", "--space", "transfomer"], "Did you mean 'transformer'"),
        (["sweep", "DATA", "--space", "TOY", "--metric", "spearman"], "spearman"),
        (["sweep", "DATA", "--space", "TOY", "--breakdown", "speakr"], "Did you mean 'speaker'"),
        (["sweep", "nowhere.csv", "--space", "TOY"], "nowhere.csv"),
        (["best", "nothing"], "There is no sweep 'nothing'"),
    ],
)
def test_a_mistake_gets_a_message_before_ray_starts(command, synthetic, toy_space, tmp_path, arguments, message):
    given = {"DATA": synthetic, "TOY": toy_space()}
    done = command(*(given.get(word, word) for word in arguments), "--workdir", tmp_path)
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert "starting Ray" not in done.stderr
    assert not (tmp_path / "sweeps").exists()


def test_a_short_sweep_of_real_speech_beats_chance_with_no_log_noise(
    command, shared, tmp_path, mlflow_runs, one_condition
):
    data, where = shared / "data" / "crema-d-hi", ("--workdir", tmp_path)
    network = tmp_path / "transformer.yaml"
    network.write_text("{family: transformer, model: {stride: 2}, training: {max_epochs: 20}}")
    sweep = ("sweep", data / "manifest.csv", "--space", network, "--space", "functionals", "--trials", 1, *where)
    done = command(*sweep, "--official-dev", "--no-augment", *one_condition)
    assert done.returncode == 0, done.stderr
    assert all(line.startswith("[0:") for line in done.stderr.splitlines())

    best = json.loads(command("best", "crema-d-hi", "--json", *where).stdout)
    assert all(space["dev"]["accuracy"] > 0.45 for space in best["spaces"].values())
    assert all(space["robustness"][0]["mean"]["accuracy"] > 0.3 for space in best["spaces"].values())  # Chance is 0.2.
    assert "no better than chance" not in " ".join(best["verdicts"])
    assert {run.info.status for run in mlflow_runs(tmp_path, "crema-d-hi")} == {"FINISHED"}
    assert (
        " 0 computed"
        in command("prepare", data / "manifest.csv", "--space", "functionals", "--no-augment", *where).stdout
    )
    clip = data / "audio" / "1001_IEO_ANG_HI.wav"
    assert command("embed", "crema-d-hi", clip, *where).stdout.startswith("filename,chunk_nr,label_nominal,")


def test_an_option_that_takes_one_value_is_refused_twice(command, synthetic):
    done = command("inspect", synthetic, "--speaker-column", "label", "--speaker-column=speaker")
    assert (done.returncode, "--speaker-column was given 2 times" in done.stderr) == (2, True)


def test_windows_is_told_of_wsl_in_one_line():
    script = "import sys; from raysearch.cli.main import run; sys.platform = 'win32'; run()"
    done = subprocess.run([sys.executable, "-c", script, "demo"], capture_output=True, text=True)
    assert (done.returncode, "WSL" in done.stderr, done.stderr.count("\n")) == (1, True, 1)


def test_doctor_passes_this_machine_and_fails_a_storage_that_cannot_be_written(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "file").touch()
    done = command("doctor", "--workdir", tmp_path, "--storage", tmp_path / "file" / "runs")
    verdicts = dict(re.findall(r"this machine +(\w+) +(\w+)", done.stdout))
    assert (done.returncode, verdicts["Ray"], verdicts["MLflow"], verdicts["storage"]) == (1, "ok", "ok", "failed")
