"""Statistics of the population: numbers that everybody's play determines, and that are public.

A scenario names them. Agents decide on the last period's values; outcomes, the objective and
`carry` can read today's; and a constraint is a `Bound` on one. An allocation's statistics, such as
a cutoff, are public in the same way.
"""

import copy
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from abm._io.signatures import required_names
from abm._numerics.arrays import Array
from abm.core.network import Graph, Network
from abm.errors import InputError, unknown

KNOWN = (
    *("agents", "truth", "report", "manipulation", "cost", "opted_out", "rule", "score"),
    *("treatment", "burden", "outcome", "value"),
)
"""What a `Mean`'s functions can ask for by naming an argument, in the order in which it is
known."""


class Statistic:
    """A `Mean`, or arithmetic on means and numbers."""

    means: tuple["Mean", ...]
    """Those that it is made of."""

    def evaluate(self, found: Mapping["Mean", Any]) -> Any:
        """Its value, given that `found` for each of its `means`."""
        raise NotImplementedError

    def within(self, group: str) -> "Statistic":
        """The same, with each mean that is taken by group taken in this `group`."""
        raise NotImplementedError

    def linearised(self, terms: Mapping["Mean", tuple[Array, Array]]) -> Array:
        """A number for each agent, whose mean over any random part of them is that part's value of
        the statistic, to first order: its value plus the influence function.

        `terms` has, for each of its `means`, each agent's number and whether it counts.
        """
        found, influences = {}, {}
        for mean in self.means:
            values, counted = terms[mean]
            share = counted.mean()
            found[mean] = np.where(counted, values, 0.0).mean() / share if share else mean.default
            influences[mean] = np.where(counted, values - found[mean], 0.0) / (share or 1.0)
        result = np.full(len(counted), self.evaluate(found), dtype=float)
        for mean, influence in influences.items():
            step = 1e-6 * (abs(found[mean]) + np.abs(influence).max() or 1.0)
            above, below = (self.evaluate(found | {mean: found[mean] + s}) for s in (step, -step))
            result += (above - below) / (2 * step) * influence
        return result

    def __add__(self, other: "Statistic | float") -> "Statistic":
        return Arithmetic(operator.add, self, other)

    def __radd__(self, other: float) -> "Statistic":
        return Arithmetic(operator.add, other, self)

    def __sub__(self, other: "Statistic | float") -> "Statistic":
        return Arithmetic(operator.sub, self, other)

    def __rsub__(self, other: float) -> "Statistic":
        return Arithmetic(operator.sub, other, self)

    def __mul__(self, other: "Statistic | float") -> "Statistic":
        return Arithmetic(operator.mul, self, other)

    def __rmul__(self, other: float) -> "Statistic":
        return Arithmetic(operator.mul, other, self)

    def __truediv__(self, other: "Statistic | float") -> "Statistic":
        return Arithmetic(operator.truediv, self, other)

    def __rtruediv__(self, other: float) -> "Statistic":
        return Arithmetic(operator.truediv, other, self)

    def __pow__(self, other: float) -> "Statistic":
        return Arithmetic(operator.pow, self, other)

    def __neg__(self) -> "Statistic":
        return Arithmetic(operator.neg, self)

    def __abs__(self) -> "Statistic":
        return Arithmetic(operator.abs, self)


