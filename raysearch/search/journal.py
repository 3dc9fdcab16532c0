"""The durable record of a sweep's trials: Optuna's journal in one file, with one writer."""

import json
import os
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend

from raysearch.errors import RaysearchError
from raysearch.records import TRIALS_FILE, TrialRecord

RECORD = "record"
"""The user attribute in which a finished Optuna trial holds its `TrialRecord`."""


class _Journal(BaseJournalBackend):
    """Optuna's own file backend keeps a lock that outlives `kill -9`, and appends to a half-written line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        content = path.read_bytes() if path.exists() else b""
        self._whole_bytes = content.rfind(b"\n") + 1
        try:
            self._logs = [json.loads(line) for line in content[: self._whole_bytes].splitlines()]
        except ValueError as error:
            raise RaysearchError(f"{path} is damaged: {error}") from None

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = "".join(json.dumps(log) + "\n" for log in logs).encode()
        with self._path.open("ab") as file:
            file.truncate(self._whole_bytes)
            file.write(lines)
            if any(RECORD in log.get("user_attr", ()) for log in logs):
                file.flush()
                os.fsync(file.fileno())
        self._whole_bytes += len(lines)
        self._logs += [json.loads(line) for line in lines.splitlines()]


def open_storage(folder: Path) -> JournalStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return JournalStorage(_Journal(folder / TRIALS_FILE))


def read_trials(folder: Path) -> list[TrialRecord]:
    """Every finished trial, in the order that they began. Safe while the sweep runs."""
    storage = open_storage(folder)
    records = [
        TrialRecord.model_validate(trial.user_attrs[RECORD])
        for name in optuna.get_all_study_names(storage)
        for trial in optuna.load_study(study_name=name, storage=storage).get_trials(deepcopy=False)
        if RECORD in trial.user_attrs
    ]
    return sorted(records, key=lambda record: record.started_at)
