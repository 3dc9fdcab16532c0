"""What Ray runs in place of Python for a worker. It asks `fork_server` for the real one, and lives as long as that."""

import json
import os
import socket
import sys
from contextlib import suppress


def _ran_as_a_fork(address: str, arguments: list[str]) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"!"], [0, 1, 2])
        server.sendall(json.dumps([arguments, dict(os.environ)]).encode() + b"\n")
        if server.recv(1):
            with suppress(OSError):
                server.recv(1)
            return True
    return False


def main(address: str, *arguments: str) -> None:
    if not _ran_as_a_fork(address, list(arguments)):  # The server has gone, so the worker starts the slow way.
        os.execv(sys.executable, [sys.executable, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
