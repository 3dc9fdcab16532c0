"""The sweep's handle on MLflow. Nothing that happens to MLflow can slow a sweep down or stop it."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import Self

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from raysearch.records import Results, SweepRecord, TrialRecord
from raysearch.redaction import redact
from raysearch.tracking import connection

TIMEOUT_S = 120.0
_SLOWEST_BYTES_A_SECOND = 100_000


class Tracker:
    """Mirrors a sweep's records to MLflow. Any record may be handed over any number of times.

    The writing is done by a process of its own: MLflow's imports, logging and stalls stay out of the driver, and
    it can be stopped on time.
    """

    def __init__(self, workdir: Path, sweep: SweepRecord, folder: Path) -> None:
        self._workdir = workdir
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._last_problem = ""
        self._closed, self._upload_s = False, 0.0
        self._outcome: str | None = None
        environment = {**os.environ, **connection.quiet_settings(), "OMP_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "raysearch.tracking.writer", workdir.resolve(), folder.resolve()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Libraries print the tracking URI there, password and all.
            stderr=subprocess.DEVNULL,
            env=environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
            # Ctrl-C is for the sweep; the writer then finishes what it was given. In a session of its own, Linux
            # would ignore how nice it is.
            process_group=0,
        )
        self._send(sweep)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        threading.Thread(target=self._feed, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close(10 if error_type else None)

    def trial(self, record: TrialRecord) -> None:
        self._send(record)

    def results(self, results: Results) -> None:
        """Replaces any earlier results. Write the report, predictions and bundles first."""
        self._upload_s = (results.winner.size_bytes or 0) / _SLOWEST_BYTES_A_SECOND if results.models else 0.0
        self._send(results)

    def close(self, timeout_s: float | None = None) -> str | None:
        """Waits for the writer. Gives a message if MLflow is not up to date, and the same answer if called again.

        By default it allows for a slow link, since an upload of the winner that is cut short starts from nothing.
        """
        timeout_s = TIMEOUT_S + self._upload_s if timeout_s is None else timeout_s
        if self._closed:
            return self._outcome
        self._closed = True
        self._outbox.put(b"")
        cause = "it did not finish in time"
        try:
            cause = f"its writer ended with status {self._process.wait(max(0, timeout_s))}"
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._process.kill()
            self._process.wait()
        self._listener.join(1)
        if self._process.returncode:
            where = redact(connection.tracking_uri(self._workdir))
            self._outcome = (
                f"MLflow at {where} is not up to date: {self._last_problem.rstrip('.') or cause}. "
                "The sweep's own results are safe; run the same command again and MLflow catches up."
            )
        return self._outcome

    def _send(self, record: BaseModel) -> None:
        # Pydantic's own JSON would turn a diverged trial's NaN into a null that it cannot read back.
        content = json.dumps(record.model_dump(), default=lambda value: to_jsonable_python(value, fallback=str))
        self._outbox.put(f"{type(record).__name__} {content}\n".encode())

    def _feed(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while line := self._outbox.get():
                pipe.write(line)
                pipe.flush()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for line in pipe:
                self._last_problem = redact(line.decode(errors="replace").strip())
