"""Which space goes next. A fold's choices depend on that fold's scores alone."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from raysearch.search.study import Study

_DRIVER_S = 0.05
"""What proposing, recording and logging a trial cost."""
_LEAST_PROMISE = 0.05
_STALE_AFTER_TRIALS = 10
_MOST_FAILURES_WITHOUT_A_SCORE = 12


@dataclass(frozen=True)
class Policy:
    trials: int | None
    """For each space and fold."""
    guess_seconds: Callable[[Study], float]
    """What a trial of a space that has not been timed may take."""
    tries_every_space: bool
    """Whether a space gets its first trial even if that looks too long for the time left."""

    def choose(self, studies: Sequence[Study], among: Sequence[Study], left_s: float, slots: int) -> Study | None:
        """One of `among`. `left_s` is infinite without a budget."""
        folds = {study.fold for study in studies}
        wanting = [study for study in among if self._wants_more(study, left_s * min(1, slots / len(folds)))]
        if not wanting:
            return None
        if math.isinf(left_s):
            return min(wanting, key=lambda study: study.started)
        spent = {fold: sum(self._spent_s(study) for study in studies if study.fold == fold) for fold in folds}
        fold = min(wanting, key=lambda study: spent[study.fold]).fold
        wanting = [study for study in wanting if study.fold == fold]
        # Cheap spaces go first, so that a good model exists early.
        if untried := [study for study in wanting if not study.started]:
            return min(untried, key=self.guess_seconds)
        rivals = [study for study in studies if study.fold == fold]
        # The n-th trial is a new best about one time in n, so gain per second is promise over time spent.
        return max(wanting, key=lambda s: _promise(s, rivals) / (self._spent_s(s) + self._trial_seconds(s)))

    def _wants_more(self, study: Study, left_s: float) -> bool:
        if study.is_exhausted or study.started >= (self.trials or math.inf):
            return False
        if not study.best and len(study.records) >= _MOST_FAILURES_WITHOUT_A_SCORE:
            return False
        if not study.started and (self.tries_every_space or self.guess_seconds(study) < 5):
            return True
        return self._trial_seconds(study) < left_s * (1 if study.started else 0.4)

    def _trial_seconds(self, study: Study) -> float:
        timed = [record.seconds for record in study.records]
        return statistics.fmean(timed) + _DRIVER_S if timed else self.guess_seconds(study)

    def _spent_s(self, study: Study) -> float:
        return self._trial_seconds(study) * study.started


def _promise(study: Study, rivals: Sequence[Study]) -> float:
    """Near 1 for the leading space; less the further a space trails and the longer it has not improved."""
    if not study.best:
        return _LEAST_PROMISE if study.records else 1.0
    lead = max(rival.merit for rival in rivals)
    # One trial says little about a space, so its gap counts for less.
    scale = 0.1 * max(abs(lead), 1e-9) * (1 + 2 / len(study.records))
    stale_trials = len(study.records) - study.best[0].number
    return max(math.exp((study.merit - lead) / scale), _LEAST_PROMISE) / (1 + stale_trials / _STALE_AFTER_TRIALS)
