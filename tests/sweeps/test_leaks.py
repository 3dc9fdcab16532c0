"""No test label, and no test clip, reaches a choice."""

import csv
from pathlib import Path

import pytest

import raysearch
from raysearch.search.journal import read_trials
from tests.sweeps.corpora import AUTOENCODER, CODEBOOK, NETWORK, noisy_with_splits, relabel, write_spaces

pytestmark = pytest.mark.usefixtures("without_mlflow")

SEARCHED = {
    "transformer": NETWORK | {"model": {"layers": 1, "width": [8, 16]}},
    "autoencoder": AUTOENCODER,
    "attention_autoencoder": AUTOENCODER | {"features": {"bands": 16, "seconds": 1}},
    "functionals": {"features": {"mel": False, "mfcc": False}, "back_end": {"kind": ["ridge", "rbf_svm"]}},
    "fisher_vectors": CODEBOOK | {"model": {"components": [2, 3]}},
}


@pytest.fixture
def both(running_ray, synthetic, tmp_path):
    """Sweeps a corpus, and a copy in which every test clip has the next class's label."""

    def run(arrange, is_test, spaces, **options):
        manifest = relabel(synthetic, tmp_path / "true.csv", arrange)
        classes = sorted({row["label"] for row in csv.DictReader(manifest.open())})
        following = dict(zip(classes, classes[1:] + classes[:1], strict=True))
        changed = relabel(
            manifest, tmp_path / "changed.csv", lambda r: r | {"label": following[r["label"]]} if is_test(r) else r
        )
        (tmp_path / "grid.yaml").write_text("gain: [0]")
        options |= {"spaces": write_spaces(tmp_path, spaces), "robustness_grid": tmp_path / "grid.yaml"}
        return [
            raysearch.sweep(data, trials=2, concurrency=1, workdir=tmp_path, **options) for data in (manifest, changed)
        ]

    return run


def choices(folder, fold):
    trials = [(t.name, t.config, t.score, t.chosen) for t in read_trials(folder) if t.fold == fold]
    bundles = folder / ("bundles" if fold == "main" else f"folds/{fold}/bundles")
    # An outer fold keeps a fusion's bundle only if the other folds have that fusion too.
    rows = [row for row in bundles.iterdir() if fold == "main" or row.name in (*SEARCHED, "winner")]
    files = {path.relative_to(bundles): path.read_bytes() for row in rows for path in row.iterdir()}
    assert trials
    assert files
    return sorted(trials, key=lambda trial: trial[0]), files


def test_changing_every_test_label_changes_no_choice(both, tmp_path):
    first, second = both(noisy_with_splits, lambda row: row["split"] == "test", SEARCHED)
    assert [(r.name, r.members, r.dev) for r in first.models] == [(r.name, r.members, r.dev) for r in second.models]
    assert choices(tmp_path / "sweeps/true", "main") == choices(tmp_path / "sweeps/changed", "main")
    assert {row.kind for row in first.models} == {"space", "early_fusion", "late_fusion"}
    assert first.winner.test.values != second.winner.test.values
    rows = [row for table in first.tables if table.name.endswith("autoencoder") for row in table.rows]
    assert rows
    assert not any("test" in column for row in rows for column in row)


def test_changing_an_outer_folds_test_labels_changes_none_of_its_choices(both, tmp_path):
    def with_folds(row):
        kept = {key: value for key, value in noisy_with_splits(row).items() if key != "split"}
        return kept | {"fold": int(row["speaker"][-2:]) % 2 + 1}

    both(with_folds, lambda row: row["fold"] == "1", {s: SEARCHED[s] for s in ("autoencoder", "functionals")}, cv=2)
    true, changed = (tmp_path / "sweeps" / name for name in ("true", "changed"))
    assert choices(true, "fold-1") == choices(changed, "fold-1")
    assert Path("winner") in {path.parent for path in choices(true, "fold-1")[1]}
    assert choices(true, "fold-2") != choices(changed, "fold-2")
