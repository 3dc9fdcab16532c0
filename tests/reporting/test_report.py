import re
from xml.etree import ElementTree

import pytest

from raysearch.reporting.report import write_report
from raysearch.tasks import Scale


def report(made):
    write_report(made.results, made.trials, made.folder, made.folder / "report.html")
    return (made.folder / "report.html").read_text(encoding="utf-8")


def plots(made):
    return {file.stem.partition("-")[0] for file in (made.folder / "plots").rglob("*.svg")}


def test_the_report_is_offline_and_users_text_stays_text(made_up, tmp_path):
    made = made_up(tmp_path)
    page = report(made)
    assert page.index(made.results.verdicts[0]) < page.index("<table")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "&lt;b&gt;fear" in page
    assert not any(text in page for text in ("<b>fear", "<script", "<i>x", "hunter2"))
    assert "40 <small>of 120</small>" in page
    assert plots(made) == {"attention", "confusion", "history", "importances", "robustness", "tradeoff"}
    drawn = ElementTree.parse(tmp_path / "plots/transformer/confusion.svg").getroot().itertext()
    assert set(made.sweep.task.classes) <= set(drawn)


def test_the_same_results_give_the_same_report(made_up, tmp_path):
    made = made_up(tmp_path, Scale(), spaces=["functionals"])
    assert report(made) == report(made)
    assert "scatter" in plots(made)


def test_a_search_alone_says_that_it_has_no_test_score_and_drops_old_plots(made_up, tmp_path):
    made = made_up(tmp_path, Scale(), spaces=["functionals"])
    report(made)
    bare = {"test": None, "robustness": [], "predictions": None, "attention": None, "importances": {}}
    made.results.models = [made.results.winner.model_copy(update=bare)]
    assert "There is no test score" in report(made)
    assert plots(made) == {"history"}


@pytest.mark.parametrize("width", [390, 1440])
def test_the_winner_leads_and_nothing_is_too_wide_or_too_small_to_read(made_up, tmp_path, browser, width):
    made = made_up(tmp_path)
    made.results.winner.bundle = "bundles/transformer"
    report(made)
    page = browser.new_page(viewport={"width": width, "height": 900})
    page.goto((tmp_path / "report.html").as_uri())
    shown = page.inner_text("body")
    assert shown.index("is one model: trial 2") < shown.index("raysearch.load") < shown.rindex("Leaderboard")
    assert all(words in shown for words in ("noise as loud as the sound", "20% cut out in one block", "late fusion"))
    assert "is a weighted mean of the predictions" not in shown  # Other models are folded away.
    assert page.get_by_role("columnheader", name="test uar").first.bounding_box()["x"] < width - 40
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.width >= image.naturalWidth - 1)")
    assert page.evaluate("Math.max(...[...document.images].map(image => image.width))") < 390


def test_one_measurement_has_no_deviation_and_outer_folds_explain_an_empty_cell(made_up, tmp_path):
    made = made_up(tmp_path, spaces=["functionals"])
    for row in (row for model in made.results.models for row in model.robustness):
        row.repeats = 1
    pooled = {"name": "winner", "kind": "selection", "members": {"late-fusion": 1.0}}
    made.results.models.insert(0, made.results.winner.model_copy(update=pooled))
    made.results.sweep.outer_folds, made.results.models[-1].test = 5, None
    page = report(made)
    assert "± 0." not in page
    assert all(
        words in page for words in ("each outer fold&#39;s own winner", "not in every fold", "is a weighted mean")
    )
