import os
import shutil
import socket
import subprocess
import sys

import pytest

from raysearch.tracking import connection

os.environ.update(connection.quiet_settings())


@pytest.fixture(autouse=True)
def own_store(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delenv("MLFLOW_REGISTRY_URI", raising=False)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("empty")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        connection.connect(workdir)
    return connection.database(workdir)


@pytest.fixture
def workdir(tmp_path, empty_database):
    """A working directory whose store has had its migrations."""
    shutil.copy(empty_database, connection.database(tmp_path))
    return tmp_path


@pytest.fixture
def start_ui():
    """Starts `serve_ui` in a process of its own, and gives the URL that it announces."""
    servers = []

    def start(workdir, port=0):
        script = (
            "import sys, pathlib; from raysearch.tracking.ui import serve_ui;"
            "serve_ui(pathlib.Path(sys.argv[1]), int(sys.argv[2]), on_ready=lambda url: print(url, flush=True))"
        )
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
        command = [sys.executable, "-c", script, workdir, str(port)]
        servers.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        return servers[-1].stdout.readline().decode().strip()

    yield start
    for server in servers:
        server.terminate()
        assert server.communicate() == (b"", b"")


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
