"""An audit as one page. It shows means alone, and none of fewer than ten people."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from abm._io.page import COLOURS, Cell, Page, literal, panel, show, styled
from abm.experiments.audit.alternatives import GIVEN, REFITTED, nearest_to_one
from abm.results.disclosure import FEWEST

SHARES = {
    "approved": "Approved",
    "moved": "Gaming",
    "error": "Wrong decisions",
    "false_approval": "Unqualified who are approved",
    "false_rejection": "Qualified who are rejected",
}


def audit_page(
    tables: Mapping[str, pd.DataFrame], facts: Mapping[str, Any], notes: Sequence[str]
) -> Page:
    summary = tables["summary"]
    cost = nearest_to_one(summary["cost"].dropna().tolist())
    side = "at least" if facts["approve"] == "above" else "at most"
    strip = {"model": facts["model"], "rows": facts["rows"]}
    strip |= {"approves": f"{side} {show(facts['cutoff'])}", "best responses": facts["responses"]}
    page = Page("Audit of a model under gaming", headline(summary), strip)
    for note in notes:
        page.text(note, warning=True)
    _add_summary(page, summary)
    _add_features(page, tables["features"], cost)
    if len(tables["groups"]):
        _add_groups(page, tables["groups"], cost)
    if len(tables["alternatives"]):
        _add_alternatives(page, tables["alternatives"], cost, facts["tested"])
    _add_assumptions(page, facts)
    return page


def headline(summary: pd.DataFrame) -> str:
    cost = nearest_to_one(summary["cost"].dropna().tolist())
    honest, gamed = summary.iloc[0], summary[summary["cost"] == cost].iloc[0]
    text = (
        f"At {_times(cost)}, {gamed.moved:.1%} of people game the model, and approvals go from"
        f" {honest.approved:.1%} to {gamed.approved:.1%}."
    )
    if not math.isnan(gamed.objective):
        text += f" The objective goes from {show(honest.objective, 3)} to {show(gamed.objective, 3)} a person."
    return text


def _times(cost: float) -> str:
    return "the stated costs" if cost == 1 else f"{cost:g} times the stated costs"


def _add_summary(page: Page, summary: pd.DataFrame) -> None:
    page.section(
        "Honest and gamed",
        "Everybody in the table is played once. Each knows the model, and makes the cheapest change"
        " that gets approved if that costs less than the approval is worth. Dashed lines show honest"
        " play.",
    )
    drawn = [name for name in ("approved", "error", "objective") if summary[name].notna().any()]
    page.figures(*(_by_cost({"model": summary}, name) for name in drawn))
    plays = ["honest" if math.isnan(cost) else f"cost × {cost:g}" for cost in summary["cost"]]
    table = _measures(summary, {"Play": plays}, "Change from honest")
    if summary["missed_high"].max() > 0:
        pairs = zip(summary["missed"], summary["missed_high"], strict=True)
        table["Moves missed"] = [
            _share(share, "" if math.isnan(high) else f"up to {high:.1%}") for share, high in pairs
        ]
    page.table(
        table, "± is a standard error. The cost paid is in units of what an approval is worth."
    )


def _add_features(page: Page, features: pd.DataFrame, cost: float) -> None:
    page.section("Features", f"Which features people change. The table is for {_times(cost)}.")
    lines = dict(tuple(features.groupby("feature", sort=False)))
    page.figures(_by_cost(lines, "moved"), key=_key(lines))
    rows = features[features["cost"] == cost]
    many = rows["movers"] >= FEWEST
    columns = {
        "Feature": rows["feature"],
        "Changed by": rows["moved"].map(_share),
        "Share of those who game": rows["share_of_movers"].map(_share),
        "Of whom unqualified": rows["unqualified"].where(many).map(_share),
        "Their mean change": rows["mean_move"].where(many),
        "Honest mean": rows["honest_mean"].where(many),
        "Gamed mean": rows["gamed_mean"].where(many),
    }
    page.table(pd.DataFrame(columns))


def _add_groups(page: Page, groups: pd.DataFrame, cost: float) -> None:
    page.section(
        "Groups",
        "A fixed cutoff takes nobody's approval away. Gaming hurts the qualified who pay for an"
        " approval that they deserve, and favours groups who can game cheaply. The table is for"
        f" {_times(cost)}.",
    )
    if (small := groups["people"] < FEWEST).any():
        page.text(f"Groups of fewer than {FEWEST} people are left out.")
    if not len(groups := groups[~small]):
        return
    lines = dict(tuple(groups.groupby("group", sort=False)))
    if len(lines) <= len(COLOURS):
        drawn = (n for n in ("approved", "moved", "false_approval") if groups[n].notna().any())
        page.figures(*(_by_cost(lines, name) for name in drawn), key=_key(lines))
    rows, honest = groups[groups["cost"] == cost], groups[groups["play"] == "honest"]
    first = {"Group": rows["group"].tolist(), "People": rows["people"].tolist()}
    first["Approved if honest"] = honest["approved"].map(_share).tolist()
    page.table(_measures(rows, first, "Change from honest"))


def _add_alternatives(page: Page, alternatives: pd.DataFrame, cost: float, tested: int) -> None:
    lines = dict(tuple(alternatives.groupby("alternative", sort=False)))
    baseline = REFITTED if REFITTED in lines else GIVEN
    page.section(
        "Alternatives",
        f"Each is chosen for the stated costs, and scored on {tested:,} rows that were used neither"
        " to fit it nor to choose its cutoff. The figures show how it fares if the costs are others."
        f" The table is for {_times(cost)}.",
    )
    if baseline == REFITTED:
        page.text(
            "The model as given may have been fitted on these rows. The fair comparison is with"
            " 'refitted': the same model and cutoff, fitted on the same rows as the alternatives."
        )
    drawn = ("objective", "approved", "paid_by_qualified")
    page.figures(*(_by_cost(lines, name, honest=False) for name in drawn), key=_key(lines))
    rows = alternatives[alternatives["cost"] == cost]
    best = rows["objective"].where(rows["alternative"].ne(GIVEN) | (baseline == GIVEN)).max()
    names = [Cell(row.alternative, strong=row.objective == best) for row in rows.itertuples()]
    first = {"Rule": names, "Cutoff": rows["cutoff"].tolist()}
    page.table(_measures(rows, first, f"Less that of '{baseline}'"), "± is a standard error.")


def _add_assumptions(page: Page, facts: Mapping[str, Any]) -> None:
    page.section(
        "Assumptions",
        "The costs of gaming are assumed, and are not estimated from the table. The table is taken to"
        " be honest, and a change of a feature changes no outcome.",
    )
    if facts["outcome"] is not None:
        page.text(
            f"An approval earns what the column '{facts['value']}' says."
            if facts["value"]
            else f"Approving somebody qualified earns 1, and anybody else loses {show(facts['loss'])}."
        )
    moves = pd.DataFrame(facts["moves"].values(), dtype=object)
    table = moves[["cost", "per", "direction", "shape"]].rename(columns=str.capitalize)
    table.insert(0, "Feature", list(facts["moves"]))
    page.table(table, "An approval is worth 1 to the person.")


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
    for name, title in (("paid", "Cost paid"), ("paid_by_qualified", "By the qualified")):
        if rows[name].notna().any():
            columns[title] = [Cell(mean, shown=show(mean, 2)) for mean in rows[name]]
    return pd.DataFrame(columns)


def _share(share: float, note: str = "") -> Cell:
    return Cell(share, note, shown="" if math.isnan(share) else f"{share:.1%}")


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
    titles = SHARES | {"objective": "Objective", "paid_by_qualified": "Cost paid by the qualified"}
    axes.set(xscale="log", xlabel="multiple of the stated costs", title=literal(titles[measure]))
    ticks = gamed["cost"].iloc[:: math.ceil(len(gamed) / 7)]
    axes.set_xticks(ticks, [f"{cost:.3g}" for cost in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    if measure in SHARES:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes
