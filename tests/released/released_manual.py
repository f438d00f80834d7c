"""The examples on a page of the manual."""

import re
import shlex

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each block of a Markdown file, as its language and its code."""
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def commands(code):
    """The arguments of each `abm` line in a shell block."""
    lines = code.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("abm ")]
