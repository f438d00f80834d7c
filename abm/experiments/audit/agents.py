"""The rows of a table as agents, with the moves and costs that the user stated."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.agents.agent import Agent
from abm.agents.costs import Absolute, Cost, FixedCost, Quadratic, Sum
from abm.agents.moves import MAX_COMBINATIONS, Moves
from abm.core.fitted import Fitted
from abm.errors import InputError, RunError, unknown
from abm.experiments.audit.movable import POWERS, Movable
from abm.experiments.audit.reading import numbers_in

COUNT_SPAN = 30
"""A column of whole numbers is taken for a count if they span no more than this."""
_COSTS = {"quadratic": Quadratic, "linear": Absolute, "fixed": FixedCost}


def agents_of(
    policy: Fitted, data: pd.DataFrame, moves: Mapping[str, Movable], worth: Array
) -> Any:
    """A block with an agent for each row of `data`, whose approval is `worth` so much to the
    planner."""
    names = policy.features
    for name in moves.keys() - set(names):
        raise unknown("feature", name, names)
    features = policy.encode(data[list(names)]).to_numpy(float).T.copy()
    for j, row in np.argwhere(np.isinf(features))[:1]:
        raise InputError(f"Row {data.index[row]}, column '{names[j]}': the value is infinite.")
    places = [names.index(name) for name in moves]
    limits = [
        _limits(name, how, policy, features[j])
        for j, (name, how) in zip(places, moves.items(), strict=True)
    ]
    rates = np.array([_rates(name, how, data) for name, how in moves.items()])
    discrete: dict[str | int, Any] = {
        name: how.values for name, how in moves.items() if how.values is not None
    }
    counts = {
        name: range(int(low), int(high) + 1)
        for j, name, (low, high) in zip(places, moves, limits, strict=True)
        if name not in {*discrete, *policy.categories} and is_count(features[j], low, high)
    }
    # The shortest first, where a fraction matters most. A note names any that do not fit.
    for name in sorted(counts, key=lambda name: len(counts[name])):
        if math.prod(map(len, [*discrete.values(), counts[name]])) <= MAX_COMBINATIONS:
            discrete[name] = counts[name]

    class Applicant(Agent):
        features: Array
        rates: Array  # the cost of a change by one unit, for each movable feature
        prize: float  # what an approval is worth to the applicant
        worth: float  # and to the planner

        def truth(self) -> Array:
            return self.features

        def effort(self) -> Cost:
            rates = {how.shape: np.zeros(self.features.shape) for how in moves.values()}
            for j, how, rate in zip(places, moves.values(), self.rates, strict=True):
                rates[how.shape][j] = rate
            return Sum(*(_COSTS[shape](each) for shape, each in rates.items()))

        def moves(self) -> Moves:
            low, high = {}, {}
            for j, how, (least, most) in zip(places, moves.values(), limits, strict=True):
                low[j] = np.fmax(self.features[j], least) if how.direction == "up" else least
                high[j] = np.fmin(self.features[j], most) if how.direction == "down" else most
            return Moves(low, high, [name for name in names if name not in moves], discrete)

        def benefit(self, approved: Array) -> Array:
            return self.prize * approved

        def outcome(self, approved: Array) -> Any:
            return self.worth

    scores = policy.prediction(features)
    for row in np.flatnonzero(np.isnan(scores))[:1]:
        raise RunError(f"The model's prediction for row {data.index[row]} is NaN.")
    return Applicant(features, rates, np.ones(len(data)), worth)  # type: ignore[arg-type]


def is_count(values: Array, low: float, high: float) -> bool:
    """Whether a column holds whole numbers alone, of which a few lie from `low` to `high`."""
    return high - low <= COUNT_SPAN and not (np.append(values, [low, high]) % 1 > 0).any()


def _limits(name: str, how: Movable, policy: Fitted, values: Array) -> tuple[float, float]:
    """The least and the most that can be reported: as stated, or else as among the `values`."""
    if name in policy.categories:
        if (how.direction, how.low, how.high, how.per) != ("both", None, None, 1):
            raise InputError(
                f"'{name}' is a category, so it has no direction, bounds or `per`. List the"
                " `values` that it can change to."
            )
        return -np.inf, np.inf
    if np.isnan(values).all():
        raise InputError(f"The column '{name}' is empty, so nobody can change it.")
    try:
        seen = np.append(values, np.array(list(() if how.values is None else how.values), float))
    except ValueError:
        raise InputError(f"'{name}' holds numbers, so its `values` must be numbers.") from None
    low = how.low
    if low is None:
        low = min(np.nanmin(seen), np.inf if how.high is None else how.high)
    return low, max(np.nanmax(seen), low) if how.high is None else how.high


def _rates(name: str, how: Movable, data: pd.DataFrame) -> Array:
    """Each person's cost of a change by one unit."""
    if not isinstance(how.cost, str):
        cost = np.full(len(data), float(how.cost))
    else:
        cost = numbers_in(data, how.cost)
        for row in np.flatnonzero(~(cost >= 0))[:1]:
            raise InputError(
                f"Row {data.index[row]}, column '{how.cost}': the cost of changing '{name}' must be"
                " a number, 0 or more."
            )
    return cost / how.per ** POWERS[how.shape]
