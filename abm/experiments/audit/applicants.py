"""The rows of a table as agents, each of whom is played once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.blocks import blocks
from abm._numerics.streams import Keyed
from abm.agents.agent import Agent
from abm.agents.beliefs import Belief
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.solve import nearest_reports
from abm.agents.costs import Absolute, Cost, FixedCost, Quadratic, Sum
from abm.agents.moves import Moves
from abm.agents.population import Group, Part
from abm.core.allocation import Threshold
from abm.core.columns import column_of
from abm.core.fitted import Fitted
from abm.core.offer import Offer
from abm.errors import InputError, RunError, unknown
from abm.experiments.audit.movable import POWERS, Movable
from abm.scenario.scenario import Scenario
from abm.simulation.missed import Missed, missed_among
from abm.simulation.people import People
from abm.simulation.responses import PeriodContext

_COSTS = {"quadratic": Quadratic, "linear": Absolute, "fixed": FixedCost}


class Rule(NamedTuple):
    """Approves predictions from the `cutoff` up or, with a `sign` of −1, down."""

    policy: Fitted
    cutoff: float
    sign: int = 1

    @property
    def params(self) -> Array:
        return np.array([0.0, self.sign])


class Play(NamedTuple):
    """What became of each row under a rule."""

    report: Array
    move: Array
    prediction: Array
    approved: Array
    paid: Array
    value: Array
    """To the planner. It is NaN where the outcome is not known."""
    missed: Missed


@dataclass(frozen=True)
class Applicants:
    agents: Any
    """With the fields `features`, `rates`, `prize` and `worth`."""
    qualified: Array
    """1 for those who deserve approval, 0 for the others, and NaN where it is not known."""
    target: pd.Series
    """The outcome, as the model was fitted to it."""

    def __len__(self) -> int:
        return len(self.qualified)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.agents[rows], self.qualified[rows], self.target.iloc[rows])

    def at(self, cost: float) -> Self:
        """The same people, with the stated costs of gaming multiplied by `cost`."""
        # A smaller prize does what a higher cost does, and lets one solution serve every cost.
        return replace(self, agents=self.agents.replace(prize=np.full(len(self), 1 / cost)))

    def play(self, rule: Rule, cost: float | None, check: bool = True) -> Play:
        """With every cost of gaming multiplied by `cost`; with None, nobody games. Unless asked to
        `check`, it does not estimate what a search has missed."""
        agents = self.at(cost or 1.0).agents
        group = Group(type(agents))
        world = Scenario(group, rule.policy, _objective, Threshold(rule.sign * rule.cutoff))
        context = replace(PeriodContext.of(world, Offer(rule.params)), honest=cost is None)
        everyone = []
        for block in blocks(len(self)):
            part = Part(group, agents[block], block, Keyed.of(0, 1, block))
            everyone.append(People(context.respond(part), context, context.as_expected()))
        columns = zip(
            *(
                (p.responses.report, p.move, p.score, p.treatment, p.cost, p.value)
                for p in everyone
            ),
            strict=True,
        )
        report, move, score, approved, paid, value = (np.concatenate(c, axis=-1) for c in columns)
        missed = missed_among(everyone) if check and cost else Missed(np.nan, np.nan)
        return Play(report, move, rule.sign * score, approved, paid * (cost or 0), value, missed)

    def utmost(self, rule: Rule, scores: Array) -> tuple[Array, Array]:
        """How many of some rising `scores` each would reach if it were the cutoff, and a report
        with which it reaches the last of those. Exact responses are bisected, and a search is made
        once, for the highest score."""
        agents, params = self.agents, rule.params[:, None]
        belief = Belief(rule.policy, Threshold(), params)
        highest = replace(belief, cutoff=np.full(len(self), scores[-1]))
        if (reports := nearest_reports(Decision.of(agents, highest))) is not None:
            return np.searchsorted(scores, belief.score(reports), side="right"), reports
        reports = agents.features.copy()
        low = np.searchsorted(scores, belief.score(reports), side="right")
        high = np.full(len(self), len(scores))
        while len(rows := np.flatnonzero(low < high)):
            middle = (low[rows] + high[rows]) // 2
            facing = replace(belief, cutoff=scores[middle])
            report = agents[rows].report(facing)
            reached = facing.score(report) >= scores[middle]
            low[rows[reached]], high[rows[~reached]] = middle[reached] + 1, middle[~reached]
            reports[:, rows[reached]] = report[:, reached]
        return low, reports


def _objective(approved: Array, worth: Array) -> Array:
    return approved * worth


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
    discrete: dict[str | int, Any] = {}
    for j, (name, how) in zip(places, moves.items(), strict=True):
        if how.values is not None:
            discrete[name] = how.values
        elif name not in policy.categories and _is_yes_or_no(features[j], how):
            discrete[name] = (0, 1)

    class Applicant(Agent):
        features: Array
        rates: Array
        prize: float
        worth: float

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


def _is_yes_or_no(values: Array, how: Movable) -> bool:
    """Whether a column holds just 0 and 1, and no bound says that it could hold anything else."""
    is_flag = np.array_equal(np.unique(values[~np.isnan(values)]), [0, 1])
    return is_flag and {how.low, how.high} <= {None, 0, 1}


def _limits(name: str, how: Movable, policy: Fitted, values: Array) -> tuple[float, float]:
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
    low = (
        min(np.nanmin(seen), np.inf if how.high is None else how.high)
        if how.low is None
        else how.low
    )
    return low, max(np.nanmax(seen), low) if how.high is None else how.high


def _rates(name: str, how: Movable, data: pd.DataFrame) -> Array:
    """Each person's cost of a change by one unit."""
    if not isinstance(how.cost, str):
        cost = np.full(len(data), float(how.cost))
    else:
        cost = pd.to_numeric(column_of(data, how.cost), errors="coerce").to_numpy(
            float, na_value=np.nan
        )
        for row in np.flatnonzero(~(cost >= 0))[:1]:
            raise InputError(
                f"Row {data.index[row]}, column '{how.cost}': the cost of changing '{name}' must be"
                " a number, 0 or more."
            )
    return cost / how.per ** POWERS[how.shape]
