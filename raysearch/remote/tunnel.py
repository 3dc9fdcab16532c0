"""An SSH tunnel to a port on the loopback of a cluster's head, which is all that the head exposes."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from raysearch.errors import RaysearchError
from raysearch.tracking.ui import free_port

# As deploy/node.sh starts them.
DASHBOARD_PORT = 8265
MLFLOW_PORT = 5000


@dataclass(frozen=True)
class Head:
    host: str
    user: str
    key: str | None = None
    proxy_command: str | None = None
    keeps_host_key: bool = True
    """False in a cloud, where each launch makes a new host key and addresses pass from machine to machine."""

    @property
    def ssh(self) -> list[str]:
        """The command, up to the host."""
        options = {
            "BatchMode": "yes",
            "ConnectTimeout": "15",
            "ControlPath": "none",
            "ExitOnForwardFailure": "yes",
            "LogLevel": "ERROR",
            "ServerAliveInterval": "15",
            "StrictHostKeyChecking": "accept-new",
        }
        if self.key:
            options["IdentitiesOnly"] = "yes"
        if self.proxy_command:
            options["ProxyCommand"] = self.proxy_command
        if not self.keeps_host_key:
            options["UserKnownHostsFile"] = "/dev/null"
        key = ["-i", str(Path(self.key).expanduser())] if self.key else []
        return ["ssh", "-T", "-l", self.user, *key, *(f"-o{name}={value}" for name, value in options.items())]


@dataclass(frozen=True)
class Tunnel:
    port: int
    process: subprocess.Popen[bytes]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


def find_head(cluster_file: Path) -> Head:
    """How to reach the head of the cluster that `ray up` made from this file."""
    try:
        config = yaml.safe_load(cluster_file.read_bytes())
        provider, auth = config["provider"], config["auth"]
        user = auth["ssh_user"]
        own_machines = provider["type"] == "local" and "head_ip" in provider
    except (OSError, yaml.YAMLError) as error:
        raise RaysearchError(f"Cannot read the cluster file {cluster_file}: {error}") from error
    except (KeyError, TypeError) as error:
        raise RaysearchError(
            f"{cluster_file} is not a Ray cluster file: it needs `provider.type` and `auth.ssh_user`."
        ) from error
    if own_machines:
        host = provider.get("external_head_ip") or provider["head_ip"]
    else:
        host, auth = _ask_provider(cluster_file, config)
    return Head(str(host), str(user), auth.get("ssh_private_key"), auth.get("ssh_proxy_command"), own_machines)


def _ask_provider(cluster_file: Path, config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The head's address, and the `auth` section with the key that `ray up` chose."""
    from ray.autoscaler import sdk

    try:
        with redirect_stdout(sys.stderr):
            host = sdk.get_head_node_ip(str(cluster_file))
            return host, sdk.bootstrap_config(config)["auth"]
    except Exception as error:  # Each provider raises the errors of its own cloud's client.
        raise RaysearchError(f"Cannot find the head of {cluster_file}. Has `ray up` been run? {error}") from error


@contextmanager
def tunnel(head: Head, head_port: int, local_port: int = 0) -> Iterator[Tunnel]:
    """Forwards `local_port` (any free one if 0) of this machine's loopback."""
    local_port = free_port(local_port)
    command = [*head.ssh, "-L", f"127.0.0.1:{local_port}:127.0.0.1:{head_port}"]
    # `cat` ends with our end of the pipe, so the tunnel cannot outlive this process.
    command += ["--", head.host, "echo tunnel-open && cat >/dev/null"]
    with tempfile.TemporaryFile() as errors:
        try:
            # In a session of its own it survives Ctrl-C, after which there may still be something to tell the head.
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, start_new_session=True
            )
        except FileNotFoundError as error:
            raise RaysearchError("--cluster needs the `ssh` program, which is not on the PATH.") from error
        with process:
            try:
                if not any(line.endswith(b"tunnel-open\n") for line in process.stdout or ()):
                    errors.seek(0)
                    cause = errors.read().decode(errors="replace").strip()
                    raise RaysearchError(f"Cannot reach {head.user}@{head.host} by SSH. Is the cluster up? {cause}")
                yield Tunnel(local_port, process)
            finally:
                with suppress(ProcessLookupError):
                    process.terminate()
