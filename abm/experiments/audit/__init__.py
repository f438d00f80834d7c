"""How badly a fitted model would be gamed, who would pay, and what else might be deployed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abm import tables
from abm._numerics.blocks import computing
from abm.core.columns import column_of
from abm.core.estimators import fitted_state, steps_of
from abm.core.fitted import Fitted
from abm.errors import InputError, require_between, require_count, unknown
from abm.experiments.audit import measures
from abm.experiments.audit.alternatives import Alternatives, nearest_to_one
from abm.experiments.audit.applicants import Applicants, Play, Rule, agents_of
from abm.experiments.audit.example import example_loans
from abm.experiments.audit.movable import Movable
from abm.experiments.audit.outcomes import outcomes_of
from abm.experiments.audit.reading import read_rows, require_known_categories
from abm.experiments.audit.result import Audit, write_audit
from abm.results.disclosure import FEWEST
from abm.results.locks import claim_folder
from abm.tables.text import as_text

__all__ = ["Audit", "Movable", "audit", "example_loans"]

COSTS = (0.25, 0.5, 1.0, 2.0, 4.0)
MAX_COSTS, MAX_GROUPS = 100, 100
COUNT_SPAN = 30
"""A column of whole numbers is taken for a count if they span no more than this."""
SIGNS = {"above": 1, "below": -1}
ALTERNATIVES = 7
"""The most that there are, for showing progress."""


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
    movable, multipliers = _movable(moves), _multipliers(costs)
    require_count("seed", seed, least=0)
    if approve not in SIGNS:
        raise unknown("side to approve", str(approve), SIGNS)
    own_costs = [how.cost for how in movable.values() if isinstance(how.cost, str)]
    others = [name for name in (outcome, value, *own_costs) if name is not None]
    if type(steps_of(model)[-1]).__module__.startswith("sklearn.") and not fitted_state(model):
        raise InputError(f"{type(model).__name__} has not been fitted. Fit it first.")
    features = getattr(model, "feature_names_in_", None) if features is None else features
    table = read_rows(data, model, features, [*movable, *others], group)
    if len(table) < FEWEST:
        raise InputError(f"An audit needs at least {FEWEST} rows; the table has {len(table)}.")
    names = _features(model, table, others, group) if features is None else features
    policy = Fitted(model, names, data=table, method=method, label=label, rescale=True)
    require_known_categories(model, table)
    rule = Rule(policy, _cutoff(cutoff, policy), SIGNS[approve])
    known, groups = outcomes_of(table, rule, outcome, loss, value), _groups(table, group)
    compares = alternatives and outcome is not None
    step = _stepper(progress, len(multipliers) + 2 * ALTERNATIVES * compares)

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
        searched = bool(summary["missed_high"].max() > 0)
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
        notes = _notes(summary, known.qualified) + _notes_on_counts(plays, policy, movable)
        rules, compared = {}, pd.DataFrame()
        if compares:
            tuned_at = nearest_to_one(multipliers)
            central = by_feature[by_feature["cost"] == tuned_at]
            gamed = central.sort_values("movers", ascending=False, kind="stable")["feature"]
            rivals = Alternatives(rule, everyone, gamed, tuned_at, seed, searched)
            rules = rivals.rules(step)
            compared, notes = rivals.table(rules, multipliers, step), notes + rivals.notes
            facts |= {"seed": seed, "tested": len(rivals.test), "refusals": rivals.refusals}
            rules = {name: each for name, each in rules.items() if name not in rivals.refusals}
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


def _movable(moves: Mapping[str, Movable | float]) -> dict[str, Movable]:
    if not isinstance(moves, Mapping) or not moves:
        raise InputError(
            "Say which features people can change, as in moves={'savings': abm.Movable(0.25)}."
        )
    return {str(n): how if isinstance(how, Movable) else Movable(how) for n, how in moves.items()}


def _multipliers(costs: Iterable[float]) -> list[float]:
    given = np.ravel(list(costs) if isinstance(costs, Iterable) else costs).tolist()
    for cost in given:
        require_between("A multiplier of costs", cost, 1e-12, 1e12)
    if not 0 < len(given) <= MAX_COSTS:
        raise InputError(f"An audit takes from 1 to {MAX_COSTS} costs; got {len(given)}.")
    return sorted(set(map(float, given)))


def _features(model: Any, table: pd.DataFrame, others: list[str], group: str | None) -> list[str]:
    """For a model that has no names for them. The `group` may be one."""
    count = getattr(model, "n_features_in_", None)
    with_group = [name for name in table if name not in others or name == group]
    for names in (with_group, [name for name in with_group if name != group]):
        if count in (None, len(names)):
            return names
    raise InputError(
        f"The model was fitted on {count} columns without names, and the table has"
        f" {len(with_group)}. List the model's, in order, as `features`."
    )


def _cutoff(cutoff: float | None, policy: Fitted) -> float:
    is_chance = policy.method == "predict_proba"
    if cutoff is None and not is_chance:
        raise InputError(f"The model's {policy.method} gives no probability, so give a `cutoff`.")
    cutoff = 0.5 if cutoff is None else cutoff
    require_between("cutoff", cutoff, *((0, 1) if is_chance else (-math.inf, math.inf)))
    return float(cutoff)


def _label(policy: Fitted) -> str | None:
    """The class whose probability is the prediction, if it is one."""
    classes = getattr(policy.model, "classes_", ())
    return (
        str(classes[policy.column]) if len(classes) and policy.method == "predict_proba" else None
    )


def _groups(table: pd.DataFrame, group: str | None) -> pd.Series | None:
    if group is None:
        return None
    labels = pd.Series(as_text(column_of(table, group)).fill_null("(missing)").to_pylist())
    if (count := labels.nunique()) > MAX_GROUPS:
        raise InputError(
            f"The column '{group}' makes {count:,} groups; the most is {MAX_GROUPS}. Cut it into"
            " bands first."
        )
    return labels


def _stepper(progress: Callable[[str, int, int], None] | None, total: int) -> Callable[[str], Any]:
    done = iter(range(total))
    return lambda label: progress and progress(label, next(done, total), total)


def _notes(summary: pd.DataFrame, qualified: np.ndarray) -> list[str]:
    notes = []
    if summary["missed_high"].max() > 0:
        notes.append(
            "Best responses to this model were searched for, so gaming may be understated. A more"
            f" thorough search on a sample suggests that {summary['missed'].max():.1%} of those who"
            f" would game were missed (at most {summary['missed_high'].max():.1%}, with 95%"
            " confidence)."
        )
    if 0 < (gaps := int(np.isnan(qualified).sum())) < len(qualified):
        notes.append(
            f"{gaps:,} rows have no outcome. Errors, the objective and the alternatives are of the"
            " others alone."
        )
    return notes


def _notes_on_counts(plays: measures.Plays, policy: Fitted, movable: Iterable[str]) -> list[str]:
    """Just past a split at 2.5 is much cheaper than 3, but nobody can report it of a count."""
    notes = []
    for name in (name for name in movable if name not in policy.categories):
        truth, *reports = (play.report[policy.features.index(name)] for play in plays.values())
        is_count = not (truth % 1 > 0).any() and np.nanmax(truth) - np.nanmin(truth) <= COUNT_SPAN
        if is_count and any((report % 1 > 0).any() for report in reports):
            notes.append(
                f"'{name}' holds only whole numbers, but people were allowed to report fractions,"
                " which overstates gaming. If it is a count, list the `values` that it can take."
            )
    return notes


def _described(rule: Rule) -> dict[str, Any]:
    found = {"model": rule.policy.model, "method": rule.policy.method, "cutoff": rule.cutoff}
    return found | {"approve": "above" if rule.sign > 0 else "below"}
