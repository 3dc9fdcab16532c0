"""Keeps a sweep's status current, on disk and for whoever watches."""

import contextlib
import math
import time
from collections.abc import Callable
from types import TracebackType
from typing import Self

from raysearch.budget.clock import Clock
from raysearch.sweeps.store import Status, Store

Watcher = Callable[[Status], None]
_SHOW_EVERY_S = 0.25
_SAVE_EVERY_S = 2.0


class Progress:
    def __init__(self, name: str, clock: Clock, watcher: Watcher | None) -> None:
        self.status = Status(name=name)
        self.store: Store | None = None
        """Set once the sweep has begun work, so that a refused command changes nothing on disk."""
        self._clock, self._watcher = clock, watcher
        self._shown_at = self._saved_at = 0.0
        self._stage_began = time.time(), 0
        self._is_searching = True

    def stage(self, name: str, total: int | None = None, done: int = 0) -> None:
        self.status.stage, self.status.done, self.status.total = name, done, total
        self._stage_began = time.time(), done
        self.tick(force=True)

    def end_search(self) -> None:
        if self._is_searching:
            self.status.searched_s, self._is_searching = self._clock.spent_s, False

    def advance(self, done: int, total: int | None = None) -> None:
        self.status.done, self.status.total = done, total or self.status.total
        self.tick()

    def wait(self, waiting_for: str | None) -> None:
        self.status.waiting_for = waiting_for
        self.tick()

    def tick(self, force: bool = False) -> None:
        now, status = time.time(), self.status
        if not force and now - self._shown_at < _SHOW_EVERY_S:
            return
        status.spent_s, status.left_s, status.updated_at = self._clock.spent_s, self._left_s(now), now
        self._shown_at = now
        if self._is_searching:
            status.searched_s = status.spent_s
        if self._watcher:
            self._watcher(status)
        if self.store and (force or now - self._saved_at >= _SAVE_EVERY_S):
            self._saved_at = now
            self.store.save(status)

    def _left_s(self, now: float) -> float | None:
        """Of the budget; or of this stage, at its pace so far."""
        if self.status.state != "running":
            return None
        if math.isfinite(self._clock.end):
            return max(self._clock.end - now, 0)
        began_at, done_then = self._stage_began
        if self.status.total is None or self.status.done <= done_then:
            return None
        return (now - began_at) / (self.status.done - done_then) * max(self.status.total - self.status.done, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.status.state = "finished" if error is None else "failed" if isinstance(error, Exception) else "interrupted"
        self.status.error = str(error) if isinstance(error, Exception) else None
        self.status.waiting_for = None
        for space in self.status.spaces.values():
            space.running = 0
        with contextlib.suppress(OSError):  # On a full disk, the error that matters has been raised already.
            self.tick(force=True)
