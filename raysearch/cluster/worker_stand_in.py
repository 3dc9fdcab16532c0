"""The script that Ray starts for a worker. It asks `fork_server` for the real one, and lives as long as that does."""

import argparse
import json
import os
import socket
import sys
from contextlib import suppress

ADDRESS_VARIABLE = "RAYSEARCH_FORK_SERVER"


def _ran_as_a_fork(arguments: list[str], environment: dict[str, str]) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ[ADDRESS_VARIABLE])
        socket.send_fds(server, [b"!"], [0, 1, 2])
        server.sendall(json.dumps([arguments, environment]).encode() + b"\n")
        if server.recv(1):
            with suppress(OSError):
                server.recv(1)
            return True
    return False


def main() -> None:
    """Ray's own script takes over if the server has gone, or for a runtime environment that needs a shell."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--serialized-runtime-env-context", dest="context", type=json.loads, default={})
    parser.add_argument("--language")
    options, arguments = parser.parse_known_args()
    environment = {**os.environ, **options.context.get("env_vars", {})}
    if options.context.get("command_prefix") or not _ran_as_a_fork(arguments, environment):
        own = os.path.join(os.path.dirname(sys.argv[1]), "setup_worker.py")  # noqa: PTH118, PTH120
        os.execv(sys.executable, [sys.executable, own, *sys.argv[1:]])


if __name__ == "__main__":
    main()
