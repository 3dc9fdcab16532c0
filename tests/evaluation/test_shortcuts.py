import numpy as np
import pytest
import soundfile
import soxr

from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import read_corpus
from raysearch.evaluation.shortcuts import describe, within_groups


@pytest.fixture
def corpus(tmp_path):
    """Sixty clips of noise. The class `b` differs as the keywords say."""

    def make(rate=16_000, suffix="wav", seconds=0.3, gain=1.0, through=16_000, site="", labels="ab"):
        random, lines = np.random.default_rng(0), ["path,label,site"]
        for at in range(60):
            is_b = at % 2
            noise = random.normal(
                0, random.uniform(0.05, 0.1), round(16_000 * (seconds if is_b else 0.3) + random.integers(800))
            )
            if is_b:
                noise = gain * soxr.resample(soxr.resample(noise, 16_000, through), through, rate)
            name = f"{at}.{suffix if is_b else 'wav'}"
            soundfile.write(tmp_path / name, noise, rate if is_b else 16_000)
            lines.append(f"{name},{labels[is_b]},{site if site and is_b and at > 10 else random.choice(['x', 'y'])}")
        (tmp_path / "t.csv").write_text("\n".join(lines))
        return read_corpus(tmp_path / "t.csv", CorpusOptions(task="classification" if labels == "ab" else "regression"))

    return make


@pytest.mark.parametrize("labels", ["ab", (0.5, 2.5)], ids=["classes", "numbers"])
@pytest.mark.parametrize(
    ("difference", "names"),
    [
        ({}, []),
        ({"rate": 44_100}, ["The sample rate"]),
        ({"suffix": "flac"}, ["The codec"]),
        ({"seconds": 0.5}, ["The duration"]),
        ({"gain": 0.2}, ["The level"]),
        ({"through": 8000, "gain": 1.41}, ["The bandwidth"]),
        ({"site": "clinic"}, ["The column 'site'"]),
    ],
)
def test_whatever_predicts_the_label_is_named_and_nothing_else(corpus, difference, names, labels):
    summary = describe(corpus(**difference, labels=labels))
    assert [shortcut["name"] for shortcut in summary["shortcuts"]] == names
    assert all(f"{name} alone predicts the label" in " ".join(summary["warnings"]) for name in names)


def test_a_model_that_learnt_only_the_shortcut_is_shown_to_guess_within_its_groups(corpus):
    made = corpus(site="clinic")
    outputs = np.array([[1, 2 * (clip.columns["site"] == "clinic")] for clip in made.clips], np.float32)
    (sentence,) = within_groups(made, np.arange(60), outputs, "test")
    assert "uar 0.92" in sentence
    assert "none for clinic (25 clips of one label)" in sentence
    assert "0.50 for x (" in sentence


def test_the_source_of_the_coughs_predicts_their_label(shared):
    found = describe(read_corpus(shared / "data/cough/manifest.csv", strict=False))
    scores = {shortcut["name"]: shortcut["score"] for shortcut in found["shortcuts"]}
    assert scores["The column 'source'"] == pytest.approx(0.7, abs=0.03)
    assert "under different labels" in " ".join(found["warnings"])
