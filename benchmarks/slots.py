"""How busy one driver keeps many slots, with trials that sleep for five seconds.

The search, its journal and MLflow are real. Threads stand in for Ray Tune and its workers, which need some 200 MB
each, unless `--real` is given.
"""

import queue
import tempfile
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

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
type Fit = Generator[Report]


def run_on_threads(executor: Executor) -> None:
    arrived, started = queue.SimpleQueue[tuple[str, Fit, Report]](), 0

    def step(key: str, fit: Fit) -> None:
        arrived.put((key, fit, next(fit)))

    with ThreadPoolExecutor(10_000) as threads:
        while executor.running or executor.has_work():
            executor.supplier.tick()
            if work := executor.start(key := str(started)):
                started += 1
                executor.placed(key)
                threads.submit(step, key, reports(work))
            with suppress(queue.Empty):
                key, fit, report = arrived.get(timeout=0 if work else 0.05)
                if executor.report(key, report):
                    threads.submit(step, key, fit)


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
        tuner.run_on_tune = run_on_threads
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
