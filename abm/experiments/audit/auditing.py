"""`audit`: from a model and a table to an `Audit`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from abm import tables
from abm._numerics.blocks import computing
from abm.core.estimators import steps_of
from abm.core.fitted import Fitted
from abm.errors import InputError, require_count, unknown
from abm.experiments.audit import arguments, measures
from abm.experiments.audit.agents import agents_of
from abm.experiments.audit.alternatives import MOST_ALTERNATIVES, Alternatives
from abm.experiments.audit.applicants import Applicants, Play, Rule
from abm.experiments.audit.movable import Movable
from abm.experiments.audit.notes import notes_on
from abm.experiments.audit.outcomes import outcomes_of
from abm.experiments.audit.reading import read_rows, require_known_categories
from abm.experiments.audit.result import Audit, write_audit
from abm.results.disclosure import FEWEST
from abm.results.locks import claim_folder

COSTS = (0.25, 0.5, 1.0, 2.0, 4.0)
SIGNS = {"above": 1, "below": -1}


def audit(
    model: Any,
    data: tables.Source,
    moves: Mapping[str, Movable | float],
    *,
    cutoff: float | None = None,
    approve: str = "above",
    outcome: str | None = None,
    group: str | None = None,
    costs: Iterable[float] = COSTS,
    loss: float | None = None,
    value: str | None = None,
    features: Sequence[str] | None = None,
    method: str | None = None,
    label: Any = None,
    alternatives: bool = True,
    seed: int = 0,
    out: str | Path | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Audit:
    """Play everybody in a table against a fitted model, honestly and gaming it at several costs.

    Args:
        model: A fitted estimator or pipeline, as in scikit-learn. It is not changed.
        data: A DataFrame or a file, with honest rows as the model takes them.
        moves: For each feature that people can change, an `abm.Movable` or just its `cost`.
        cutoff: The prediction that is just approved. For a probability it is 0.5 by default.
        approve: "above" the cutoff; or "below" it, for a model of risk.
        outcome: The column that the model predicts. It may have gaps. Without it there are no
            errors, objective or alternatives.
        group: A column by which to break the results down.
        costs: The numbers by which to multiply every cost, in turn. Alternatives are tuned at the
            one that is nearest to 1, as a ratio.
        loss: What approving somebody unqualified loses, where anybody else earns 1. By default it
            is the loss at which a cutoff on a probability breaks even, or else 1.
        value: In place of `loss`, a column with what approving each row earns.
        features: The model's columns in order, if it was fitted on an array. By default they are
            all but the outcome and any other that is named here.
        method: The model's method to call. By default `predict_proba` if it has one, or `predict`.
        label: The class whose probability is the prediction. By default, the last.
        alternatives: Whether to fit and score other rules, which takes most of the time.
        seed: Decides which rows fit the alternatives, and which score them.
        out: A new or empty folder for the tables and the report.
        progress: A function that is told the step at work, the steps done and their total.

    Returns:
        An `abm.Audit`.

    Example:
        from sklearn.linear_model import LogisticRegression

        loans = abm.example_loans(500)
        model = LogisticRegression().fit(loans[["income", "savings"]], loans["repaid"])
        moves = {"savings": abm.Movable(0.25, direction="up")}
        abm.audit(model, loans, moves, cutoff=0.7, outcome="repaid", costs=[1]).alternatives
    """
    movable, multipliers = arguments.movables(moves), arguments.multipliers(costs)
    require_count("seed", seed, least=0)
    if approve not in SIGNS:
        raise unknown("side to approve", str(approve), SIGNS)
    own_costs = [how.cost for how in movable.values() if isinstance(how.cost, str)]
    others = [name for name in (outcome, value, *own_costs) if name is not None]
    arguments.require_fitted(model)
    features = getattr(model, "feature_names_in_", None) if features is None else features
    table = read_rows(data, model, features, [*movable, *others], outcome, group)
    if len(table) < FEWEST:
        raise InputError(f"An audit needs at least {FEWEST} rows; the table has {len(table)}.")
    if features is None:
        features = arguments.unnamed_features(model, table, others, group)
    policy = Fitted(model, features, data=table, method=method, label=label, rescale=True)
    require_known_categories(model, table)
    rule = Rule(policy, arguments.cutoff_for(cutoff, policy), SIGNS[approve])
    known = outcomes_of(table, rule, outcome, loss, value)
    groups = arguments.group_labels(table, group)
    compares = alternatives and outcome is not None
    step = _stepper(progress, len(multipliers) + 2 * MOST_ALTERNATIVES * compares)

    with claim_folder(out) as folder, computing():
        everyone = Applicants(
            agents_of(policy, table, movable, known.worth), known.qualified, known.target
        )
        plays: dict[float | None, Play] = {None: everyone.play(rule, None)}
        for cost in multipliers:
            step(f"gaming at cost × {cost:g}")
            plays[cost] = everyone.play(rule, cost)
        summary = measures.summary(plays, known.qualified)
        by_feature = measures.by_feature(plays, known.qualified, policy, list(movable))
        searched = everyone.needs_search(rule, min(multipliers))
        facts = {
            "model": type(steps_of(model)[-1]).__name__,
            "rows": len(table),
            "cutoff": rule.cutoff,
            "approve": approve,
            "responses": "searched" if searched else "exact",
            "outcome": outcome,
            "label": _label(policy),
            "loss": known.loss,
            "value": value,
            "moves": {name: asdict(how) for name, how in movable.items()},
            "categories": list(policy.categories),
        }
        notes = notes_on(summary, plays, known.qualified, policy, movable)
        rules, compared = dict[str, Rule](), pd.DataFrame()
        if compares:
            tuned_at = measures.central_cost(summary)
            central = by_feature[by_feature["cost"] == tuned_at]
            gamed = central.sort_values("movers", ascending=False, kind="stable")["feature"]
            rivals = Alternatives(rule, everyone, gamed, tuned_at, seed, searched)
            rules, compared = rivals.compare(multipliers, step)
            notes += rivals.notes
            facts |= {"seed": seed, "tested": len(rivals.test), "refusals": rivals.refusals}
        found = Audit(
            summary,
            by_feature,
            measures.by_group(plays, known.qualified, groups),
            compared,
            measures.movers(plays, policy, list(movable), table.index),
            {name: _described(each) for name, each in rules.items()},
            facts,
            tuple(notes),
        )
        if folder:
            write_audit(found, folder)
    return found


def _label(policy: Fitted) -> str | None:
    """The class whose probability is the prediction, if it is one."""
    classes = getattr(policy.model, "classes_", ())
    return (
        str(classes[policy.column]) if len(classes) and policy.method == "predict_proba" else None
    )


def _stepper(progress: Callable[[str, int, int], None] | None, total: int) -> Callable[[str], Any]:
    """A function that reports the start of each step in turn, given its label."""
    done = iter(range(total))
    return lambda label: progress and progress(label, next(done, total), total)


def _described(rule: Rule) -> dict[str, Any]:
    found = {"model": rule.policy.model, "method": rule.policy.method, "cutoff": rule.cutoff}
    return found | {"approve": "above" if rule.sign > 0 else "below"}
