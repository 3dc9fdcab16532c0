"""What a sweep keeps on disk. Every path inside is relative, so the folder can be moved or pulled."""

import json
import os
import shutil
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import psutil
from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from raysearch.errors import RaysearchError, first_line, suggest
from raysearch.files import file_name, write_atomically
from raysearch.records import Results, SweepRecord
from raysearch.sweeps.request import SweepRequest, check_name

FORMAT_VERSION = 2
CACHE = "cache"
SETTINGS, STATUS, RESULTS, SCRATCH = "sweep.json", "status.json", "results.json", "scratch"


class SweepSettings(BaseModel):
    """What a sweep resolved when it began, and resumes from."""

    format_version: int = FORMAT_VERSION
    record: SweepRecord
    request: SweepRequest
    identity: dict[str, Any]
    """What must not change under the sweep's name, keyed by what to call it in a refusal."""
    spaces: dict[str, dict[str, Any]]
    """Each space as it was suited to the hardware and the corpus."""
    code: list[str] = Field(default_factory=list)
    """Where the user's own families lay."""

    def import_families(self) -> list[Path]:
        """Makes the user's own families importable, as their space files did, and returns those still there."""
        found = [Path(path) for path in self.code if Path(path).exists()]
        sys.path += {str(path.parent) for path in found} - set(sys.path)
        return found


class SpaceStatus(BaseModel):
    trials: int = 0
    running: int = 0
    best: float | None = None


class Status(BaseModel):
    name: str
    state: Literal["running", "finished", "interrupted", "failed"] = "running"
    stage: str = "corpus"
    metric: str = ""
    done: int = 0
    total: int | None = None
    """Of the stage's own unit of work."""
    spaces: dict[str, SpaceStatus] = Field(default_factory=dict)
    spent_s: float = 0.0
    searched_s: float = 0.0
    """The part of `spent_s` up to the end of the search. A resumed sweep counts on from it."""
    left_s: float | None = None
    waiting_for: str | None = None
    """Workers that have been asked for and are not up, with the autoscaler's last failure."""
    error: str | None = None
    host: str = Field(default_factory=socket.gethostname)
    pid: int = Field(default_factory=os.getpid)
    updated_at: float = Field(default_factory=time.time)


