import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.reporting.spreadsheet import read_csv, write_csv


def written(header, rows):
    file = io.StringIO(newline="")
    write_csv(file, header, rows)
    return file.getvalue()


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-1+1", "@SUM(A1)", "\t=1", " =1"])
def test_a_formula_is_written_as_text_in_cells_and_header(text):
    assert written([text], [[text]]) == f"'{text}\n'{text}\n"


def test_numbers_and_plain_text_are_left_alone():
    assert written(["a"], [[-0.5, "-3", -1e-7, "it's", None]]) == "a\n-0.5,-3,-1e-07,it's,\n"


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("'=-+@1.a \t\r\n\",", max_size=5), min_size=1, max_size=5))
def test_reading_gives_back_what_was_written(cells):
    text = written(["=x"], [[cell] for cell in cells])
    assert [row["=x"] for row in read_csv(io.StringIO(text, newline=""))] == cells
