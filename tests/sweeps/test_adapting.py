import csv

import numpy as np
import pytest
import soundfile

import raysearch
from raysearch.reporting.spreadsheet import read_csv
from tests.sweeps.corpora import relabel

pytestmark = pytest.mark.usefixtures("without_mlflow")


@pytest.fixture
def manifest(tmp_path):
    """Speakers differ in loudness about as much as the classes do."""
    random, lines = np.random.default_rng(0), ["path,label,speaker"]
    for speaker, level in enumerate(random.permutation(np.linspace(0.06, 0.2, 20))):
        for clip in range(12):
            name = f"s{speaker}_{clip}.wav"
            deviation = level + 0.06 * (clip % 2) + random.normal(0, 0.005)
            soundfile.write(tmp_path / name, random.normal(0, deviation, 4000), 16_000)
            lines.append(f"{name},{['calm', 'loud'][clip % 2]},s{speaker}")
    (tmp_path / "levels.csv").write_text("\n".join(lines))
    return tmp_path / "levels.csv"


def test_adapting_is_advised_can_be_added_later_and_reaches_every_use_of_the_model(
    running_ray, manifest, toy_space, tmp_path, command
):
    (tmp_path / "grid.yaml").write_text("gain: [0]")
    options = {
        "spaces": [toy_space()],
        "augment": False,
        "workdir": tmp_path,
        "robustness_grid": tmp_path / "grid.yaml",
    }
    plain = raysearch.sweep(manifest, search_only=True, **options)
    assert "add --adapt-to-speaker" in " ".join(plain.advice)
    winner = raysearch.sweep(manifest, adapt_to_speaker=True, **options).winner
    assert winner.dev.values["uar"] > plain.winner.dev.values["uar"] + 0.1
    assert winner.robustness[0].mean == pytest.approx(winner.test.values)
    assert raysearch.evaluate("levels", manifest, workdir=tmp_path)[0].values == pytest.approx(winner.test.values)

    saved = list(read_csv((tmp_path / "sweeps/levels" / winner.predictions).open(newline="")))
    files, expected = [tmp_path / clip["path"] for clip in saved], [float(clip["p(loud)"]) for clip in saved]
    made = raysearch.load("levels", workdir=tmp_path).predict(files, speakers=[clip["speaker"] for clip in saved])
    assert [each.probabilities["loud"] for each in made] == pytest.approx(expected, abs=1e-4)
    for more, is_adapted in {("--speaker-pattern", "^(s[0-9]+)_"): True, (): False}.items():
        done = command("predict", "levels", *files, *more, "--workdir", tmp_path)
        printed = [float(row["p(loud)"]) for row in csv.DictReader(done.stdout.splitlines())]
        assert (printed == pytest.approx(expected, abs=1e-4), "have none" not in done.stderr) == (is_adapted,) * 2


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda row: row | {"speaker": row["speaker"] + row["label"]}, "most speakers have only one label"),
        (lambda row: {"path": row["path"], "label": row["label"]}, "names no speakers"),
    ],
)
def test_adapting_is_refused_where_it_would_erase_the_label_or_has_no_speakers(manifest, tmp_path, change, reason):
    table = relabel(manifest, tmp_path / "changed.csv", change)
    with pytest.raises(raysearch.RaysearchError, match=reason):
        raysearch.sweep(table, spaces=["functionals"], adapt_to_speaker=True, workdir=tmp_path)
