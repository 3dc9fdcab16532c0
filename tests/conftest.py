import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest


def pytest_configure(config):
    # A shell's background jobs ignore Ctrl-C, and the tests that send one would wait for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Each core has a test process of its own, and threads that wait for each other would only spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Two processes that fill one numba cache at once can leave it crashing librosa (numba/numba#10128).
    worker = os.environ.get("PYTEST_XDIST_WORKER", "main")
    os.environ["NUMBA_CACHE_DIR"] = str(config.rootpath / ".pytest_cache" / f"numba-{worker}")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the real corpora (`data/`) and the awkward files (`inputs/`)."""
    folder = os.environ.get("RAYSEARCH_TEST_DATA")
    if not folder:
        pytest.skip("RAYSEARCH_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """The manifest of the demo's corpus."""
    from raysearch.corpus.synthetic import write_synthetic_corpus

    return write_synthetic_corpus(tmp_path_factory.mktemp("synthetic"))


@pytest.fixture
def toy_space(tmp_path):
    """Writes a space of the toy family, whose `model` section is the keyword arguments."""

    def write(name="toy", **model):
        path = tmp_path / f"{name}.yaml"
        path.write_text(json.dumps({"family": "tests.toy_family:FAMILY", "model": model}))
        return str(path)

    return write


@pytest.fixture(scope="session")
def command():
    """Starts `raysearch` as users do, in a process of its own."""

    def start(*arguments, wait=True):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        line = [sys.executable, "-m", "raysearch", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": environment}
        return subprocess.run(line, timeout=400, **pipes) if wait else subprocess.Popen(line, **pipes)

    return start


@pytest.fixture(scope="module")
def running_ray():
    """One embedded Ray for all the sweeps of a module."""
    from raysearch.cluster.session import connect

    with connect(code=[Path(__file__).parent]) as hardware:
        yield hardware


@pytest.fixture(scope="module")
def without_mlflow():
    """For a module that looks at no run. Each sweep's writer would take several seconds to load."""
    with mock.patch("raysearch.sweeps.run.Tracker") as tracker:
        tracker.return_value.__enter__.return_value.close.return_value = None
        yield


@pytest.fixture(scope="session")
def mlflow_runs():
    """The runs of a sweep's experiment."""

    def read(workdir, name):
        from raysearch.tracking import connection

        os.environ.update(connection.quiet_settings())
        client = connection.connect(workdir)
        return client.search_runs([client.get_experiment_by_name(name).experiment_id])

    return read


@pytest.fixture(scope="session")
def made_up():
    from tests.made_up import make_sweep

    return make_sweep


@pytest.fixture(scope="session")
def one_condition(tmp_path_factory):
    """The option for a robustness grid that takes no time."""
    path = tmp_path_factory.mktemp("grid") / "grid.yaml"
    path.write_text("gain: [-6]")
    return "--robustness-grid", path


@pytest.fixture
def browser():
    """Chromium, which can reach nothing but loopback."""
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    options = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    options.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        yield (started := playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options))
        started.close()


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A Whisper of toy size and random weights."""
    import torch
    from safetensors.torch import save_file

    from raysearch.features import weights
    from raysearch.networks.whisper import Whisper, WhisperShape

    torch.manual_seed(0)
    folder, shape = tmp_path_factory.mktemp("whisper"), WhisperShape(80, 16, 2, 2, 32, 100)
    save_file(Whisper(shape).state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "whisper", **shape._asdict()}))
    return weights.pin(str(folder))
