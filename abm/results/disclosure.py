"""What a report may show, given that it will be mailed and that its agents may be real people."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from abm._io.page import without_folders
from abm.results.metrics import violation_columns
from abm.results.plots.choice import GridPoint
from abm.results.sources import bundled_file
from abm.results.tables import RunTables
from abm.scenario.statistics import BY

FEWEST = 10
"""No mean is shown of fewer people than this."""
LONGEST = 80
"""A text of more characters than this may be data."""
OTHERS, LEFT_OUT = "other groups", "(left out)"


def may_be_real(results: RunTables) -> bool:
    """Whether the agents may be rows of a user's table. In doubt, they may."""
    manifest = results.manifest
    own = (it for run in results.runs["settings"] for name, it in run.items() if "." not in name)
    if manifest["data"] or any(map(_holds_table, own)):
        return True
    # A bundled scenario has no data but what it is given, even if it makes up a table.
    if bundled_file(manifest):
        return False
    return not ("synthetic" in results.runs and results.runs["synthetic"].eq(True).all())


def setting(value: Any, results: RunTables, individuals: bool) -> Any:
    """A setting as the page may show it. Without `individuals`, a list is taken to be data if it
    has more than a number for each of the rule's parameters."""
    if isinstance(value, str):
        value = without_folders(value)
        data = len(value) > LONGEST or "\n" in value
    elif isinstance(value, list):
        numbers = all(isinstance(item, int | float) for item in value)
        data = not numbers or len(value) > len(results.manifest["parameters"])
    else:
        data = isinstance(value, dict)
    return LEFT_OUT if data and not individuals else value


def relabelled(chosen: GridPoint, individuals: bool) -> GridPoint:
    """The same runs, with the grid's values as the page may show them, and no two alike. Without
    `individuals`, small groups' violations of a bound become one: the largest."""
    results = chosen.results
    runs, failures = results.runs.copy(), results.failures
    for key, values in results.manifest["grid"].items():
        if not all(isinstance(value, str) for value in values):
            continue
        shown = {text: _grid_value(text, results, individuals) for text in values}
        counts = Counter(shown.values())
        for place, text in enumerate(values, start=1):
            if counts[shown[text]] > 1:
                shown[text] += f" {place}"
        runs[key], failures[key] = runs[key].map(shown), failures[key].map(shown)
    if not individuals:
        runs = _without_small_groups(chosen, runs)
    manifest = results.manifest | {"failures": failures.to_dict("records")}
    point = runs.loc[chosen.runs.index[0], chosen.grid].to_dict()
    return GridPoint(replace(results, runs=runs, manifest=manifest), point)


def people(chosen: GridPoint, agents: pd.DataFrame) -> pd.Series:
    """At least how many people each group's `agents` stand for, under any learner. Rows are drawn
    with replacement, so agents with the same true features count as one."""
    truths = [column for column in agents if column.startswith("true_")]
    distinct = agents.drop_duplicates(["learner", "group", *truths])
    counts = pd.crosstab(distinct["group"], distinct["learner"]).min(axis="columns")
    rows = pd.Series(chosen.results.manifest.get("table_rows", {}), dtype=float)
    return counts.clip(upper=rows.reindex(counts.index))


def large_groups(
    chosen: GridPoint, others: Iterable[str] = (), agents: pd.DataFrame | None = None
) -> list[str]:
    """The groups that may be shown apart, of those of one period's `agents` and some `others`. By
    default the agents are the stored ones.

    Those left out must be many enough together, or else their mean would follow from the rest and
    everybody's. So the smallest of the large groups may have to join them.
    """
    if agents is None and not chosen.stored:
        return []
    sizes = people(chosen, chosen.pooled() if agents is None else agents)
    sizes = sizes.reindex(sizes.index.union(list(others)), fill_value=0).sort_values(kind="stable")
    return shown_apart(sizes)


def shown_apart(sizes: pd.Series) -> list[str]:
    """As `large_groups`, from the groups' `sizes` in rising order."""
    large, small = sizes.index[sizes >= FEWEST], sizes[sizes < FEWEST]
    return list(large[1:] if len(small) and small.sum() < FEWEST else large)


def _without_small_groups(chosen: GridPoint, runs: pd.DataFrame) -> pd.DataFrame:
    named = {column: column.partition(BY) for column in violation_columns(runs) if BY in column}
    large = large_groups(chosen, {group for _, _, group in named.values()}) if named else []
    small: dict[str, list[str]] = {}
    for column, (statistic, _, group) in named.items():
        if group not in large:
            small.setdefault(statistic + BY + OTHERS, []).append(column)
    joined = {name: runs[columns].max(axis="columns") for name, columns in small.items()}
    return runs.drop(columns=[column for each in small.values() for column in each]).assign(
        **joined
    )


def _grid_value(text: str, results: RunTables, individuals: bool) -> str:
    """A grid holds lists and dicts as text."""
    value = text
    if text.startswith(("[", "{")):
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(text)
    return without_folders(str(setting(value, results, individuals)))


def _holds_table(value: Any) -> bool:
    """A setting that JSON could not hold is stored as its class, as in "<DataFrame>"."""
    if isinstance(value, list):
        return any(map(_holds_table, value))
    if isinstance(value, dict):
        return any(isinstance(item, list | dict) or _holds_table(item) for item in value.values())
    return isinstance(value, str) and re.fullmatch(r"<\w+>", value) is not None
