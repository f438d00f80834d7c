"""A scenario's statistics, laid out for the engine: one name for each number, and the order in
which their means can be taken."""

from collections.abc import Mapping, Sequence

from abm.core.statistics import Bound, Mean, Statistic
from abm.errors import InputError, unknown

BY = "__"
"""Joins a statistic to a group in a column's name."""
VIOLATION = "violation_"
"""Begins the name of the column that says how far a statistic lay outside its bound."""
PLACEHOLDER = 0.5
"""Stands for a statistic before any has been taken. As a share it divides nothing by zero."""


class DeclaredStatistics:
    """The statistics that a scenario has `given`, in a population of these `groups`."""

    def __init__(self, given: Mapping[str, Statistic], groups: Sequence[str]) -> None:
        self.named: dict[str, Statistic] = {}
        """One that is taken by group is here once for each, as `NAME__GROUP`."""
        self.by_group: dict[str, list[str]] = {}
        """For each of those, the names that it has there."""
        for name, statistic in given.items():
            if not (isinstance(name, str) and isinstance(statistic, Statistic)):
                raise InputError(f"statistics[{name!r}] must be an abm.Mean; got {statistic!r}.")
            for mean in statistic.means:
                if mean.group is not None and mean.group not in groups:
                    raise unknown("group", str(mean.group), groups)
            if any(mean.by_group for mean in statistic.means):
                self.by_group[name] = [name + BY + group for group in groups]
                self.named |= {name + BY + group: statistic.within(group) for group in groups}
            else:
                self.named[name] = statistic
        self.names = tuple(self.named)
        self.means = tuple(dict.fromkeys(m for each in self.named.values() for m in each.means))
        self.networks = [mean.network for mean in self.means if mean.network]
        self.tell_groups_apart = any(mean.group is not None for mean in self.means)
        given_starts = {mean: mean.start for mean in self.means if mean.start is not None}
        self.starts = {
            name: float(statistic.evaluate(given_starts))
            for name, statistic in self.named.items()
            if given_starts.keys() >= {*statistic.means}
        }
        """What agents expect in period 1, of each statistic whose means all have a `start`."""
        self.placeholders = self.first((PLACEHOLDER,) * len(self.names))

    def known_without(self, *needs: str) -> tuple[Mean, ...]:
        """The means that can be taken before any of `needs` is known."""
        return tuple(mean for mean in self.means if mean.needs.isdisjoint(needs))

    def needing(self, *needs: str) -> list[str]:
        """The statistics that cannot be taken until some of `needs` are known."""
        return [
            name
            for name, statistic in self.named.items()
            if any(mean.needs.intersection(needs) for mean in statistic.means)
        ]

    def first(self, otherwise: Sequence[float]) -> tuple[float, ...]:
        """What agents expect at first: each statistic's `start` if it has one, or `otherwise`."""
        return tuple(
            self.starts.get(n, value) for n, value in zip(self.names, otherwise, strict=True)
        )

    def bounds(self, constraints: Mapping[str, Bound], others: Sequence[str]) -> dict[str, Bound]:
        """`constraints` under the names in `names`, or among the `others` that are public."""
        found: dict[str, Bound] = {}
        for name, bound in constraints.items():
            if not isinstance(bound, Bound):
                raise InputError(f"constraints['{name}'] must be an abm.Bound; got {bound!r}.")
            if name not in (known := [*others, *self.by_group, *self.names]):
                raise unknown("statistic", name, known)
            found |= dict.fromkeys(self.by_group.get(name, [name]), bound)
        return found
