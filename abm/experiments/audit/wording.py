"""An audit's findings and assumptions, in words."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from scipy.special import ndtri

from abm._io.page import show
from abm.experiments.audit.alternatives import GIVEN, REFITTED
from abm.experiments.audit.measures import central_cost

DESCRIPTIONS = {
    GIVEN: "The model and cutoff that were audited. It may have been fitted on these same people,"
    " which would flatter it.",
    REFITTED: "The same model and cutoff, fitted on the same people as the alternatives. It is the"
    " fair comparison.",
    "moved cutoff": "The same model, with the cutoff that earns most once people game it.",
    "linear rule": "A weighted sum of the features, fitted to what people could afford to report."
    " Its cutoff is on that sum, so it is not comparable with the others.",
    "anticipating": "The same model, fitted on the reports that gaming would bring, with its own"
    " best cutoff.",
}
DIRECTIONS = {"up": "upwards", "down": "downwards", "both": "either way"}
GROWTH = {"quadratic": "four times", "linear": "twice"}


def describe_costs(cost: float) -> str:
    return "the stated costs" if cost == 1 else f"{cost:g} times the stated costs"


def headline(summary: pd.DataFrame) -> str:
    cost = central_cost(summary)
    honest, gamed = summary.iloc[0], summary[summary["cost"] == cost].iloc[0]
    text = (
        f"At {describe_costs(cost)} of gaming, {gamed.moved:.1%} of people would game the model,"
        f" and approvals would go from {honest.approved:.1%} to {gamed.approved:.1%}."
    )
    if not math.isnan(gamed.objective):
        before, after = show(honest.objective, 3), show(gamed.objective, 3)
        text += f" What its decisions earn would go from {before} to {after} a person."
    return text


def best_alternative(alternatives: pd.DataFrame, cost: float) -> pd.Series:
    """The row that earns most. The model as given competes only if it could not be refitted."""
    rows = alternatives[alternatives["cost"] == cost].set_index("alternative", drop=False)
    rows = rows.drop(GIVEN) if REFITTED in rows.index else rows
    return rows.iloc[rows["objective"].fillna(-math.inf).argmax()]


def verdict(alternatives: pd.DataFrame, cost: float) -> str:
    """Which alternative did best, and whether by more than the best of so many might by chance."""
    if not len(alternatives):
        return ""
    best = best_alternative(alternatives, cost)
    if not best["change"] > 0:
        return "No alternative earns more than the model."
    rivals = len(set(alternatives["alternative"]) - {GIVEN, REFITTED})
    margin = -ndtri(0.025 / rivals) * best["change_se"]  # Bonferroni's, at 95%
    doubt = "" if best["change"] > margin else ", which may be chance"
    model = "the model"
    if REFITTED in set(alternatives["alternative"]):
        model += ", refitted on the same rows,"
    return (
        f"The best alternative, '{best['alternative']}', earns {show(best['change'], 2)} ±"
        f" {show(best['change_se'], 2)} a person more than {model} under gaming{doubt}."
    )


def describe_alternative(name: str) -> str:
    without = "The same model, fitted without what is named, with its own best cutoff."
    return DESCRIPTIONS.get(name, without)


def describe_move(how: Mapping[str, Any], is_category: bool) -> tuple[str, str]:
    """What change is possible and what it costs, from the fields of a `Movable`."""
    way = "to another category" if is_category else DIRECTIONS[how["direction"]]
    for end, words in (("low", "least"), ("high", "most")):
        if how[end] is not None and math.isfinite(how[end]):
            way += f", to at {words} {show(how[end])}"
    if how["values"] is not None:
        way += ", among the values that were listed"
    cost = how["cost"]
    cost = f"each person's '{cost}'" if isinstance(cost, str) else show(cost)
    if is_category or how["shape"] == "fixed":
        return way, f"{cost} for any change"
    growth = GROWTH[how["shape"]]
    return way, f"{cost} for a change of {show(how['per'])}, and {growth} that for twice the change"


def describe_terms(facts: Mapping[str, Any]) -> dict[str, str]:
    terms = {"Gaming": "The share of people who change a feature in order to be approved."}
    if facts["outcome"] is not None:
        earns = f"An approval earns what the column '{facts['value']}' says"
        if facts["value"] is None:
            loss = show(facts["loss"])
            earns = f"Approving somebody qualified earns 1, and anybody else loses {loss}"
        side = "high" if facts["approve"] == "above" else "low"
        terms["Prediction"] = f"The model predicts '{facts['outcome']}'"
        if facts["label"] is not None:
            terms["Prediction"] += f", as the chance that it is '{facts['label']}'"
        terms["Prediction"] += f". People are approved if the prediction is {side} enough."
        terms["Qualified"] = (
            f"Those who deserve approval by their real '{facts['outcome']}': a model that made no"
            " mistakes would approve them. A wrong decision rejects one, or approves anybody else."
        )
        terms["Objective"] = f"What the decisions earn, a person. {earns}. A rejection earns 0."
    paid = "What people spend on gaming, on average and counting those who spend nothing."
    return terms | {"Cost paid": f"{paid} An approval is worth 1."}
