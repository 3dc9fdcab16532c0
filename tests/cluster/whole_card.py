"""Run on a cluster of two pretend GPUs: small fits without end, and among them one that needs a whole card."""

import json
import time
from dataclasses import dataclass

from raysearch.cluster import fleet as fleets
from raysearch.cluster.session import connect
from raysearch.execution.executor import Assignment, Executor
from raysearch.execution.tuner import run_on_tune
from raysearch.execution.work import Work
from raysearch.families.base import Resources


@dataclass(frozen=True, kw_only=True, repr=False)
class Nap(Work):
    def run(self, report):
        time.sleep(1)
        yield from ()


class Supplier:
    def __init__(self, fleet):
        self.fleet, self.ended, self.asked_after = fleet, [], None

    def next_assignment(self, accepts, freed):
        whole, small = Resources(gpus=1), Resources(gpus=0.25)
        if self.fleet.gpus == 2 and len(self.ended) >= 8 and self.asked_after is None and accepts(whole):
            self.asked_after, share = len(self.ended), whole
        elif 1 not in self.ended and len(self.ended) < 100 and accepts(small):
            share = small
        else:
            return None
        return Assignment(Nap(resources=share), lambda report: self.ended.append(report.resources.gpus))

    def tick(self):
        self.fleet.want(1, 2)
        self.fleet.tick()


if __name__ == "__main__":
    fleets.try_gpu = lambda: 24 * 10**9
    with connect("auto") as largest, fleets.Fleet(largest) as fleet:
        fleet.begin_proof()
        fleet.await_proof()
        run_on_tune(Executor(supplier := Supplier(fleet), fleet))
    print(json.dumps({"ended": supplier.ended, "asked_after": supplier.asked_after}))
