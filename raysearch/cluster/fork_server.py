"""Starts an embedded Ray's workers as forks of one process, which has loaded their libraries once.

Ray makes new workers at every turn between shards, trials and predictions, and each would spend seconds on imports.
"""

import gc
import importlib
import json
import os
import runpy
import select
import shlex
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from raysearch.cluster import worker_stand_in

_LOADED = (
    *("ray.data", "ray.tune", "torch", "torchaudio", "scipy.linalg"),
    *("raysearch.shards.stages", "raysearch.execution.trainable", "raysearch.execution.predictions"),
)


@contextmanager
def forked_workers(folder: str) -> Iterator[dict[str, str]]:
    """The runtime environment that uses the server. No other user may be able to enter the `folder`."""
    address = str(Path(folder, "forks"))
    with socket.create_server(address, family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env=os.environ | {"OMP_NUM_THREADS": "1"},  # A fork would not inherit a pool's threads.
            process_group=0,
        )
    with server:
        try:
            yield {"py_executable": shlex.join([sys.executable, "-IS", worker_stand_in.__file__, address])}
        finally:
            server.kill()


def _next_fork(listener: socket.socket) -> socket.socket:
    """Returns only in a child, with its connection to the stand-in. Standard input closes if the driver is killed."""
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        connection = listener.accept()[0]
        if os.fork() == 0:
            listener.close()
            return connection
        connection.close()
    os._exit(0)


def _become_worker(stand_in: socket.socket) -> None:
    os.setpgid(0, 0)  # Ray ends a worker's whole group.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, stream in enumerate(socket.recv_fds(stand_in, 1, 3)[1]):
        os.dup2(stream, number)
        os.close(stream)
    with stand_in.makefile() as lines:
        sys.argv, environment = json.loads(lines.readline())
    os.environ.clear()
    os.environ.update(environment)
    sys.modules["numpy"].random.seed()
    with suppress(OSError):  # As Ray does: short of memory, the kernel should kill a worker and not the driver.
        Path("/proc/self/oom_score_adj").write_text("1000")

    def end_with_the_stand_in() -> None:
        with suppress(OSError):
            stand_in.recv(1)
        os._exit(1)

    stand_in.sendall(b"!")
    threading.Thread(target=end_with_the_stand_in, daemon=True).start()
    runpy.run_path(sys.argv[0], run_name="__main__")


def main() -> None:
    gc.disable()  # Collecting would take a fifth of the imports' time, and find nothing.
    for module in _LOADED:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    _become_worker(_next_fork(socket.socket(fileno=int(sys.argv[1]))))


if __name__ == "__main__":
    main()
