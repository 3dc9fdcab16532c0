"""plain_sweep.py's 40 expert trials on crema-d-hi, against a search with half its time. Whole processes, no caches."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.harness import parser_with_data, print_row, timed, timed_command
from raysearch.search.journal import read_trials

HERE = Path(__file__).parent


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13, 14, 15])
    options = parser.parse_args()
    manifest = options.data / "data/crema-d-hi/manifest.csv"
    runs = []
    for seed in options.seeds:
        plain_s, printed = timed(HERE / "plain_sweep.py", manifest, "--recipe", "expert", "--seed", seed)
        plain = json.loads(printed.splitlines()[-1])
        with tempfile.TemporaryDirectory() as workdir:
            space = "--space", HERE / "yardstick.yaml", "--budget", f"{plain_s / 2:.0f}s", "--metric", "accuracy"
            search = "--search-only", "--official-dev", "--no-augment", *space
            began = time.time()
            our_s, _ = timed_command("sweep", manifest, *search, "--seed", seed, "--name", "y", "--workdir", workdir)
            trials = read_trials(Path(workdir, "sweeps", "y"))
        run = {
            "baseline_s": plain_s,
            "ours_s": our_s,
            "our_trials": len(trials),
            "baseline_epochs": plain["epochs"],
            "our_epochs": sum(trial.progress for trial in trials),
            "baseline_accuracy": plain["best_dev_accuracy"],
            "our_accuracy": max(trial.score or 0.0 for trial in trials),
            "first_trial_s": trials[0].started_at - began,
        }
        print_row(f"Sweep, seed {seed}", **run)
        runs.append(run)
    mean = {name: statistics.fmean(run[name] for run in runs) for name in runs[0]}
    ratio = mean["baseline_s"] / mean["ours_s"]
    print_row("Sweep", baseline=mean["baseline_s"], ours=mean["ours_s"], unit="s", ratio=ratio, target=2)
    accuracies = {"baseline": mean["baseline_accuracy"], "ours": mean["our_accuracy"]}
    print_row("Mean best dev accuracy", **accuracies, target="at most 0.01 lower")
    print_row("Time to the first trial", ours=mean["first_trial_s"], unit="s")


if __name__ == "__main__":
    main()
