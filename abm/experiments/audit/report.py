"""An audit as one page. It shows means alone, and none of fewer than ten people."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from abm._io.page import COLOURS, Cell, Page, literal, panel, show, styled
from abm.experiments.audit.alternatives import GIVEN, REFITTED
from abm.experiments.audit.measures import central_cost
from abm.experiments.audit.wording import (
    best_alternative,
    describe_alternative,
    describe_costs,
    describe_move,
    describe_terms,
    headline,
    verdict,
)
from abm.results.disclosure import FEWEST, shown_apart

SHARES = {
    "approved": "Approved",
    "moved": "Gaming",
    "error": "Wrong decisions",
    "false_approval": "Unqualified who are approved",
    "false_rejection": "Qualified who are rejected",
}
MEANS_OVER = {
    ("qualified",): ["false_rejection", "paid_by_qualified"],
    ("unqualified",): ["false_approval"],
    ("qualified", "unqualified"): ["error", "objective", "objective_se", "change", "change_se"],
}
"""The columns that count some people, and the measures that are means over just those."""
CAPTION = f"± is a standard error. A mean of fewer than {FEWEST} people is not shown."


def audit_page(
    tables: Mapping[str, pd.DataFrame], facts: Mapping[str, Any], notes: Sequence[str]
) -> Page:
    summary, groups, alternatives = (
        _without_means_of_few(tables[name]) for name in ("summary", "groups", "alternatives")
    )
    cost = central_cost(summary)
    side = "at least" if facts["approve"] == "above" else "at most"
    strip = {"model": facts["model"], "people": facts["rows"]}
    strip["approves a prediction of"] = f"{side} {show(facts['cutoff'])}"
    strip["people's best changes are"] = facts["responses"]
    lead = f"{headline(summary)} {verdict(alternatives, cost)}".strip()
    page = Page("Audit of a model under gaming", lead, strip)
    for note in notes:
        page.text(note, warning=True)
    _add_assumptions(page, facts)
    _add_summary(page, summary)
    _add_features(page, tables["features"], cost)
    if len(groups):
        _add_groups(page, groups, cost)
    if len(alternatives):
        _add_alternatives(page, alternatives, cost, facts["tested"])
    return page


def _without_means_of_few(table: pd.DataFrame) -> pd.DataFrame:
    table = table.copy()
    for counts, names in MEANS_OVER.items() if len(table) else ():
        table.loc[table[list(counts)].sum(axis="columns") < FEWEST, names] = math.nan
    return table


def _add_assumptions(page: Page, facts: Mapping[str, Any]) -> None:
    page.section(
        "What is assumed",
        "People know the model, and can dress up the features below. Each person who would be"
        " rejected makes the cheapest change that is approved, if that costs less than an approval"
        " is worth to them, which counts as 1. A change makes nobody more deserving.",
        "These stated costs are assumptions, and are not estimated from the data. So the audit is"
        " repeated with all of them made cheaper or dearer.",
    )
    rows = [
        (name, *describe_move(how, name in facts["categories"]))
        for name, how in facts["moves"].items()
    ]
    page.table(pd.DataFrame(rows, columns=["Feature", "Can be changed", "Stated cost"]))
    page.terms(describe_terms(facts))


def _add_summary(page: Page, summary: pd.DataFrame) -> None:
    page.section(
        "Honest and gamed",
        "These figures are for everybody in the data. Dashed lines show what happens if all are"
        " honest. If the model was fitted on these same people, it will do worse on new ones.",
    )
    drawn = ("approved", "false_approval", "objective")
    page.figures(*(_by_cost({"": summary}, name) for name in drawn if summary[name].notna().any()))
    plays = ["honest" if math.isnan(cost) else f"{cost:g} ×" for cost in summary["cost"]]
    table = _measures(summary, {"Costs": plays}, "Change from honest")
    if summary["missed_high"].max() > 0:
        pairs = zip(summary["missed"], summary["missed_high"], strict=True)
        table["Moves missed"] = [
            _share(share, "" if math.isnan(high) else f"up to {high:.1%}") for share, high in pairs
        ]
    page.table(table, CAPTION)


def _add_features(page: Page, features: pd.DataFrame, cost: float) -> None:
    page.section(
        "What people change",
        f"The share of everybody who change each feature. The table is for {describe_costs(cost)}.",
    )
    lines = dict(tuple(features.groupby("feature", sort=False)))
    page.figures(_by_cost(lines, "moved"), key=_key(lines))
    rows = features[features["cost"] == cost]
    many, known = rows["movers"] >= FEWEST, rows["qualified"] + rows["unqualified"]
    columns = {
        "Feature": rows["feature"],
        "Changed by": rows["moved"].map(_share),
        "Share of those who game": rows["share_of_movers"].where(many).map(_share),
        "Of whom unqualified": (rows["unqualified"] / known).where(known >= FEWEST).map(_share),
        "Their mean change": rows["mean_move"].where(many),
        "Everybody's mean, honest": rows["honest_mean"].where(many),
        "Everybody's mean, gamed": rows["gamed_mean"].where(many),
    }
    page.table(pd.DataFrame(columns))


def _add_groups(page: Page, groups: pd.DataFrame, cost: float) -> None:
    page.section(
        "Who is affected",
        "A fixed cutoff takes nobody's approval away. Gaming hurts the qualified who pay for an"
        " approval that they deserve, and favours groups who can game cheaply. Dashed lines show"
        f" honest play, and the table is for {describe_costs(cost)}.",
    )
    sizes = groups.groupby("group")["people"].first().sort_values(kind="stable")
    if len(shown := shown_apart(sizes)) < len(sizes):
        page.text(
            f"Groups of fewer than {FEWEST} people are left out. If they are fewer than that"
            " together, so is the next smallest, or their figures would follow from the totals."
        )
    if not len(groups := groups[groups["group"].isin(shown)]):
        return
    lines = dict(tuple(groups.groupby("group", sort=False)))
    if len(lines) <= len(COLOURS):
        drawn = (n for n in ("approved", "moved", "false_approval") if groups[n].notna().any())
        page.figures(*(_by_cost(lines, name) for name in drawn), key=_key(lines))
    rows, honest = groups[groups["cost"] == cost], groups[groups["play"] == "honest"]
    first = {"Group": rows["group"].tolist(), "People": rows["people"].tolist()}
    first["Approved if honest"] = honest["approved"].map(_share).tolist()
    page.table(_measures(rows, first, "Change from honest"), CAPTION)


def _add_alternatives(page: Page, alternatives: pd.DataFrame, cost: float, tested: int) -> None:
    lines = dict(tuple(alternatives.groupby("alternative", sort=False)))
    baseline = REFITTED if REFITTED in lines else GIVEN
    page.section(
        "What else could be deployed",
        f"Each alternative is made for {describe_costs(cost)}, and scored on {tested:,} people who"
        " were used neither to fit it nor to choose its cutoff. People game each rule in turn. The"
        " figures show how it fares at other costs, and the table is for"
        f" {describe_costs(cost)}.",
    )
    page.terms({name: describe_alternative(name) for name in lines})
    drawn = ("objective", "approved", "paid_by_qualified")
    page.figures(*(_by_cost(lines, name, honest=False) for name in drawn), key=_key(lines))
    rows, best = alternatives[alternatives["cost"] == cost], best_alternative(alternatives, cost)
    names = [Cell(name, strong=name == best["alternative"]) for name in rows["alternative"]]
    first = {"Rule": names, "Cutoff": rows["cutoff"].tolist()}
    page.table(_measures(rows, first, f"Gain over '{baseline}'"), CAPTION)


def _measures(rows: pd.DataFrame, first: Mapping[str, list[Any]], change: str) -> pd.DataFrame:
    """The columns `first`, and then those measures that are known."""
    columns = dict(first)
    columns |= {
        title: rows[n].map(_share).tolist() for n, title in SHARES.items() if rows[n].notna().any()
    }
    for name, title in (("objective", "Objective"), ("change", change)):
        if rows[name].notna().any():
            pairs = zip(rows[name], rows[f"{name}_se"], strict=True)
            columns[title] = [
                Cell(mean, f"± {show(se, 2)}" if se > 0 else "", shown=show(mean, 3))
                for mean, se in pairs
            ]
    for name, title in (("paid", "Cost paid"), ("paid_by_qualified", "Paid by the qualified")):
        if rows[name].notna().any():
            columns[title] = [Cell(mean, shown=show(mean, 2)) for mean in rows[name]]
    return pd.DataFrame(columns)


def _share(share: float, note: str = "") -> Cell:
    return Cell(share, note, shown="n/a" if math.isnan(share) else f"{share:.1%}")


def _key(lines: Mapping[Any, pd.DataFrame]) -> dict[Any, str]:
    return {name: COLOURS[place % len(COLOURS)] for place, name in enumerate(lines)}


@styled()
def _by_cost(lines: Mapping[Any, pd.DataFrame], measure: str, honest: bool = True) -> Axes:
    """A `measure` against the multiplier of costs, with a dashed line for `honest` play."""
    axes = panel()
    for rows, colour in zip(lines.values(), _key(lines).values(), strict=True):
        gamed = rows[rows["cost"].notna()]
        axes.plot(gamed["cost"], gamed[measure], color=colour, marker="o", markersize=3.5)
        if honest and measure != "moved":
            axes.axhline(rows[measure].iloc[0], color=colour, linestyle="--", linewidth=1)
    titles = SHARES | {
        "objective": "Objective, a person",
        "paid_by_qualified": "Cost paid by the qualified",
    }
    axes.set(xscale="log", xlabel="multiple of the stated costs", title=literal(titles[measure]))
    ticks = gamed["cost"].iloc[:: math.ceil(len(gamed) / 7)]
    axes.set_xticks(ticks, [f"{cost:.3g}" for cost in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    if measure in SHARES:
        axes.yaxis.set_major_formatter(
            PercentFormatter(1, decimals=0 if np.ptp(axes.get_ylim()) > 0.25 else 1)
        )
    return axes
