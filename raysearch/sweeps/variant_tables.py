"""Result tables beyond the leaderboard: what each family tabulates of its trials, and the early fusions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from raysearch.evaluation.metrics import measure
from raysearch.files import file_name
from raysearch.models.state_file import read_state
from raysearch.records import MAIN_FOLD, ModelResult, Table
from raysearch.search.study import Study
from raysearch.sweeps.state import Sweep


def tables(sweep: Sweep, studies: Sequence[Study], rows: Sequence[ModelResult]) -> list[Table]:
    metric = sweep.inputs.metric
    found = [
        Table(
            name=file_name(study.space.name),
            title=f"{study.space.name}: {metric} of what the search tried, fitted on train. Only dev chose among them",
            rows=study.space.family.tabulate(list(_variants(sweep, study))),
        )
        for study in studies
        if study.fold == MAIN_FOLD
    ]
    early = [
        {
            "fusion": row.name,
            "members": " + ".join(row.members),
            "C": row.chosen["cost"],
            "dev": row.dev.values[metric],
            "test": row.test.values[metric] if row.test else None,
        }
        for row in rows
        if row.kind == "early_fusion"
    ]
    found.append(Table(name="early_fusion", title=f"Early fusion: {metric}, with C chosen again", rows=early))
    return [table for table in found if table.rows]


def _variants(sweep: Sweep, study: Study) -> Iterator[dict[str, Any]]:
    targets = sweep.corpus.targets[sweep.inputs.partitions[MAIN_FOLD].test]
    for record in sorted(study.records, key=lambda record: record.number):
        path = sweep.store.trial_path("variants", MAIN_FOLD, record.space, record.number)
        if not path.exists():
            continue
        stored = read_state(path)
        for at, row in enumerate(stored.facts["rows"]):
            preview = None if np.isnan(targets).all() else stored.arrays.get(str(at))
            test = None if preview is None else measure(sweep.inputs.metric, sweep.corpus.task, targets, preview)
            yield row | {"trial": record.number, "test": test}
