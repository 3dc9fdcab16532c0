"""Learns the default sweep's portfolio from held-out predictions on the suite's train and dev speakers.

Every candidate runs on every corpus, which --keep saves for the next time. The list grows by whichever candidate most
lowers the loss of the late fusion, averaged over the corpora (Salinas and Erickson, 2024).
"""

import json
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import yaml

from benchmarks.harness import parser_with_data, print_row, timed_command
from benchmarks.suite import TABLES, task_of
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_corpus
from raysearch.corpus.splits import given_partition
from raysearch.families.base import Hardware, Situation
from raysearch.models.state_file import read_state
from raysearch.records import MAIN_FOLD
from raysearch.search.journal import read_trials
from raysearch.selection.contest import Contest
from raysearch.selection.folds import Folds
from raysearch.selection.fusion import select_greedily
from raysearch.spaces.parameters import Choice, Parameter, Values
from raysearch.spaces.portfolio import PORTFOLIO_FILE
from raysearch.spaces.schema import nest
from raysearch.spaces.space import config_document
from raysearch.spaces.space_files import parse_space, read_space
from raysearch.sweeps.evidence import fixed_folds
from raysearch.sweeps.store import Store

CANDIDATES = {"pretrained": 24, "functionals": 16, "fisher_vectors": 8, "audio_words": 6, "transformer": 1, "crnn": 1}
QUICK_ENCODER = {"features": {"encoder": "openai/whisper-base", "neurons": 0.25}}
SITUATION = Situation(Hardware(2), clips=1_000, audio_seconds=3_000, augment=False, is_named=False)
MOST_ENTRIES, LEAST_GAIN = 10, 0.001
RANDOM_LISTS = 10


@dataclass(frozen=True)
class Entry:
    space: str
    values: Values
    document: dict
    is_hand_written: bool


def candidates(counts: dict[str, int]) -> dict[str, Entry]:
    """Each space's own `try_first`, and then configurations drawn from it."""
    found = {}
    for name, count in counts.items():
        written = read_space(name).document() | (QUICK_ENCODER if name == "pretrained" else {})
        space, generator = parse_space(name, written).suited(SITUATION), random.Random(name)
        for number in range(count):
            listed = space.try_first[number] if number < len(space.try_first) else {}
            drawn = {key: _draw(parameter, generator) for key, parameter in space.parameters.items()}
            values = space.nearest_valid(drawn | listed)
            document = config_document(space.family_name, space.config(values))
            if all(document != entry.document for entry in found.values()):
                found[f"{name}-{number}"] = Entry(name, values, document, bool(listed))
    return found


def _draw(parameter: Parameter, generator: random.Random) -> object:
    if isinstance(parameter, Choice):
        return generator.choice(parameter.values)
    value = generator.choice(parameter.near(parameter.low))
    return value if parameter.size else min(max(float(f"{value:.2g}"), parameter.low), parameter.high)


def held_out(corpus_name: str, table: Path, entries: dict[str, Entry], workdir: Path) -> Contest:
    """A space for each candidate, since a race would give only a space's best ones every fold."""
    task, arguments = task_of(corpus_name), ["--trials", 1, "--search-only", "--no-augment", "--workdir", workdir]
    for name, entry in entries.items():
        path = workdir / f"{name}.yaml"
        path.write_text(json.dumps(entry.document))
        arguments += ["--space", path]
    timed_command("sweep", table, "--task", task, "--name", corpus_name, *arguments)
    store, corpus = Store(workdir, corpus_name), read_corpus(str(table), CorpusOptions(task=task))
    held = fixed_folds(store, MAIN_FOLD, corpus, given_partition(corpus), seed=0)
    contest = Contest(Folds.of(corpus.task, corpus.task.default_metric, corpus.targets, corpus.groups, held))
    for trial in read_trials(store.folder):
        by_fold = read_state(store.trial_path("held_out", MAIN_FOLD, trial.name)).arrays
        contest.enter(trial.space, trial.space, np.concatenate([by_fold[str(fold)] for fold in range(len(held))]))
    return contest


def log_loss_of_fusion(contest: Contest, names: list[str]) -> float:
    """In logarithms, so that a tenth off one corpus's loss counts as much as a tenth off another's."""
    task, targets = contest.folds.task, contest.folds.targets
    terms = np.stack([task.loss_terms(targets, contest.trials[name].outputs) for name in names])
    weights = task.clip_weights(contest.folds.metric, targets)
    return float(np.log(task.loss(select_greedily(task, terms, weights) @ terms, weights)))


def learn(contests: list[Contest]) -> list[str]:
    chosen, loss = list[str](), np.inf
    while len(chosen) < MOST_ENTRIES:
        losses = {name: fmean(log_loss_of_fusion(c, [*chosen, name]) for c in contests) for name in contests[0].trials}
        best = min(sorted(losses), key=losses.__getitem__)
        if losses[best] > loss - LEAST_GAIN:
            break
        chosen, loss = [*chosen, best], losses[best]
    return chosen


def error(contest: Contest, names: list[str]) -> float:
    """1 - UAR or 1 - Spearman of the winner, had a sweep tried only these."""
    smaller = Contest(contest.folds)
    for name in names:
        smaller.enter(name.rpartition("-")[0], name, contest.trials[name].raw_outputs)
    return 1 - smaller.ranking()[0].score


def print_checks(contests: dict[str, Contest], entries: dict[str, Entry]) -> None:
    hand_written = [name for name, entry in entries.items() if entry.is_hand_written]
    for left_out, contest in contests.items():
        learnt, generator = learn([c for name, c in contests.items() if name != left_out]), random.Random(0)
        print_row(
            f"Error on {left_out}, learnt without it",
            entries=len(learnt),
            portfolio=error(contest, learnt),
            random=fmean(error(contest, generator.sample(list(entries), len(learnt))) for _ in range(RANDOM_LISTS)),
            hand_written=error(contest, hand_written),
            every_candidate=error(contest, list(entries)),
        )


def print_effects(contests: list[Contest], entries: dict[str, Entry]) -> None:
    """For each value of a choice and each corpus: by what share its candidates' loss exceeds their space's mean."""
    losses = {name: np.array([log_loss_of_fusion(contest, [name]) for contest in contests]) for name in entries}
    excess = defaultdict(lambda: defaultdict(list))
    for name, entry in entries.items():
        usual = np.mean([losses[other] for other in entries if entries[other].space == entry.space], axis=0)
        for key, value in entry.values.items():
            excess[entry.space, key][str(value)].append(losses[name] - usual)
    for (space, key), by_value in excess.items():
        if min(map(len, by_value.values())) > 1:
            print_row(f"{space}, {key}", **{v: np.mean(of, axis=0).round(2).tolist() for v, of in by_value.items()})


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the sweeps")
    options, entries = parser.parse_args(), candidates(CANDIDATES)
    options.keep.mkdir(parents=True, exist_ok=True)
    tables = {name: options.data / "data" / table for name, table in TABLES.items()}
    contests = {name: held_out(name, table, entries, options.keep.resolve()) for name, table in tables.items()}
    print_checks(contests, entries)
    print_effects(list(contests.values()), entries)
    learnt = [entries[name] for name in learn(list(contests.values()))]
    document = {"portfolio": [{"space": entry.space, "settings": nest(entry.values)} for entry in learnt]}
    text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=120)
    PORTFOLIO_FILE.write_text(f"# Written by `make portfolio`.\n{text}")


if __name__ == "__main__":
    main()
