"""The examples of the first release's manual run unchanged, page by page, in an empty folder."""

import re
from pathlib import Path

import pytest
from released_data import DATA
from released_manual import commands, examples

ROOT = Path(__file__).parents[2]
MANUAL = DATA / "manual"
PAGES = sorted(page.relative_to(MANUAL).with_suffix(".md") for page in MANUAL.rglob("*.txt"))


def still_shown(released, today):
    """Whether `today` has all the `released` examples, word for word and in order."""
    remaining = iter(today)
    return all(example in remaining for example in released)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, cli):
    released = examples((MANUAL / page).with_suffix(".txt"))
    assert released
    if (ROOT / page).is_file() and still_shown(released, examples(ROOT / page)):
        pytest.skip("Today's page has the same examples, and the test of the docs runs those.")
    names = {"__name__": "__main__"}
    for language, code in released:
        if language == "sh":
            for arguments in commands(code):
                printed = cli(*arguments)
                assert printed.code == 0, f"{arguments}\n{printed.err}"
        elif named := re.match(r"# (\S+\.py)\n", code):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(code, encoding="utf-8")
        else:
            exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize(
    ("today", "shown"), [("ab", True), ("xayb", True), ("ba", False), ("a", False), ("aB", False)]
)
def test_only_a_page_that_keeps_its_examples_is_skipped(today, shown):
    assert still_shown("ab", today) == shown
