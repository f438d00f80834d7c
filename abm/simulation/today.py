"""What is public about a period. It is filled in as the period goes on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.population import Part
from abm.core.clearing import Clearing
from abm.core.statistics import Mean
from abm.errors import InputError, unknown
from abm.scenario.scenario import Scenario
from abm.scenario.statistics import BY


class Today:
    """The allocation's `clearing`, and the scenario's own statistics as far as they are taken."""

    def __init__(self, world: Scenario, clearing: Clearing = Clearing()) -> None:  # noqa: B008
        self.world, self.clearing = world, clearing
        self.declared: dict[str, float] = {}
        """By name. For one that is taken over neighbours, the mean of everybody's."""
        self.local: dict[str, Array] = {}
        """Those that are taken over neighbours, with a value for each position."""
        self._means: dict[Mean, Any] = {}

    def add(self, means: Mapping[Mean, Any]) -> None:
        """Take in the values of some `means`, and work out each statistic that they complete."""
        self._means |= means
        for name, statistic in self.world.declared.named.items():
            if name not in self.declared and all(m in self._means for m in statistic.means):
                value = statistic.evaluate(self._means)
                if np.ndim(value):
                    self.local[name], value = value, np.nansum(value) / np.isfinite(value).sum()
                self.declared[name] = float(value)

    def lacking(self, means: Sequence[Mean]) -> list[Mean]:
        """Those of `means` that are still to be taken."""
        if len(self.declared) == len(self.world.declared.names):
            return []
        return [mean for mean in means if mean not in self._means]

    @property
    def statistics(self) -> dict[str, float]:
        """All of them by name, the allocation's first."""
        found = dict(zip(self.world.allocation.statistics, self.clearing.public, strict=False))
        if not self.declared:
            return found
        return found | {
            n: self.declared[n] for n in self.world.declared.names if n in self.declared
        }

    def seen_by(self, part: Part, before: tuple[str, ...] = ()) -> Mapping[str, Any]:
        """The statistics as the agents of `part` get them, without any that needs something which
        they are read `before`."""
        declared = self.world.declared
        found = self.statistics
        for name in declared.needing(*before):
            found.pop(name, None)
        own = own_view(self.world, found, {n: v for n, v in self.local.items() if n in found}, part)
        return _Readable(own, (*declared.names, *declared.by_group))


def own_view(
    world: Scenario, statistics: Mapping[str, Any], local: Mapping[str, Array], part: Part
) -> dict[str, Any]:
    """`statistics`, with those of the own neighbours and the own group of the agents of `part`."""
    found = dict(statistics) | {name: values[part.who] for name, values in local.items()}
    for name in world.declared.by_group:
        if (own := name + BY + part.group.name) in found:
            found[name] = found[own]
    return found


class _Readable(dict[str, Any]):
    """Says why a statistic cannot be read."""

    def __init__(self, values: Mapping[str, Any], declared: tuple[str, ...]) -> None:
        super().__init__(values)
        self._declared = declared

    def __missing__(self, name: str) -> Any:
        if name not in self._declared:
            raise unknown("statistic", name, dict.fromkeys([*self, *self._declared]))
        raise InputError(
            f"Today's '{name}' is not known yet where it is read: it is itself a mean of outcomes,"
            f" or of the objective. The last period's is `rule.statistics['{name}']`."
        )
