"""Which reports are open to an agent."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.costs import per_feature
from abm.errors import InputError, require_between, require_count, unknown

MAX_COMBINATIONS = 10_000
MAX_GRID = 256

type Feature = str | int
"""A name from the policy's `features`, or a position from 0."""


@dataclass(frozen=True, eq=False)
class Moves:
    """Limits on a report, for `Agent.moves` to return. The truth is open even if it breaks them.

    Args:
        low: The least that can be reported: a number, a column with one value per agent, a list
            with one of those for each feature, or a dict from some features to theirs.
        high: The most, likewise.
        fixed: Features that cannot change, by name or position.
        discrete: A dict from some features to the values that they can take. A `Fitted` policy's
            categories can take any of theirs, unless they are listed here.
        budget: The most that Σ prices · (report − truth) may come to: a number, or a column.
        prices: Of each feature, given as `low` is.
        grid: Into how many equal parts a numerical search cuts a feature that has both bounds.

    Example:
        abm.Moves(low={"debt": 0}, fixed="age", discrete={"has_car": [0, 1]})
    """

    low: Any = -math.inf
    high: Any = math.inf
    fixed: Feature | Sequence[Feature] = ()
    discrete: Mapping[Feature, Collection[Any]] = field(default_factory=dict)
    budget: Any = None
    prices: Any = 1.0
    grid: int = 16

    def __post_init__(self) -> None:
        require_count("grid", self.grid)
        require_between("grid", self.grid, 1, MAX_GRID)
        if not isinstance(self.discrete, Mapping):
            raise InputError("discrete maps features to their values, as in {'car': [0, 1]}.")
        if (count := math.prod(map(len, self.discrete.values()))) > MAX_COMBINATIONS:
            raise InputError(
                f"The discrete features have {count:,} combinations, and at most"
                f" {MAX_COMBINATIONS:,} are tried. Treat those with many values as continuous."
            )

    def bounds(self, names: Sequence[str], shape: tuple[int, int]) -> tuple[Array, Array] | None:
        """`low` and `high` for the features `names`, to broadcast over the `shape` (features,
        agents). None if neither is given."""
        low = _spread_over("low", self.low, -math.inf, shape, names)
        high = _spread_over("high", self.high, math.inf, shape, names)
        if np.isnan(low).any() or np.isnan(high).any():
            raise InputError("A bound in Moves is NaN. Use an infinite one for no bound.")
        if (crossed := low > high).shape[-1:] in ((), (1,)) and shape[1] > 1 and crossed.any():
            raise InputError(f"Moves needs low <= high; got {self.low} and {self.high}.")
        if (low == -math.inf).all() and (high == math.inf).all():
            return None
        return low, high

    def spending(self, names: Sequence[str], shape: tuple[int, int]) -> Array | None:
        """A row with the price of each of the features `names`, and a last row with the budget, for
        the `shape` (features, agents). None if there is no budget."""
        if self.budget is None:
            return None
        budget = np.broadcast_to(
            _spread_over("budget", self.budget, 0, (1, shape[1]), ()), shape[1]
        )
        if not (budget >= 0).all():
            raise InputError("Moves needs a budget of 0 or more.")
        prices = np.broadcast_to(_spread_over("prices", self.prices, 0, shape, names), shape)
        return np.vstack([prices, budget])

    def frozen(self, names: Sequence[str]) -> list[int]:
        """The positions, among the features `names`, of those that cannot change."""
        fixed = [self.fixed] if isinstance(self.fixed, str | int | np.integer) else self.fixed
        return [_position(feature, names) for feature in fixed]

    def options(
        self, names: Sequence[str], categories: Mapping[str, Sequence[Any]] | None = None
    ) -> dict[int, Array]:
        """The values of each discrete feature that can change, by its position in `names`. Those of
        a feature that has `categories` are positions among these."""
        categories, frozen = categories or {}, self.frozen(names)
        found = {names.index(f): np.arange(len(v), dtype=float) for f, v in categories.items()}
        for feature, values in self.discrete.items():
            j = _position(feature, names)
            if known := categories.get(names[j]):
                places = {str(value): place for place, value in enumerate(known)}
                for stray in (it for it in values if it not in known and str(it) not in places):
                    raise unknown(f"value of '{names[j]}':", str(stray), list(places)[:50])
                values = [known.index(it) if it in known else places[str(it)] for it in values]
            found[j] = np.fromiter(values, float)
        return {j: values for j, values in found.items() if j not in frozen}


def _spread_over(
    what: str, given: Any, free: float, shape: tuple[int, ...], names: Sequence[str]
) -> Array:
    if isinstance(given, Mapping):
        at = {_position(feature, names): value for feature, value in given.items()}
        given = [at.get(j, free) for j in range(len(names))]
    edge = per_feature(given)
    if edge.ndim > 2 or any(a not in (1, b) for a, b in zip(edge.shape[::-1], shape[::-1])):  # noqa: B905
        raise InputError(
            f"Moves' {what} has shape {edge.shape} for {shape[0]} feature(s) and {shape[1]} agents."
            " For one bound per feature, pass a list."
        )
    return edge


def _position(feature: Feature, names: Sequence[str]) -> int:
    if (
        isinstance(feature, Integral)
        and not isinstance(feature, bool)
        and 0 <= feature < len(names)
    ):
        return int(feature)
    if feature not in names:
        raise unknown("feature", str(feature), names)
    return names.index(feature)
