import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

CHECKOUT = Path(__file__).parents[2]


class Rack:
    """A laptop, a head and two workers in namespaces. `disk(machine)` is what that machine sees as /tmp."""

    cluster_file = "/tmp/cluster.yaml"

    def __init__(self, root):
        self.root = root
        self.environment = {
            "PATH": f"{sys.prefix}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": "/tmp/home",
            "LANG": "C.UTF-8",
            "OMP_NUM_THREADS": "1",
            "RAYSEARCH_VENV": sys.prefix,
            "RAYSEARCH_WORKDIR": "/tmp/runs",
            "RAY_USAGE_STATS_ENABLED": "0",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        unshare = ["unshare", "--net", "--pid", "--mount", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"]
        self.process = subprocess.Popen(
            [*unshare, "bash", Path(__file__).with_name("rack.sh"), root, CHECKOUT, sys.prefix],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment,
        )

    def wait_until_ready(self):
        assert self.process.stdout.readline() == b"ready\n"
        config = yaml.safe_load((CHECKOUT / "deploy/own-machines.yaml").read_text())
        config["auth"]["ssh_user"] = "root"
        config["setup_commands"] = []  # There is no route to a package index: the nodes use this environment.
        for commands in ("head_start_ray_commands", "worker_start_ray_commands"):
            config[commands][-1] += " --num-cpus=1 --object-store-memory=200000000"
        (self.disk("laptop") / "cluster.yaml").write_text(yaml.safe_dump(config))

    def disk(self, machine):
        return self.root / machine

    def start(self, *command, **options):
        """Starts a command on the laptop, in the checkout."""
        spaces = f"/proc/{self.process.pid}/ns"
        enter = ["nsenter", f"--net={spaces}/net", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        return subprocess.Popen(
            [*enter, "env", f"--chdir={CHECKOUT}", *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=self.environment,
            text=True,
            **{"stderr": subprocess.STDOUT, **options},
        )

    def run(self, *command, succeeds=True, timeout_s=240):
        """The command's standard output, or its standard error if it is meant to fail."""
        process = self.start(*command, stderr=subprocess.PIPE)
        output, errors = process.communicate(timeout=timeout_s)
        assert (process.returncode == 0) == succeeds, f"{command}: {process.returncode}\n{output}\n{errors}"
        return output if succeeds else errors

    def pull_the_plug(self, machine):
        self.run("sh", "-c", f"kill -KILL $(cat /tmp/{machine}.pid)")

    def close(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="module")
def rack(tmp_path_factory):
    missing = [name for name in ("unshare", "nsenter", "ip", "sshd", "ssh", "rsync") if not shutil.which(name)]
    if missing or os.geteuid() != 0:
        pytest.fail(f"The cluster test needs root and these programs: {', '.join(missing) or 'none is missing'}")
    rack = Rack(tmp_path_factory.mktemp("rack"))
    try:
        rack.wait_until_ready()
        yield rack
    finally:
        rack.close()
