import base64
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests
import soundfile

import raysearch
from raysearch.models.bundle import read_bundle
from raysearch.tracking import connection
from raysearch.tracking.mirror import Mirror
from raysearch.tracking.registration import requirements
from tests.tracking.tone_model import TASK, tone, write_tone_model


@pytest.fixture
def post(workdir, made_up, free_port):
    """Posts JSON to a real `mlflow models serve` of a registered winner."""
    made = made_up(workdir / "emotions", TASK, spaces=["functionals"], trials=1)
    write_tone_model(workdir / "emotions/bundle")
    made.results.winner.bundle = "bundle"
    Mirror(connection.connect(workdir), workdir, made.sweep, made.folder).results(made.results)
    command = f"-m mlflow models serve -m models:/emotions@winner --env-manager local -h 127.0.0.1 -p {free_port}"
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": connection.tracking_uri(workdir),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    server = subprocess.Popen([sys.executable, *command.split()], env=environment, cwd=workdir, start_new_session=True)

    def send(body):
        deadline = time.monotonic() + 240
        with requests.Session() as session:
            session.trust_env = False
            while server.poll() is None and time.monotonic() < deadline:
                try:
                    return session.post(f"http://127.0.0.1:{free_port}/invocations", json=body, timeout=120)
                except requests.ConnectionError:
                    time.sleep(0.2)
        pytest.fail("the model server did not start")

    yield send
    if server.poll() is None:
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()


def test_the_served_winner_predicts_from_audio_and_opens_no_path(workdir, post):
    file = io.BytesIO()
    soundfile.write(file, tone(2, 99), 16000, format="WAV")
    (expected,) = raysearch.load(workdir / "emotions/bundle").predict([file.getvalue()])
    audio = base64.b64encode(file.getvalue()).decode()
    for body in ({"dataframe_records": [{"audio": audio}]}, {"inputs": {"audio": [audio]}}):
        (answer,) = post(body).json()["predictions"]
        assert answer["prediction"] == expected.prediction == "high"
        assert answer["p(high)"] == pytest.approx(expected.probabilities["high"], abs=1e-4)

    on_server = workdir / "private.wav"
    on_server.write_bytes(file.getvalue())
    for text in (str(on_server), on_server.as_uri(), base64.b64encode(bytes(on_server)).decode()):
        assert post({"dataframe_records": [{"audio": text}]}).status_code == 400

    bad, good = post({"dataframe_records": [{"audio": "bm90IGF1ZGlv"}, {"audio": audio}]}).json()["predictions"]
    assert (bad["prediction"], bad["p(high)"], good["prediction"], good["error"]) == (None, None, "high", None)
    assert "not audio" in bad["error"]


def test_a_model_predicts_with_only_what_it_requires(tmp_path):
    write_tone_model(tmp_path / "bundle")
    named = {line.partition("==")[0] for line in requirements(read_bundle(tmp_path / "bundle"))}
    assert "torch" in named
    assert not named & {"timm", "torchvision", "transformers", "ray", "optuna"}
    absent = "timm torchvision transformers huggingface_hub ray optuna openpyxl onnx onnxruntime rich typer librosa"
    script = f"""
import sys; sys.modules.update(dict.fromkeys({absent.split()}))
import numpy, raysearch; print(raysearch.load(sys.argv[1]).predict(numpy.ones(8000), 16000)[0].prediction)"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "bundle"], capture_output=True, text=True)
    assert done.stdout.strip() in TASK.classes, done.stderr
