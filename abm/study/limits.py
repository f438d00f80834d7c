"""A bound on a statistic, and measuring that statistic on real people."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.core.statistics import Bound, Mean, Statistic
from abm.errors import InputError, unknown
from abm.study.people import fold

SMALLEST_GROUP = 30
"""A group with fewer people is left out of a `gap`, which its noise would otherwise decide."""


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