class Mean(Statistic):
    """The mean over a period's agents of something about each, for a scenario's `statistics`.

    Means can be combined with each other and with numbers, by `+`, `-`, `*`, `/`, `**` and `abs`.

    Args:
        of: A function that gives one number for each agent. Its arguments' names say what it
            needs: `agents` (as `improve` left them), `truth`, `report`, `manipulation`, `cost`,
            `opted_out`, `rule`, `score` (before noise), `treatment`, `burden`, `outcome` or
            `value`. One of those names alone will also do.
        among: A condition, given in the same way. The mean is over those who meet it.
        group: The name of the only group that counts.
        by_group: Whether to take it in each group, as `NAME__GROUP`. An agent who reads `NAME`
            gets its own group's.
        neighbours: A networkx graph with a node for each agent, or a function from the number of
            agents to one. Each agent then gets the mean over its own neighbours.
        start: What agents expect in period 1. By default, its value when nobody manipulates.
        default: Its value when there is nobody to take it over.

    Example:
        approvals = abm.Mean("treatment")

        def missed(group):
            return abm.Mean(
                lambda treatment: 1 - treatment, among=lambda outcome: outcome > 0, group=group
            )

        gap = missed("poor") - missed("rich")
    """

    def __init__(
        self,
        of: str | Callable[..., Any],
        *,
        among: str | Callable[..., Any] | None = None,
        group: str | None = None,
        by_group: bool = False,
        neighbours: Graph | None = None,
        start: float | None = None,
        default: float = math.nan,
    ) -> None:
        if by_group and group is not None:
            raise InputError("A Mean is taken in one `group`, or `by_group`, but not both.")
        self.of, self.among = Measure(of), None if among is None else Measure(among)
        self.group, self.by_group, self.start, self.default = group, by_group, start, default
        self.network = None if neighbours is None else Network(neighbours)
        self.needs = {*self.of.needs, *(self.among.needs if self.among else ())}

    @property
    def means(self) -> tuple["Mean", ...]:  # type: ignore[override]
        """Just this one."""
        return (self,)

    def evaluate(self, found: Mapping["Mean", Any]) -> Any:
        return found[self]

    def within(self, group: str) -> "Mean":
        if not self.by_group:
            return self
        mean = copy.copy(self)
        mean.group, mean.by_group = group, False
        return mean

    def __repr__(self) -> str:
        given = {
            "among": self.among,
            "group": self.group,
            "by_group": self.by_group,
            "neighbours": self.network,
        }
        more = "".join(f", {name}={value!r}" for name, value in given.items() if value)
        return f"Mean({self.of!r}{more})"


class Measure:
    """Something about each agent: a `function` of the things that it `needs`."""

    def __init__(self, given: str | Callable[..., Any]) -> None:
        if not (isinstance(given, str) or callable(given)):
            raise InputError(f"A Mean is of a function, or of a name in {KNOWN}; got {given!r}.")
        self.function = None if isinstance(given, str) else given
        self.needs = (given,) if isinstance(given, str) else required_names(given)
        for name in set(self.needs).difference(KNOWN):
            hint = "An agent's own field is `lambda agents: agents.FIELD`."
            raise InputError(f"{unknown('argument of a Mean', name, KNOWN)} {hint}")

    def __call__(self, look_up: Callable[[str], Any]) -> Any:
        if self.function is None:
            return look_up(self.needs[0])
        return self.function(**{name: look_up(name) for name in self.needs})

    def __repr__(self) -> str:
        return f"<function of {', '.join(self.needs)}>" if self.function else repr(self.needs[0])


class Arithmetic(Statistic):
    """An `operation` on statistics and numbers."""

    def __init__(self, operation: Callable[..., Any], *operands: Statistic | float) -> None:
        for operand in operands:
            if not isinstance(operand, Statistic | Real):
                raise InputError(f"A Mean combines with means and numbers; got {operand!r}.")
        self.operation, self.operands = operation, operands
        parts = (each.means for each in operands if isinstance(each, Statistic))
        self.means = tuple(dict.fromkeys(mean for means in parts for mean in means))

    def evaluate(self, found: Mapping[Mean, Any]) -> Any:
        values = (it.evaluate(found) if isinstance(it, Statistic) else it for it in self.operands)
        return self.operation(*(np.asarray(value, float) for value in values))

    def within(self, group: str) -> "Arithmetic":
        operands = (it.within(group) if isinstance(it, Statistic) else it for it in self.operands)
        return Arithmetic(self.operation, *operands)

    def __repr__(self) -> str:
        return f"{self.operation.__name__}({', '.join(map(repr, self.operands))})"


@dataclass(frozen=True, kw_only=True)
class Bound:
    """The range in which a statistic is to stay, for a scenario's `constraints`.

    Args:
        low: The least that is allowed.
        high: The most.

    Example:
        constraints = {"approvals": abm.Bound(low=0.6), "gap": abm.Bound(low=-0.1, high=0.1)}
    """

    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        numbers = isinstance(self.low, Real) and isinstance(self.high, Real)
        if not (numbers and self.low <= self.high and self.low < math.inf > -self.high):
            raise InputError(f"A Bound needs numbers, with low <= high; got {self}.")

    def violation(self, value: Any) -> Any:
        """How far `value` lies outside the range; 0 within it."""
        return np.maximum(np.maximum(self.low - value, value - self.high), 0.0)
