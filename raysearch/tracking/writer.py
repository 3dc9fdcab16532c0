"""The process behind `Tracker`: it reads records from standard input and mirrors them until that closes.

It exits with 0 once MLflow has everything. Otherwise the last line that it printed says why not.
"""

import json
import os
import sys
import threading
from collections import Counter, deque
from pathlib import Path

from filelock import FileLock

from raysearch.records import Results, SweepRecord, TrialRecord
from raysearch.redaction import redact
from raysearch.tracking import connection

_RETRY_S = 3.0
_ATTEMPTS = 2
"""How often a record that MLflow rejects is tried, and how often anything is tried once the sweep has ended."""


class _Writer:
    def __init__(self, workdir: Path, sweep: SweepRecord, folder: Path) -> None:
        self._workdir, self._sweep, self._folder = workdir, sweep, folder
        self._trials: dict[tuple[str, str, int], TrialRecord] = {}
        self._results: Results | None = None
        self._inbox: deque[bytes] = deque()
        self._arrived, self._closed = threading.Event(), threading.Event()
        self._rejections: Counter[tuple[str, str, int]] = Counter()

    def listen(self) -> None:
        for line in sys.stdin.buffer:
            # A driver that was killed may leave half a line.
            if line.endswith(b"\n"):
                self._inbox.append(line)
                self._arrived.set()
        self._closed.set()
        self._arrived.set()

    def run(self) -> bool:
        attempts_left = _ATTEMPTS
        while attempts_left:
            attempts_left -= self._closed.is_set()
            try:
                return self._mirror_everything()
            except Exception as error:  # Outages, full disks and locked databases all end the same way: try later.
                _report(error)
                self._closed.wait(_RETRY_S)
        return False

    def _mirror_everything(self) -> bool:
        client = connection.connect(self._workdir)
        from mlflow.exceptions import MlflowException

        from raysearch.tracking.mirror import Mirror

        mirror = Mirror(client, self._workdir, self._sweep, self._folder)
        trials, shown, complete = deque(self._trials), None, True
        while True:
            self._arrived.clear()
            closed = self._closed.is_set()
            trials.extend(self._take_inbox())
            if trials:
                key = trials.popleft()
                try:
                    mirror.trial(self._trials[key])
                except MlflowException as error:
                    # One trial that MLflow will never take must not hold up the rest.
                    self._rejections[key] += error.error_code == "INVALID_PARAMETER_VALUE"
                    if self._rejections[key] < _ATTEMPTS:
                        raise
                    _report(error)
                    complete = False
            elif self._results is not None and self._results is not shown:
                shown = self._results
                mirror.results(shown)
            elif closed:
                return complete
            else:
                self._arrived.wait()

    def _take_inbox(self) -> list[tuple[str, str, int]]:
        keys = []
        while self._inbox:
            kind, _, record = self._inbox.popleft().partition(b" ")
            if kind == Results.__name__.encode():
                self._results = Results.model_validate(json.loads(record))
            else:
                trial = TrialRecord.model_validate(json.loads(record))
                keys.append((trial.space, trial.fold, trial.number))
                self._trials[keys[-1]] = trial
        return keys


def _report(error: Exception) -> None:
    print(" ".join(redact(str(error) or repr(error)).split())[:400], flush=True)


def main() -> None:
    os.nice(19)  # Below Ray's workers, or loading MLflow would hold up the first trials.
    workdir, folder = map(Path, sys.argv[1:])
    sweep = SweepRecord.model_validate_json(sys.stdin.buffer.readline().partition(b" ")[2])
    writer = _Writer(workdir, sweep, folder)
    threading.Thread(target=writer.listen, daemon=True).start()
    folder.mkdir(parents=True, exist_ok=True)
    # The writer of a killed driver may still be finishing.
    with FileLock(folder / connection.WRITER_LOCK):
        complete = writer.run()
    # The sweep is waiting, and unloading MLflow takes a while.
    os._exit(0 if complete else 1)


if __name__ == "__main__":
    main()
