"""Runs an executor's fits on Ray Tune: one Tuner for the trials and refits of every space and outer fold."""

import contextlib
import io
import logging
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from threading import current_thread, main_thread
from typing import Any

from ray import tune
from ray.tune.execution import tune_controller
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from raysearch import overrides
from raysearch.execution.executor import Executor
from raysearch.execution.placement_groups import PlacementGroups
from raysearch.execution.trainable import Trial

_MOST_PENDING = 1024
"""The executor sets the real limit."""

# The journal is the record, so Tune's own logs and snapshots would be wasted work.
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Link:
    """Tune logs what its hooks raise and carries on. A full disk must stop the search instead."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.failure: BaseException | None = None
        self._stdout = sys.stdout

    def call[Result](self, method: Callable[..., Result], *arguments: Any) -> Result | None:
        try:
            with contextlib.redirect_stdout(self._stdout):  # Only Tune is silenced, not whoever watches the sweep.
                return None if self.failure else method(*arguments)
        except (Exception, KeyboardInterrupt) as error:
            self.failure = error
            return None

    @contextlib.contextmanager
    def deferring_interrupts(self) -> Iterator[None]:
        """Interrupted, Tune would leave its workers holding every CPU of a Ray that outlives the sweep."""

        def note(number: int, _: object) -> None:
            signal.signal(number, signal.default_int_handler)  # A second Ctrl-C does not wait.
            self.failure = KeyboardInterrupt()

        with contextlib.ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ():
                if signal.getsignal(number) is signal.default_int_handler:
                    stack.callback(signal.signal, number, signal.signal(number, note))
            yield

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return object, ()  # Tune pickles its hooks to restore a run, which a sweep never asks of it.


class _Searcher(Searcher):
    def __init__(self, link: _Link) -> None:
        super().__init__()
        self._link = link

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        if work := self._link.call(self._link.executor.start, trial_id):
            return {"work": work}
        # While a trial runs there may yet be a retry, and Tune never asks again after FINISHED.
        return None if self._link.executor.running and not self._link.failure else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError


class _Scheduler(FIFOScheduler):
    def __init__(self, link: _Link) -> None:
        super().__init__()
        self._link = link

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self._link.call(self._link.executor.report, trial.trial_id, result["report"].pop())
        return self.CONTINUE if goes_on else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if trial.trial_id in self._link.executor.running:
            error = trial.get_error() or RuntimeError("The trial's worker died.")
            self._link.call(self._link.executor.lose, trial.trial_id, error)

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials anyway; the default would scan every past trial at every step."""


class _Placements(tune.Callback):
    def __init__(self, link: _Link) -> None:
        self._link = link

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._link.executor.placed(trial.trial_id)


class _Stopper(tune.Stopper):
    def __init__(self, link: _Link) -> None:
        self._link = link

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        self._link.call(self._link.executor.supplier.tick)
        return self._link.failure is not None or self._link.executor.is_overdue


def run_on_tune(executor: Executor) -> None:
    """Returns when nothing runs and nothing can start, or when all that runs is overdue."""
    link = _Link(executor)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with (
        link.deferring_interrupts(),
        tempfile.TemporaryDirectory(prefix="raysearch-tune-") as folder,
        overrides.environment(_TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(_MOST_PENDING)}),
        overrides.attribute(tune_controller, "PlacementGroupResourceManager", PlacementGroups),
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        tune.Tuner(
            Trial,
            tune_config=tune.TuneConfig(
                num_samples=-1,
                search_alg=_Searcher(link),
                scheduler=_Scheduler(link),
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="search",
                storage_path=folder,
                stop=_Stopper(link),
                callbacks=[_Placements(link)],
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if link.failure:
        raise link.failure
    executor.give_up()
