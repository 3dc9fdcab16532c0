import re
from xml.etree import ElementTree

from raysearch.corpus.task import Task
from raysearch.reporting.report import write_report


def report(made):
    write_report(made.results, made.trials, made.folder, made.folder / "report.html")
    return (made.folder / "report.html").read_text(encoding="utf-8")


def plots(made):
    return {file.stem for file in (made.folder / "plots").rglob("*.svg")}


def test_the_report_is_offline_and_users_text_stays_text(made_up, tmp_path):
    made = made_up(tmp_path)
    page = report(made)
    assert page.index(made.results.verdicts[0]) < page.index("<table")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "&lt;b&gt;fear" in page
    assert not any(text in page for text in ("<b>fear", "<script", "<i>x", "hunter2"))
    assert "subsample: 40 of 120 clips" in page
    assert plots(made) == {"attention", "confusion", "history", "importances", "robustness", "tradeoff"}
    drawn = ElementTree.parse(tmp_path / "plots/transformer/confusion.svg").getroot().itertext()
    assert set(made.sweep.task.classes) <= set(drawn)


def test_the_same_results_give_the_same_report(made_up, tmp_path):
    made = made_up(tmp_path, Task("regression"), spaces=["functionals"])
    assert report(made) == report(made)
    assert "scatter" in plots(made)


def test_a_search_alone_says_that_it_has_no_test_score_and_drops_old_plots(made_up, tmp_path):
    made = made_up(tmp_path, Task("regression"), spaces=["functionals"])
    report(made)
    bare = {"test": None, "robustness": [], "predictions": None, "attention": None, "importances": {}}
    made.results.models = [made.results.winner.model_copy(update=bare)]
    assert "There is no test score" in report(made)
    assert plots(made) == {"history"}