@dataclass(frozen=True)
class Store:
    workdir: Path
    name: str

    @classmethod
    def existing(cls, workdir: Path, name: str) -> Self:
        store = cls(workdir, check_name(name))
        if not store.has_begun:
            names = [path.parent.name for path in workdir.glob(f"sweeps/*/{SETTINGS}")]
            advice = suggest(name, names) if names else "Pass --workdir if it was run elsewhere."
            raise RaysearchError(f"There is no sweep '{name}' in {workdir}. {advice}")
        return store

    @property
    def folder(self) -> Path:
        return self.workdir / "sweeps" / self.name

    @property
    def cache(self) -> Path:
        """Shards and probes, shared by every sweep of the workdir."""
        return self.workdir / CACHE

    @property
    def scratch(self) -> Path:
        """Work that saves time on a resume and is dropped once the sweep has finished."""
        return self.folder / SCRATCH

    @property
    def decoded(self) -> Path:
        """The clips' waveforms while the sweep runs. Like the lock beside it, it belongs to the one driver."""
        return self.workdir / "locks" / f"{self.name}.decoded"

    @property
    def has_begun(self) -> bool:
        return (self.folder / SETTINGS).is_file()

    def trial_path(self, kind: Literal["held_out", "searched", "variants"], fold: str, trial: str) -> Path:
        return self.folder / "folds" / fold / kind / f"{file_name(trial)}.safetensors"

    @contextmanager
    def locked(self, wait_s: float = 1) -> Iterator[None]:
        """Held by the one driver of a sweep. The system releases it if that process is killed."""
        lock = FileLock(self.workdir / "locks" / f"{self.name}.lock", timeout=wait_s)
        try:
            lock.acquire()
        except Timeout:
            raise RaysearchError(
                f"The sweep '{self.name}' is already running. Wait for it, stop it, or pick another --name."
            ) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def driving(self) -> Iterator[None]:
        """Holds the lock, and tells `stop` which process that is. A pid alone may since have gone to another."""
        with self.locked():
            for left in self.workdir.glob("locks/*.decoded"):  # By a driver that was killed.
                if left == self.decoded or not Store(self.workdir, left.stem).is_running:
                    shutil.rmtree(left, ignore_errors=True)
            write_atomically(self._driver_file, json.dumps(_identity(psutil.Process())))
            try:
                yield
            finally:
                self._driver_file.unlink(missing_ok=True)

    @property
    def _driver_file(self) -> Path:
        return self.workdir / "locks" / f"{self.name}.driver"

    @property
    def is_running(self) -> bool:
        try:
            with self.locked(wait_s=0):
                return False
        except RaysearchError:
            return True

    def neighbours(self) -> int:
        """How many other sweeps of the workdir are running. On a cluster's head, they share its workers."""
        names = {lock.stem for lock in self.workdir.glob("locks/*.lock")} - {self.name}
        return sum(Store(self.workdir, name).is_running for name in names)

    def settings(self) -> SweepSettings:
        return self._read(SETTINGS, SweepSettings)

    def status(self) -> Status:
        return self._read(STATUS, Status) if (self.folder / STATUS).exists() else Status(name=self.name)

    def live_status(self) -> Status:
        """A driver that was killed could not say so."""
        status = self.status()
        if status.state == "running" and not self.is_running:
            status.state, status.left_s = "interrupted", None
        return status

    def stop(self) -> None:
        """Asks the driver to stop, and waits until it has."""
        driver = None
        with suppress(FileNotFoundError):
            driver = json.loads(self._driver_file.read_bytes())
        if driver and driver["host"] != socket.gethostname() and self.is_running:
            raise RaysearchError(f"The sweep '{self.name}' runs on {driver['host']}. Stop it there.")
        try:
            if not driver or not self.is_running or _identity(process := psutil.Process(driver["pid"])) != driver:
                raise psutil.NoSuchProcess(0)
            process.terminate()
        except psutil.NoSuchProcess:
            raise RaysearchError(f"The sweep '{self.name}' is not running.") from None
        while self.is_running:
            time.sleep(0.1)

    @property
    def has_results(self) -> bool:
        return (self.folder / RESULTS).exists()

    def results(self) -> Results:
        if not self.has_results:
            raise RaysearchError(f"The sweep '{self.name}' has no results yet: none of its trials has ended.")
        return self._read(RESULTS, Results)

    def results_with_models(self) -> Results:
        results = self.results()
        if not results.winner.bundle:
            raise RaysearchError(f"'{self.name}' has no models yet. Run its command again without --search-only.")
        return results

    def finished_models(self) -> Results | None:
        """The results of the last run that ended with models, if they are still the answer."""
        results = self.results() if self.has_results else None
        return results if results and results.is_finished and results.winner.bundle else None

    def save(self, record: SweepSettings | Status | Results) -> None:
        file = {SweepSettings: SETTINGS, Status: STATUS, Results: RESULTS}[type(record)]
        write_atomically(self.folder / file, record.model_dump_json(indent=1))

    def _read[Record: BaseModel](self, file: str, kind: type[Record]) -> Record:
        path = self.folder / file
        try:
            document = json.loads(path.read_bytes())
            if document.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
                raise RaysearchError(f"{path} was written by a later release of raysearch. Upgrade to open it.")
            return kind.model_validate(document)
        except (ValueError, AttributeError) as error:
            raise RaysearchError(f"{path} is damaged: {first_line(error)}") from None


def _identity(process: psutil.Process) -> dict[str, Any]:
    # Counted from the boot, since setting the clock moves both.
    started_s = round(process.create_time() - psutil.boot_time(), 1)
    return {"host": socket.gethostname(), "pid": process.pid, "started_s": started_s}
