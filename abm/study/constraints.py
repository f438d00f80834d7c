"""A study's constraints as text, such as `approvals >= 0.6`, and the `Limit` that each means."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.core.allocation import Allocation
from abm.core.statistics import Bound, Mean, Statistic
from abm.errors import InputError, unknown
from abm.study.limits import Limit
from abm.study.settings import Settings
from abm.study.user_code import UserCode, is_code

MEANINGS = {
    "approvals": "the share of people who are approved",
    "losses": "the share of the approved on whom the objective is negative",
    "outcome": "the mean outcome of those who are not refused",
    "treatment": "the mean treatment",
}
VISIBLE = {"report", "opted_out", "rule", "score", "treatment", "outcome", "value"}
"""What a `Mean` of the user's own can ask of real people."""

_CONSTRAINT = re.compile(r"(.+?)\s*(>=|<=|≥|≤)\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*(%?)", re.I)
_TERM = r"(\w+)\s*(?:\[\s*([^\]]+?)\s*\])?"


def split_constraint(constraint: object) -> tuple[str, Bound]:
    """What a constraint bounds, and how."""
    found = _CONSTRAINT.fullmatch(constraint.strip()) if isinstance(constraint, str) else None
    try:
        value = float(found[3]) / (100 if found[4] else 1) if found else None
    except ValueError:
        value = None
    if found is None or value is None:
        raise InputError(
            f"A constraint reads like 'approvals >= 0.6' or 'losses <= 0.2'; got {constraint!r}."
            " On the command line, put it in quotes."
        )
    return found[1], Bound(low=value) if found[2] in (">=", "≥") else Bound(high=value)


def as_constraints(name: str, bound: Bound) -> list[str]:
    """A `bound` as constraints, one for each of its ends."""
    if not isinstance(bound, Bound):
        raise InputError(f"The constraint on {name} must be an abm.Bound; got {bound!r}.")
    ends = ((">=", bound.low), ("<=", bound.high))
    return [f"{name} {sign} {float(end)!r}" for sign, end in ends if math.isfinite(end)]


def parse_limits(settings: Settings, allocation: Allocation, code: UserCode) -> list[Limit]:
    """One limit for each statistic that the settings bound."""
    limits: dict[str, Limit] = {}
    for text, bound in map(split_constraint, settings.constraints or ()):
        if is_code(text):
            limit = users_limit(text, code.find(text), bound)
        else:
            limit = _built_in(text, allocation, bound)
        if limit.name in limits:
            other = limits[limit.name].bound
            both = Bound(low=max(bound.low, other.low), high=min(bound.high, other.high))
            limit = replace(limit, bound=both)
        if limit.needs_groups and not settings.group:
            raise InputError(f"The constraint on {text} needs `group`, the column of groups.")
        limits[limit.name] = limit
    return list(limits.values())


def _built_in(text: str, allocation: Allocation, bound: Bound) -> Limit:
    """A limit on one of `MEANINGS`: overall, in a group, or between groups."""
    if found := re.fullmatch(r"gap\(\s*(\w+)\s*\)", text):
        mean = _mean(found[1], allocation, by_group=True)
        meaning = f"the largest difference between two groups in {MEANINGS[found[1]]}"
        limit = Limit(f"gap({found[1]})", mean, bound, meaning, gap=True)
    elif found := re.fullmatch(rf"{_TERM}(?:\s*[-−]\s*{_TERM})?", text):
        terms = [(name, group) for name, group in (found.group(1, 2), found.group(3, 4)) if name]
        first, *others = (_mean(name, allocation, group=group) for name, group in terms)
        limit = Limit(
            " - ".join(name + f"[{group}]" * bool(group) for name, group in terms),
            first - others[0] if others else first,
            bound,
            ", less ".join(MEANINGS[name] + f" in {group}" * bool(group) for name, group in terms),
        )
    else:
        raise InputError(
            f"'{text}' is no statistic. Write one such as approvals, approvals[north],"
            " approvals[north] - approvals[south], gap(approvals), or file.py:name."
        )
    if found[1] in ("approvals", "losses") and any(abs(end) > 1 for end in limit.ends):
        raise InputError(f"{text} is a share: bound it from 0 to 1, or write a percentage as 60%.")
    return limit


def _mean(name: str, allocation: Allocation, **whose: Any) -> Mean:
    if name not in MEANINGS:
        advice = "A bound on a weight is fixed when a study begins."
        raise InputError(f"{unknown('statistic', name, MEANINGS)} {advice}")
    if name == "approvals" and not allocation.levels:
        raise InputError("approvals needs a threshold or a capacity. Bound `treatment` instead.")

    def approved(treatment: Array) -> Array:
        return treatment != (allocation.levels[0] if allocation.levels else np.nan)

    def lost(value: Array) -> Array:
        return np.where(np.isnan(value), np.nan, value < 0)

    if name in ("approvals", "treatment"):
        return Mean(approved if name == "approvals" else "treatment", **whose)
    return Mean(lost if name == "losses" else "outcome", among=approved, **whose)


def users_limit(reference: str, statistic: Any, bound: Bound) -> Limit:
    """A limit on a user's `statistic`, which `reference` names."""
    if not isinstance(statistic, Statistic):
        raise InputError(f"{reference} must be an abm.Mean, or arithmetic on means.")
    name = reference.rpartition(":")[2].removeprefix("statistic_")
    for need in hidden_needs(statistic):
        raise InputError(
            f"The statistic '{name}' needs `{need}`, which a study cannot see. Give constraints of"
            " your own."
        )
    return Limit(name, statistic, bound, "a statistic of your own")


def hidden_needs(statistic: Statistic) -> list[str]:
    """What `statistic` needs that real people do not show."""
    needs = {need for mean in statistic.means for need in mean.needs} - VISIBLE
    return sorted(needs) + ["neighbours"] * any(mean.network for mean in statistic.means)
