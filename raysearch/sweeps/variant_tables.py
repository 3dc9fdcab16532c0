"""Result tables beyond the leaderboard: what each family tabulates of its trials, and the early fusions."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from raysearch.evaluation.metrics import measure, sign
from raysearch.files import file_name
from raysearch.models.state_file import read_state
from raysearch.records import MAIN_FOLD, Table
from raysearch.search.study import Study
from raysearch.sweeps.evidence import Evidence
from raysearch.sweeps.sweep import Sweep


def is_a_papers(name: str) -> bool:
    """Of a space or a trial. The papers print a test score for every variant, which no other space may see."""
    return name.startswith("paper/")


def tables(sweep: Sweep, evidence: Evidence, test_scores: Mapping[str, float]) -> list[Table]:
    """`test_scores` are by name, for the early fusions that have one."""
    metric, contest = sweep.settings.record.ranked_by, evidence.outer.contest
    found = []
    for space, study in evidence.outer.studies.items():
        rows = study.space.family.tabulate(list(_variants(sweep, study)))
        if not is_a_papers(space):
            rows = [{key: value for key, value in row.items() if not key.endswith("test")} for row in rows]
        title = f"{space}: {metric} of what the search tried. No test score chose among them"
        found.append(Table(name=file_name(space), title=title, rows=rows))
    early = [
        {
            "fusion": name,
            "members": " + ".join(fusion.members),
            "C": evidence.fusion_choices[name]["cost"],
            "dev": sign(metric) * fusion.score,
            "test": test_scores.get(name),
        }
        for name, fusion in contest.early_fusions.items()
    ]
    title = f"Early fusions: {metric}. Unlike the leaderboard's, these dev scores include the luck of their members"
    return [table for table in (*found, Table(name="early_fusion", title=title, rows=early)) if table.rows]


def _variants(sweep: Sweep, study: Study) -> Iterator[dict[str, Any]]:
    targets = sweep.corpus.targets[sweep.inputs.partitions[MAIN_FOLD].test]
    for record in sorted(study.records, key=lambda record: record.number):
        path = sweep.store.trial_path("variants", MAIN_FOLD, record.name)
        if not path.exists():
            continue
        stored = read_state(path)
        for at, row in enumerate(stored.facts["rows"]):
            preview = None if np.isnan(targets).all() or sweep.corpus.score_by else stored.arrays.get(str(at))
            test = (
                None
                if preview is None
                else measure(sweep.settings.record.ranked_by, sweep.corpus.task, targets, preview)
            )
            yield row | {"trial": record.number, "test": test}
