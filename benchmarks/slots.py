"""How busy one driver keeps many slots, with trials that sleep for five seconds.

The search, its journal and MLflow are real. Ray Tune and its workers, which need some 200 MB each, are simulated
unless `--real` is given.
"""

import tempfile
import time
from collections import deque
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import yaml

import raysearch
from benchmarks.harness import parser_with_data, print_row
from raysearch import overrides
from raysearch.cluster import session
from raysearch.cluster.capacity import Nodes
from raysearch.corpus.synthetic import write_synthetic_corpus
from raysearch.execution import tuner
from raysearch.execution.executor import Executor
from raysearch.execution.work import Report, reports
from raysearch.families.base import Hardware
from raysearch.search.journal import read_trials

SLEEP_S = 5.0
SPACE = {"family": "tests.toy_family:ON_CPUS", "model": {"quality": {"min": 0.0, "max": 1.0}, "sleep_s": SLEEP_S}}


def simulate(executor: Executor) -> None:
    """One fit really runs. Every other one reports the same, with noise, when its time is up."""
    rng, running, keys = np.random.default_rng(0), deque[tuple[str, float]](), map(str, count())
    first: Report | None = None
    while executor.running or executor.has_work():
        executor.supplier.tick()
        if work := executor.start(key := next(keys)):
            first = first or list(reports(work))[-1]
            executor.placed(key)
            running.append((key, time.time()))
        if first and running and time.time() >= running[0][1] + SLEEP_S:
            key, started_at = running.popleft()
            outputs = first.outputs + rng.normal(0, 0.1, first.outputs.shape).astype(np.float32)
            executor.report(key, replace(first, started_at=started_at, signed_score=rng.random(), outputs=outputs))
        elif not work:
            time.sleep(0.005)


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--slots", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=10, help="trials a slot")
    parser.add_argument("--real", action="store_true")
    options = parser.parse_args()
    slots = options.slots
    if options.real:
        pretence = overrides.attribute(session, "local_hardware", lambda: Hardware(slots))
    else:
        tuner.run_on_tune = simulate
        pretence = overrides.attribute(Nodes, "now", lambda: Nodes(slots, 0, slots))
    with tempfile.TemporaryDirectory() as temporary, pretence:
        space, began = Path(temporary, "sleep.yaml"), time.time()
        space.write_text(yaml.safe_dump(SPACE))
        search = {"search_only": True, "official_dev": True, "augment": False, "trials": slots * options.rounds}
        corpus = write_synthetic_corpus(Path(temporary, "corpus"))
        raysearch.sweep(corpus, name="s", workdir=temporary, spaces=[space], progress=False, **search)
        trials = read_trials(Path(temporary, "sweeps", "s"))
    # From when every slot has had a trial to when the last trial starts.
    starts = sorted(trial.started_at for trial in trials)
    since, until = starts[slots], starts[-1]
    asleep_s = sum(max(min(start + SLEEP_S, until) - max(start, since), 0) for start in starts)
    work = f"{slots} {'real' if options.real else 'simulated'} slots, {len(trials):,} trials"
    print_row(work, busy=asleep_s / (slots * (until - since)), full_after_s=since - began, target=0.9)


if __name__ == "__main__":
    main()
