"""What a spend will take. A guess stands in only until something like it has been timed."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from raysearch.budget.spends import OuterFold
from raysearch.families.base import Hardware
from raysearch.records import HeldOut
from raysearch.search.study import Study

WORKERS_START_S = 5.0
_DRIVER_S = 0.05
"""What proposing, recording and logging a fit cost."""
_GPU_SPEED_UP = 20
_SLOWEST_PACE, _QUICKEST_PACE = 4.0, 0.5


@dataclass(frozen=True)
class Costs:
    outer_folds: Sequence[OuterFold]
    hardware: Hardware

    def crowding(self, study: Study, slots: int) -> float:
        """How many of the slots one of its fits stands for, where the GPUs let fewer of them run at once."""
        share = study.space.share(self.hardware).gpus
        return max(slots * share / self.hardware.gpus, 1) if share else 1

    def trial_s(self, outer: OuterFold, study: Study) -> float:
        """By the space's own trials, in any outer fold; or by its family's guess, at the pace that others showed."""
        for each in (outer, *self.outer_folds):
            if timed := each.studies[study.space.name].seconds:
                return statistics.fmean(timed) + _DRIVER_S
        return self.guess_s(outer, study) * self._pace()

    def trial_at_s(self, outer: OuterFold, study: Study, rung: int) -> float:
        rows = (1 + study.rungs[rung].copies) / (1 + study.space.copies)
        return self.trial_s(outer, study) * rows**study.space.family.cost_power

    def guess_s(self, outer: OuterFold, study: Study) -> float:
        """It depends on no timing, so an order by it is the same in every run."""
        space, family = study.space, study.space.family
        seconds = space.relative_cost * outer.train_audio_s / 1000 * (1 + space.copies) ** family.cost_power
        return seconds / _GPU_SPEED_UP if self.hardware.gpus and family.prune_after else seconds

    def refit_s(self, outer: OuterFold, name: str, held_out: HeldOut) -> float:
        trial, family = outer.records[name], outer.recipe(name).family
        # A refit stops at the epoch that the trial chose, where the trial went on to see if it got better.
        seconds = trial.seconds * min(trial.chosen.get("epochs", trial.progress) / max(trial.progress, 1), 1)
        if held_out == "final":
            seconds *= family.finish_cost if 0 in outer.weights.get(name, ()) else max(family.finish_cost, 1)
        return seconds + _DRIVER_S

    def joint_fit_s(self, outer: OuterFold, members: Sequence[str]) -> float:
        """Each member's pass over the clips, and an SVM that takes about as long again."""
        return 2 * sum(self.refit_s(outer, member, "final") for member in members)

    def _pace(self) -> float:
        # Guesses of under a second or so drown in the time that a first fit takes to load its libraries.
        paces = [
            (study.seconds[0] + 2) / (self.guess_s(outer, study) + 2)
            for outer in self.outer_folds
            for study in outer.studies.values()
            if study.seconds
        ]
        return min(max(statistics.median(paces or [1.0]), _QUICKEST_PACE), _SLOWEST_PACE)
