"""What a scenario's file says of itself: its docstring, with what its names mean. It is not run."""

import ast
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from abm.results.sources import bundled_file, scenario_text
from abm.results.tables import RunTables
from abm.results.wording import one_line

_TERMS = re.compile(r"^Terms:\n((?:(?:[ \t]+.*)?\n?)+)", re.MULTILINE)
_ENTRY = re.compile(r"^([ \t]+)(\S.*?): +(.*(?:\n\1[ \t]+\S.*)*)", re.MULTILINE)
LONGEST_LABEL = 24


@dataclass(frozen=True)
class Description:
    """The docstring's `paragraphs`, and the `terms` that it lists under "Terms:"."""

    paragraphs: list[str] = field(default_factory=list)
    terms: dict[str, str] = field(default_factory=dict)
    tree: ast.Module | None = None

    @classmethod
    def of(cls, results: RunTables) -> "Description":
        """That of the scenario's file as it was run."""
        manifest = results.manifest
        source = scenario_text(results) or ""
        return cls.from_text(source, bundled_file(manifest), bool(manifest["data"]))

    @classmethod
    def from_text(cls, source: str, bundled: Path | None, has_data: bool) -> "Description":
        """The terms of a `bundled` scenario are in bundled.toml. If it `has_data` of the user's,
        its numbered features may mean something else, and go unexplained."""
        tree = None
        with suppress(SyntaxError, ValueError):
            tree = ast.parse(source)
        text = (tree and ast.get_docstring(tree)) or ""
        listing = "".join(_TERMS.findall(text))
        terms = {name: one_line(meaning) for _, name, meaning in _ENTRY.findall(listing)}
        paragraphs = list(filter(None, map(one_line, _TERMS.sub("", text).split("\n\n"))))
        if bundled:
            known = Path(__file__).with_name("bundled.toml").read_text(encoding="utf-8")
            own = tomllib.loads(known).get(bundled.stem, {})
            terms = {n: own[n] for n in own if not (has_data and n.startswith("x_"))} | terms
        return cls(paragraphs, terms, tree)

    def label(self, name: str) -> str:
        """`name` for a title: behind the start of its meaning, if that is short and says more."""
        start = re.split(r"[,.:;]", self.terms.get(name, ""))[0]
        telling = start and len(start) <= LONGEST_LABEL and name.lower() not in start.lower()
        start = (start[:1].lower() + start[1:]).removeprefix("the ")
        return f"{start} ({name})" if telling else name
