"""What an audit found."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from abm._io.files import atomically
from abm._numerics.arrays import plain
from abm.experiments.audit.report import audit_page
from abm.results.locks import claim_folder
from abm.tables import write_csv

FORMAT = 1
TABLES = ("summary", "features", "groups", "alternatives", "movers")
SHOWN = ("play", "cost", "approved", "moved", "false_approval", "false_rejection", "objective")


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """What `abm.audit` returns. In its tables, `cost` is the multiplier of every cost of gaming.

    Args:
        summary: A row for honest play, and one for each cost.
        features: A row for each movable feature and cost.
        groups: The summary's rows for each group.
        alternatives: The summary's rows for each alternative, on rows that it was not fitted on.
        movers: A row for each cost and each person who games: their true and reported features.
        rules: For each alternative, a dict of its `model`, `method`, `cutoff` and `approve`.
        facts: What was audited, and under which assumptions.
        notes: What a reader should know, such as why an alternative is missing.

    Example:
        from sklearn.tree import DecisionTreeClassifier

        loans = abm.example_loans(500)
        model = DecisionTreeClassifier(max_depth=3).fit(loans[["savings"]], loans["repaid"])
        found = abm.audit(model, loans, {"savings": 0.1})
        found.summary[["play", "cost", "approved"]]
        found.report("audit.html")
    """

    summary: pd.DataFrame
    features: pd.DataFrame
    groups: pd.DataFrame
    alternatives: pd.DataFrame
    movers: pd.DataFrame
    rules: Mapping[str, Mapping[str, Any]]
    facts: Mapping[str, Any]
    notes: tuple[str, ...]

    def report(self, path: str | Path) -> Path:
        """Write a page to `path` that works offline and holds nobody's record."""
        tables = {name: getattr(self, name) for name in TABLES}
        return audit_page(tables, self.facts, self.notes).write(path)

    def save(self, folder: str | Path) -> None:
        """Write the report, and each table as a CSV file, to a new or empty `folder`."""
        with claim_folder(folder):
            write_audit(self, Path(folder))

    def __repr__(self) -> str:
        table = self.summary[list(SHOWN)].dropna(axis="columns", how="all")
        lines = [f"Audit of {self.facts['model']} on {self.facts['rows']:,} rows"]
        lines.append(table.to_string(index=False, na_rep="", float_format="{:.3g}".format))
        return "\n".join([*lines, *self.notes, *self.facts.get("refusals", {}).values()])


def write_audit(audit: Audit, folder: Path) -> None:
    """Into a `folder` that has been claimed."""
    for name in TABLES:
        if len((table := getattr(audit, name)).columns):
            write_csv(table, folder / f"{name}.csv")
    with atomically(folder / "audit.json") as draft:
        about = {"format": FORMAT, **audit.facts, "notes": audit.notes}
        draft.write_text(json.dumps(plain(about), indent=2), encoding="utf-8")
    audit.report(folder / "report.html")
