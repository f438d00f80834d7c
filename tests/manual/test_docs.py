"""Every example in the manual runs, page by page, in an empty folder.

A `python` block is executed, or saved if its first line is a comment that names a file. Each `abm`
line of an `sh` block must succeed. Other blocks are only shown.
"""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(text(p))], ids=lambda p: p.name)
def test_examples_run(page, cli):
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(text(page)):
        if language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("abm "):
                    printed = cli(*shlex.split(line, comments=True)[1:])
                    assert printed.code == 0, f"{line}\n{printed.err}"
        elif named := re.match(r"# (\S+\.py)\n", code):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(code, encoding="utf-8")
        else:
            exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []
