"""What a finished search suggests doing next, in sentences."""

from collections import defaultdict

from raysearch.budget.admission import budget_for
from raysearch.budget.advice import gains, what_more_would_buy
from raysearch.corpus.corpus import Corpus
from raysearch.evaluation.bootstrap import FEW_GROUPS
from raysearch.models.decisions import positives_needed
from raysearch.records import MAIN_FOLD, Results
from raysearch.selection.candidates import Row
from raysearch.selection.folds import Folds
from raysearch.selection.speakers import clear_gain, obstacle
from raysearch.sweeps.searching import Search
from raysearch.sweeps.settings import upgrades
from raysearch.sweeps.sweep import Sweep

_ADVISED_OUTER_FOLDS = 5


def advise(sweep: Sweep, search: Search, winner: str) -> list[str]:
    outer = search.evidence[MAIN_FOLD].outer
    row = next(row for row in outer.rows if row.name == winner)
    offered = upgrades(sweep.settings, sweep.inputs, sweep.hardware).values()
    budgets = {upgrade.what: budget_for(upgrade, sweep.progress.status.searched_s) for upgrade in offered}
    more = what_more_would_buy(search.planner.admission, budgets)
    return [
        *gains(outer, row),
        *more,
        *_on_adapting(sweep, outer.contest.folds, row),
        *_on_units(sweep.corpus, outer.contest.folds),
        *_on_threshold(outer.contest.folds, row),
    ]


def _on_adapting(sweep: Sweep, folds: Folds, winner: Row) -> list[str]:
    if sweep.inputs.request.adapt_to_speaker:
        return ["These scores use each speaker's other clips. Give `predict` several clips of each named speaker."]
    if obstacle(sweep.corpus, folds.clips) or not (gain := clear_gain(folds, winner)):
        return []
    return [
        f"If you will have several clips of each new speaker, add --adapt-to-speaker to the same command: "
        f"on dev it gains {gain:.3f}."
    ]


def on_few_speakers(results: Results) -> list[str]:
    corpus = results.sweep.corpus
    tested, speakers = corpus["speakers_by_split"]["test"], corpus["speakers"]
    if results.sweep.outer_folds or not results.winner.test or not 0 < tested < FEW_GROUPS or speakers <= tested:
        return []
    folds = corpus["folds"] if corpus["folds"] > 1 else min(_ADVISED_OUTER_FOLDS, speakers)
    return [f"The test score rests on {tested} of {speakers} speakers: --cv {folds}, under a new --name, tests on all."]


def _on_units(corpus: Corpus, folds: Folds) -> list[str]:
    labels = defaultdict[str | None, set[str | None]](set)
    for clip in (corpus.clips[at] for at in folds.clips):
        labels[clip.speaker].add(clip.label)
    if corpus.score_by or None in labels or len(labels) == len(folds.clips) or max(map(len, labels.values())) > 1:
        return []
    return ["Every speaker has one label. For one decision a speaker, add --score-by speaker, under a new --name."]


def _on_threshold(folds: Folds, winner: Row) -> list[str]:
    if folds.min_sensitivity is None:
        return []
    found, needed = (
        folds.task.counts(folds.pooled(winner.outputs)[0])[str(folds.task.positive)],
        positives_needed(folds.min_sensitivity),
    )
    if found >= needed:
        return []
    return [
        f"A threshold for a sensitivity of {folds.min_sensitivity:g} needs {needed} held-out cases of "
        f"'{folds.task.positive}', and there are {found}. Expect about {found / (found + 1):.2f}."
    ]
