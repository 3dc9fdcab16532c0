import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

DRIVER = """
import json, os, signal, sys, time
from pathlib import Path
from raysearch.cluster.session import connect, local_hardware
import ray

def where():
    import my_family
    return my_family.ANSWER, os.environ["HOME"]

def say(*facts):
    print(json.dumps(facts), flush=True)

stopped = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: stopped.append(number))
before = dict(os.environ)
with connect(code=[Path(sys.argv[1])]) as hardware:
    with connect():
        pass
    say(hardware == local_hardware(), ray.get(ray.remote(where).remote()), ray._private.worker._global_node.temp_dir)
    while len(stopped) < 2:
        time.sleep(0.05)
    say(ray.get(ray.remote(where).remote())[0])
say(dict(os.environ) == before, ray.is_initialized())
"""


@pytest.fixture
def driver(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/my_family.py").write_text("ANSWER = 42")
    process = psutil.Popen(
        [sys.executable, "-c", DRIVER, str(tmp_path / "code/my_family.py")],
        env=os.environ | {"HOME": str(tmp_path), "RAY_ADDRESS": "127.0.0.1:1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    yield process
    if process.poll() is None:
        process.kill()
    process.communicate()


def left_after_a_while(processes, folder):
    def left():
        alive = psutil.wait_procs(processes, timeout=0.2)[1]
        return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] + [folder] * folder.exists()

    deadline = time.monotonic() + 30
    while left() and time.monotonic() < deadline:
        time.sleep(0.1)
    return left()


def test_embedded_ray_keeps_to_loopback_and_leaves_the_caller_as_it_was(driver, tmp_path):
    same_hardware, in_worker, folder = json.loads(driver.stdout.readline())
    assert same_hardware
    assert in_worker == [42, str(tmp_path)]
    processes = driver.children(recursive=True)
    sockets = [found for process in [driver, *processes] for found in process.net_connections()]
    addresses = {end.ip.removeprefix("::ffff:") for found in sockets for end in (found.laddr, found.raddr) if end}
    assert addresses == {"127.0.0.1"}
    # The process that would ask the clouds' metadata addresses.
    assert not [process for process in processes if "dashboard/dashboard.py" in " ".join(process.cmdline())]

    os.killpg(driver.pid, signal.SIGINT)  # As a terminal sends Ctrl-C.
    driver.send_signal(signal.SIGTERM)
    assert driver.communicate(timeout=60) == (b"[42]\n[true, false]\n", b"")
    assert left_after_a_while(processes, Path(folder)) == []
    assert not (tmp_path / ".ray").exists()


def test_nothing_outlives_a_driver_that_is_killed(driver):
    folder = Path(json.loads(driver.stdout.readline())[-1])
    processes = driver.children(recursive=True)
    assert folder.exists()
    assert "raylet" in [process.name() for process in processes]
    driver.kill()
    assert left_after_a_while(processes, folder) == []


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not on PATH")
def test_no_process_of_a_sweep_addresses_anything_but_loopback(synthetic, toy_space, tmp_path):
    trace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=connect,sendto,sendmsg,bind", "-o", tmp_path / "log"]
    sweep = ["sweep", synthetic, "--space", toy_space(), "--trials", "1", "--workdir", tmp_path]
    # Without the variables that make MLflow's telemetry keep quiet by itself.
    hidden = ("PYTEST_", "CI", "MLFLOW_", "RAY_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    subprocess.run([*trace, sys.executable, "-m", "raysearch", *sweep], env=environment, check=True, timeout=400)
    calls = (tmp_path / "log").read_text(errors="replace")
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', calls)
    assert "127.0.0.1" in addresses
    assert set(addresses) <= {"127.0.0.1", "::1"}


@pytest.mark.skipif(sys.platform != "linux" or shutil.which("nvidia-smi") is not None, reason="workers are not forked")
def test_workers_start_with_their_libraries_loaded_and_the_slow_way_once_the_fork_server_has_gone():
    import ray

    from raysearch.cluster.session import connect

    is_warm = ray.remote(max_calls=1)(lambda: "torch" in sys.modules)
    with connect():
        assert ray.get(is_warm.remote(), timeout=120)
        [server] = [
            child for child in psutil.Process().children() if "raysearch.cluster.fork_server" in child.cmdline()
        ]
        server.kill()
        assert not all(ray.get(is_warm.remote(), timeout=120) for _ in range(os.cpu_count() + 1))
