from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pages import drawn_texts

import abm
from abm._io.page import Cell, Page, legend, literal, panel, show


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1234567.8, "1,234,568"),
        (999.99, "1000"),
        (-0.123456, "−0.1235"),
        (-0.0, "0"),
        (np.int64(5000), "5,000"),
        (np.nan, "n/a"),
        (None, "n/a"),
        (np.array([1.0, 2.5]), "1, 2.5"),
        ("a-b", "a-b"),
    ],
)
def test_cells_read_well(value, text):
    assert show(value) == text


def test_every_string_is_escaped():
    tag = "<b>&"
    page = Page(tag, tag, {tag: tag})
    page.section(tag, tag)
    page.table(pd.DataFrame({tag: [tag, Cell(tag, tag, shown=tag)]}), tag, folded=tag)
    axes = panel()
    axes.set_title(tag)
    page.figures(axes, caption=tag, key={tag: "#000"})
    html = page.html()
    assert "<b>" not in html
    assert html.count("&lt;b&gt;&amp;") == 17


@settings(max_examples=8)
@given(st.text(r"$\_^{}<&a", min_size=1, max_size=8))
@example("_hidden")
@example(r"$\frac$")
@example(r"a\$b$")
@example("価格")
def test_a_name_is_drawn_as_it_is(name):
    axes, page = panel(), Page("")
    axes.set_xlabel(literal(name))
    legend(axes, {name: axes.plot([0, 1])[0]})
    page.figures(axes)
    assert drawn_texts(page.html()).count(name) == 2


def test_control_characters_do_not_break_a_figure():
    axes, page = panel(), Page("")
    axes.set_xlabel(literal("a\x00b"))
    page.figures(axes)
    assert "a b" in drawn_texts(page.html())


def test_a_page_replaces_a_page_but_nothing_else():
    Page("first").write("new/page.html")
    assert "second" in Page("second").write("new/page.html").read_text(encoding="utf-8")
    Path("notes.html").write_text("mine")
    with pytest.raises(abm.InputError, match="not overwritten"):
        Page("").write("notes.html")
    assert Path("notes.html").read_text() == "mine"
    with pytest.raises(abm.InputError, match="is a folder"):
        Page("").write("new")
