"""A sweep on a cluster, as seen from another machine: submit it, watch it, stop it and bring it home."""

import hashlib
import json
import re
import shlex
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from raysearch.errors import RaysearchError, last_line, suggest
from raysearch.remote.copies import RECORD_FILES, local_lead, pulling
from raysearch.remote.file_client import FileClient
from raysearch.remote.file_server import files_under
from raysearch.remote.jobs import Job, Jobs
from raysearch.remote.rsync_client import RsyncClient
from raysearch.remote.tunnel import DASHBOARD_PORT, MLFLOW_PORT, Head, find_head, tunnel
from raysearch.sweeps.request import SweepRequest, check_name
from raysearch.sweeps.store import SCRATCH, SETTINGS, STATUS, Status, Store

_NAME_KEY = "raysearch_sweep"
_PLACE = "the cluster"
_LEFT_BEHIND = (SCRATCH,)
_POLL_S = 1.0
_STOP_WITHIN_S = 60  # Ray's own allowance between SIGTERM and SIGKILL is 3 s.
_RAYS_OWN_LINES = re.compile(r"^(.*Runtime env is setting up\.|Running entrypoint for job .*)\n", re.MULTILINE)


class Remote:
    """Give the file that `ray up` was given, or the URL of a Ray dashboard. It connects when first used."""

    def __init__(self, cluster: Path | None = None, address: str | None = None) -> None:
        if (cluster is None) == (address is None):
            raise RaysearchError("Give either --cluster or --address.")
        self._cluster, self._address = cluster, address
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def submit(self, request: SweepRequest, workdir: Path) -> int:
        """Starts, resumes or extends the sweep as a job on the head. Returns the bytes that had to be sent."""
        from raysearch.remote.upload import Upload  # Slow to import, and no other command needs it.

        name, store = request.name, Store(workdir.resolve(), request.name)
        self._refuse_if_running(name)
        place, on_head = self._files.look(f"sweeps/{name}", *RECORD_FILES)
        folder = f"uploads/inputs/{name}"
        with tempfile.TemporaryDirectory() as scratch, store.locked():
            is_further_here = local_lead(store, on_head, _PLACE) > 0
            upload = Upload(request, store, Path(scratch), place.workdir / folder)
            inputs = self._files.send({**upload.files, "request.json": upload.request.model_dump_json().encode()})
            so_far = self._files.send(files_under(store.folder, _LEFT_BEHIND)) if is_further_here else None
        # Asked again because an upload can take hours, and only now does anything that a job reads change.
        earlier = self._refuse_if_running(name)
        self._files.arrange(folder, inputs)
        if so_far:
            self._files.arrange(f"sweeps/{name}", so_far, writable=True)
        command = [place.python, "-m", "raysearch", "job", str(place.workdir / folder / "request.json")]
        self._jobs.submit(
            _job_id(name, len(earlier) + 1),
            f"exec {shlex.join([*command, '--workdir', str(place.workdir)])}",
            metadata={_NAME_KEY: name},
            environment={"RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_WITHIN_S), "PYTHONUNBUFFERED": "1"},
        )
        return inputs.travelled_bytes + (so_far.travelled_bytes if so_far else 0)

    def follow(self, name: str) -> Iterator[str]:
        """The log of the sweep's latest job, piece by piece until that ends. Raises if it failed."""
        job, shown = self._latest(name), 0
        while True:
            job = self._jobs.get(job.id)
            log = self._log(job)
            end = len(log) if job.ended else log.rfind("\n") + 1
            if end > shown:
                yield log[shown:end]
                shown = end
            if job.state == "FAILED":
                raise RaysearchError(f"The sweep '{name}' failed on the cluster. {_cause(job, log)}")
            if job.ended:
                return
            time.sleep(_POLL_S)

    def logs(self, name: str) -> str:
        return self._log(self._latest(name))

    def status(self, name: str) -> dict[str, Any]:
        """A `Status`, corrected by what Ray knows: a driver that was killed could not record it."""
        job = next(reversed(self._jobs_of(name)), None)
        _, files = self._files.look(f"sweeps/{name}", STATUS)
        if not files and job is None:
            raise self._unknown(name)
        status = Status.model_validate_json(files[STATUS]) if files else Status(name=name)
        if job and not job.ended:
            status.state, status.error = "running", None
        elif job and job.state == "FAILED" and status.state == "running":
            status.state, status.error = "failed", _cause(job, self._log(job))
        elif status.state == "running":
            status.state = "interrupted"
        return status.model_dump(mode="json")

    def stop(self, name: str) -> None:
        """Returns once the sweep has stopped. Submitting it again resumes it."""
        job = self._latest(name)
        if job.ended:
            raise RaysearchError(f"The sweep '{name}' is not running.")
        self._jobs.stop(job.id)
        deadline = time.monotonic() + 2 * _STOP_WITHIN_S
        while not self._jobs.get(job.id).ended:
            if time.monotonic() > deadline:
                raise RaysearchError(f"The sweep '{name}' was told to stop, but is still running.")
            time.sleep(_POLL_S / 2)

    def read(self, name: str, relative_path: str) -> bytes:
        _, files = self._files.look(f"sweeps/{check_name(name)}", relative_path, SETTINGS)
        if relative_path in files:
            return files[relative_path]
        if files or self._jobs_of(name):
            raise RaysearchError(f"The sweep '{name}' has no {relative_path} on the cluster yet.")
        raise self._unknown(name)

    def pull(self, name: str, workdir: Path) -> Path:
        """Copies the sweep's folder into `workdir`, whole or not at all, and returns it."""
        store = Store(workdir.resolve(), check_name(name))
        with store.locked(), pulling(store, _PLACE) as draft:
            self._files.fetch(f"sweeps/{name}", draft, store.folder, _LEFT_BEHIND)
            if not (draft / SETTINGS).exists():
                if self._jobs_of(name):
                    raise RaysearchError(f"The sweep '{name}' has nothing to pull: it has not begun its work.")
                raise self._unknown(name)
        return store.folder

    def examine(self, storage: str | None) -> list[list[str]]:
        """The findings of `doctor` on the cluster."""
        place, job_id = self._files.look("sweeps")[0], f"raysearch-doctor-{uuid.uuid4().hex}"
        command = [place.python, "-m", "raysearch", "doctor", "--as-job", "--workdir", str(place.workdir)]
        self._jobs.submit(job_id, shlex.join([*command, *["--storage", storage or ""] * bool(storage)]))
        while not (job := self._jobs.get(job_id)).ended:
            time.sleep(_POLL_S)
        log = self._log(job)
        if job.state != "SUCCEEDED":
            raise RaysearchError(f"The checks could not be run on the cluster. {_cause(job, log)}")
        return json.loads(next(line for line in reversed(log.splitlines()) if line.startswith("[[")))

    def ui(self, port: int, on_ready: Callable[[str], None]) -> None:
        """Holds a tunnel to the head's MLflow until interrupted. `on_ready` is given its URL."""
        with tunnel(self._head, MLFLOW_PORT, port) as mlflow:
            on_ready(mlflow.url)
            mlflow.process.wait()
        raise RaysearchError("The SSH connection to the head has ended.")

    @cached_property
    def _head(self) -> Head:
        if self._cluster is None:
            raise RaysearchError(
                f"--address reaches only Ray. Forward the head's port {MLFLOW_PORT} yourself to see its MLflow."
            )
        return find_head(self._cluster)

    @cached_property
    def _jobs(self) -> Jobs:
        url = self._open.enter_context(tunnel(self._head, DASHBOARD_PORT)).url if self._cluster else self._address
        jobs = Jobs(url or "")
        self._open.callback(jobs.close)
        return jobs

    @cached_property
    def _files(self) -> FileClient:
        return RsyncClient(self._jobs, self._head) if self._cluster else FileClient(self._jobs)

    def _jobs_of(self, name: str) -> list[Job]:
        check_name(name)
        return [job for job in self._jobs.all() if job.metadata.get(_NAME_KEY) == name]

    def _latest(self, name: str) -> Job:
        if jobs := self._jobs_of(name):
            return jobs[-1]
        raise self._unknown(name)

    def _refuse_if_running(self, name: str) -> list[Job]:
        jobs = self._jobs_of(name)
        if not all(job.ended for job in jobs):
            raise RaysearchError(
                f"The sweep '{name}' is already running on the cluster. Follow it with `raysearch logs`, "
                "stop it, or pick another --name."
            )
        return jobs

    def _log(self, job: Job) -> str:
        return _RAYS_OWN_LINES.sub("", self._jobs.logs(job.id))

    def _unknown(self, name: str) -> RaysearchError:
        names = {job.metadata[_NAME_KEY] for job in self._jobs.all() if _NAME_KEY in job.metadata}
        advice = f" {suggest(name, names)}" if names else ""
        return RaysearchError(f"The cluster has run no sweep '{name}' since it started.{advice}")


def _cause(job: Job, log: str) -> str:
    if job.exit_code is not None and job.exit_code < 0:
        return f"Its driver was killed by signal {-job.exit_code}. Run the same command again to resume."
    return last_line(log if job.exit_code and log.strip() else job.message)


def _job_id(name: str, attempt: int) -> str:
    """Ray refuses an id twice, so of two submissions at the same moment only one starts."""
    readable = name.encode("ascii", "ignore").decode()[:40]
    return f"raysearch-{readable}-{hashlib.sha256(name.encode()).hexdigest()[:8]}-{attempt}"
