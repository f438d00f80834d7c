"""A study's constraints: from text such as `approvals >= 0.6` to a scenario's own `Statistic` and
`Bound`, and from people to each statistic's value."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.core.allocation import Allocation
from abm.core.statistics import Bound, Mean, Statistic
from abm.errors import InputError, unknown
from abm.study.people import fold
from abm.study.settings import Settings

MEANINGS = {
    "approvals": "the share of people who are approved",
    "losses": "the share of the approved on whom the objective is negative",
    "outcome": "the mean outcome of those who are not refused",
    "treatment": "the mean treatment",
}
VISIBLE = {"report", "opted_out", "rule", "score", "treatment", "outcome", "value"}
"""What a `Mean` of the user's own can ask of real people."""
SMALLEST_GROUP = 30
"""A group with fewer people is left out of a `gap`, which its noise would otherwise decide."""

_CONSTRAINT = re.compile(r"(.+?)\s*(>=|<=|≥|≤)\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*(%?)", re.I)
_TERM = r"(\w+)\s*(?:\[\s*([^\]]+?)\s*\])?"


@dataclass(frozen=True)
class Limit:
    """A `bound` on a `statistic`, or on its `gap`: the highest group's value less the lowest's."""

    name: str
    statistic: Statistic
    bound: Bound
    meaning: str = ""
    gap: bool = False

    @property
    def needs_outcomes(self) -> bool:
        return any(mean.needs & {"outcome", "value"} for mean in self.statistic.means)

    @property
    def needs_groups(self) -> bool:
        return self.gap or any(mean.group for mean in self.statistic.means)

    @property
    def ends(self) -> list[float]:
        """The bound's finite ends."""
        return [end for end in (self.bound.low, self.bound.high) if math.isfinite(end)]

    def linearised(self, people: Any) -> Array:
        """A number for each of the observed `people`, whose mean is the statistic's value and whose
        spread gives its error. NaN if there is nobody to take it over."""
        statistic = self._widest(people) if self.gap else self.statistic
        if statistic is None or (self.needs_groups and people.group is None):
            return np.full(len(people), np.nan)
        return statistic.linearised({mean: _terms(mean, people) for mean in statistic.means})

    def value(self, people: Any) -> float:
        return float(self.linearised(people).mean())

    def require_measurable(self, people: Any) -> None:
        """Refuse `people` among whom the statistic cannot be taken."""
        if self.needs_groups and people.group is None:
            raise InputError(f"The constraint on {self.name} needs the column of groups.")
        for group in filter(None, (mean.group for mean in self.statistic.means)):
            if not (people.group == fold(group)).any():
                found = unknown("group", group, sorted(set(people.group) - {""})[:20])
                raise InputError(f"In the constraint on {self.name}: {found}")
        if not np.isfinite(self.linearised(people)).all():
            whom = f"no group of {SMALLEST_GROUP} people or more" if self.gap else "nobody"
            raise InputError(
                f"The constraint on {self.name} cannot be measured, as this wave has {whom} to take"
                " it over. Check the results, or take the constraint out of study.toml."
            )

    def _widest(self, people: Any) -> Statistic | None:
        found = []
        for group in sorted(set(() if people.group is None else people.group) - {""}):
            (mean,) = self.statistic.within(group).means
            values, counted = _terms(mean, people)
            if counted.sum() >= SMALLEST_GROUP:
                found.append((values[counted].mean(), group, mean))
        return max(found)[2] - min(found)[2] if found else None


def split(constraint: object) -> tuple[str, Bound]:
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


def spelt(name: str, bound: Bound) -> list[str]:
    """A `bound` as constraints, one for each of its ends."""
    if not isinstance(bound, Bound):
        raise InputError(f"The constraint on {name} must be an abm.Bound; got {bound!r}.")
    ends = ((">=", bound.low), ("<=", bound.high))
    return [f"{name} {sign} {float(end)!r}" for sign, end in ends if math.isfinite(end)]


def parse_limits(
    settings: Settings, allocation: Allocation, defined: Callable[[str], Any]
) -> list[Limit]:
    """One limit for each statistic that the settings bound. `defined` finds a user's own."""
    limits: dict[str, Limit] = {}
    for text, bound in map(split, settings.constraints or ()):
        limit = (
            own(text, defined(text), bound) if ".py:" in text else _named(text, allocation, bound)
        )
        if limit.name in limits:
            other = limits[limit.name].bound
            both = Bound(low=max(bound.low, other.low), high=min(bound.high, other.high))
            limit = replace(limit, bound=both)
        if limit.needs_groups and not settings.group:
            raise InputError(f"The constraint on {text} needs `group`, the column of groups.")
        limits[limit.name] = limit
    return list(limits.values())


def _named(text: str, allocation: Allocation, bound: Bound) -> Limit:
    if found := re.fullmatch(r"gap\(\s*(\w+)\s*\)", text):
        mean = _mean(found[1], allocation, by_group=True)
        meaning = f"the largest difference between two groups in {MEANINGS[found[1]]}"
        return Limit(f"gap({found[1]})", mean, bound, meaning, gap=True)
    found = re.fullmatch(rf"{_TERM}(?:\s*[-−]\s*{_TERM})?", text)
    if found is None:
        raise InputError(
            f"'{text}' is no statistic. Write one such as approvals, approvals[north],"
            " approvals[north] - approvals[south], gap(approvals), or file.py:name."
        )
    terms = [(name, group) for name, group in (found.group(1, 2), found.group(3, 4)) if name]
    first, *others = (_mean(name, allocation, group=group) for name, group in terms)
    end = bound.low if math.isfinite(bound.low) else bound.high
    if terms[0][0] in ("approvals", "losses") and abs(end) > 1:
        raise InputError(f"{text} is a share: bound it from 0 to 1, or write a percentage as 60%.")
    return Limit(
        " - ".join(name + f"[{group}]" * bool(group) for name, group in terms),
        first - others[0] if others else first,
        bound,
        ", less ".join(MEANINGS[name] + f" in {group}" * bool(group) for name, group in terms),
    )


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


def own(reference: str, statistic: Any, bound: Bound) -> Limit:
    """A limit on a user's `statistic`, which `reference` names."""
    if not isinstance(statistic, Statistic):
        raise InputError(f"{reference} must be an abm.Mean, or arithmetic on means.")
    name = reference.rpartition(":")[2].removeprefix("statistic_")
    for need in hidden(statistic):
        raise InputError(
            f"The statistic '{name}' needs `{need}`, which a study cannot see. Give constraints of"
            " your own."
        )
    return Limit(name, statistic, bound, "a statistic of your own")


def hidden(statistic: Statistic) -> list[str]:
    """What `statistic` needs that real people do not show."""
    needs = {need for mean in statistic.means for need in mean.needs} - VISIBLE
    return sorted(needs) + ["neighbours"] * any(mean.network for mean in statistic.means)


def _terms(mean: Mean, people: Any) -> tuple[Array, Array]:
    """Each person's number, and whether it counts."""

    def of(measure: Any) -> Array:
        found = measure(lambda name: getattr(people, name))
        return np.broadcast_to(np.asarray(found, float), len(people))

    values = of(mean.of)
    counted = np.isfinite(values)
    if mean.among:
        counted &= of(mean.among) > 0
    if mean.group:
        counted &= people.group == fold(mean.group)
    return values, counted
