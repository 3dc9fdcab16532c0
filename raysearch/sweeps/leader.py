"""Keeps the leader of a running sweep on disk, so that there is an answer however the sweep ends."""

import time

from raysearch.evaluation.metrics import sign
from raysearch.records import MAIN_FOLD, Results
from raysearch.selection.candidates import Row
from raysearch.sweeps.answer import bundle_path, save_answer
from raysearch.sweeps.evidence import Evidence
from raysearch.sweeps.leaderboard import leaderboard
from raysearch.sweeps.sweep import Sweep

_PAUSE_RATIO = 10
"""The driver rests this many times as long as a save took, since no fit starts during one."""
_LONGEST_PAUSE_S = 15.0


class Leader:
    def __init__(self, sweep: Sweep, evidence: Evidence) -> None:
        self._sweep, self._evidence = sweep, evidence
        self._saved: object = None
        self._next_at = 0.0
        self._finished = sweep.store.finished_models()

    def save_if_due(self, at_once: bool = False) -> None:
        sweep, evidence, began = self._sweep, self._evidence, time.time()
        has_models = not sweep.inputs.request.search_only
        rows = [row for row in evidence.outer.rows if not has_models or evidence.outer.has_model(row)]
        if not rows or (began < self._next_at and not at_once):
            return
        leader = rows[0]
        answer = len(rows), leader.score, [(member.name, evidence.fits_of(member.name)) for member in leader.members]
        if answer == self._saved or (self._finished and not (has_models and self._beats(leader, self._finished))):
            return
        record = sweep.settings.record
        results = Results(sweep=record, models=leaderboard(evidence, rows), is_finished=False)
        results.winner.bundle = bundle_path(MAIN_FOLD, leader.name).as_posix() if has_models else None
        save_answer(sweep, results, {MAIN_FOLD: {leader.name: evidence.model(leader)} if has_models else {}}, {})
        self._saved, self._finished = answer, None
        self._next_at = time.time() + min(_PAUSE_RATIO * (time.time() - began), _LONGEST_PAUSE_S)

    def _beats(self, leader: Row, finished: Results) -> bool:
        """An extension keeps the finished results, with their test scores, until it has a better model in full."""
        metric = finished.sweep.ranked_by
        is_whole = len(leader.outputs) == len(self._evidence.outer.contest.folds.clips)
        return is_whole and leader.score > sign(metric) * finished.winner.dev.values[metric] + 1e-9
