"""The moves that agents can afford, and the best of them that a search has met so far."""

from collections.abc import Callable

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.stakes import Menu, cost, model_of

FURTHEST = 1e3
"""A feature that no cost or bound holds is tried up to so many times its size, or that from 0."""

type Height = Callable[[Decision, Array, Array, Array], Array]
"""The height of some reports, from (their agents, those agents' rows, the reports, their cost)."""


class MoveSpace:
    """A move is a share, from −1 to 1 in each of the `features`, of the furthest `up` or `down`
    that the agent's `budget` would take that feature alone."""

    def __init__(self, decision: Decision, budget: Array) -> None:
        self.decision, self.budget = decision, budget
        reach = {j: [self._reach(j, side) for side in (1, -1)] for j in decision.free}
        self.features = [j for j in reach if np.any(reach[j])]
        ranges = np.array([reach[j] for j in self.features]).reshape(-1, 2, len(decision))
        self.up, self.down = ranges[:, 0], ranges[:, 1]

    def moves(self, rows: Array, shares: Array) -> Array:
        return shares * np.where(shares > 0, self.up[:, rows], self.down[:, rows])

    def shares(self, rows: Array, moves: Array) -> Array:
        """Of `moves` that are (features, tries, agents)."""
        reach = np.where(moves > 0, self.up[:, None, rows], self.down[:, None, rows])
        return np.where(reach > 0, np.nan_to_num(moves / reach), 0.0)

    def reports(self, rows: Array, moves: Array) -> Array:
        report, bounds = self.decision.start[:, rows], self.decision.bounds
        report[self.features] += moves
        return report.clip(bounds[0][:, rows], bounds[1][:, rows]) if bounds else report

    def _reach(self, feature: int, side: int) -> Array:
        """The longest move of one feature within the budget and the bounds."""
        decision = self.decision
        start, report = decision.start[feature], decision.start.copy()
        room = side * (decision.box[(side + 1) // 2, feature] - start)
        size = np.fmax(np.abs(start), 1)
        near, far = np.fmin(1e-12 * size, room), np.fmin(1e15 * size, room)

        def affordable(move: Array) -> Array:
            report[feature] = start + side * move
            return cost(decision, report) <= self.budget

        able = affordable(near) & (room > 0)
        if not able.any():
            return np.zeros(len(decision))
        unlimited = affordable(far)
        far = np.where(unlimited & (far < room), FURTHEST * size, far)
        near = np.where(unlimited, far, near)
        for _ in range(20):
            middle = np.sqrt(near * far)
            within = affordable(middle)
            near, far = np.where(within, middle, near), np.where(within, far, middle)
        return np.where(able, near, 0.0)


class Incumbents:
    """Each agent's highest move so far, by `height_of`. A report that costs more than the agent's
    `limit` is not shown to the model.

    When `crossing` a cutoff, a height is positive past it, where only a cheaper report is higher.
    """

    def __init__(self, space: MoveSpace, height_of: Height, crossing: bool) -> None:
        self.space, self.height_of, self.crossing = space, height_of, crossing
        decision, self.everyone = space.decision, np.arange(len(space.decision))
        self.shares, self.limit = np.zeros(space.up.shape), space.budget.copy()
        paid = cost(decision, decision.start)
        self.height = np.array(height_of(decision, self.everyone, decision.start, paid))

    @property
    def yet_to_cross(self) -> Array:
        return self.crossing & (self.height <= 0)

    def menu(self) -> Menu:
        space, rows = self.space, self.everyone
        report = space.reports(rows, space.moves(rows, self.shares))
        prediction = model_of(space.decision).prediction(report)
        return Menu(
            rows, space.features, report[space.features], cost(space.decision, report), prediction
        )

    def attempt(self, rows: Array, shares: Array, slack: float = 0.0) -> Array:
        """Try `shares` of (features, tries, agents or 1), and say who of `rows` rose. A try counts
        as higher if it is lower by less than the share `slack`."""
        space = self.space
        least, most = -1.0 * (space.down[:, None, rows] > 0), 1.0 * (space.up[:, None, rows] > 0)
        shares = shares.clip(least, most)
        tries, agents = np.nonzero((shares != self.shares[:, None, rows]).any(axis=0))
        heights, paid = np.full(shares.shape[1:], -np.inf), np.zeros(shares.shape[1:])
        if len(agents):
            owner = rows[agents]
            report = space.reports(owner, space.moves(owner, shares[:, tries, agents]))
            paid[tries, agents] = cost(space.decision[owner], report)
            within = paid[tries, agents] <= self.limit[owner]
            tries, agents, report = tries[within], agents[within], report[:, within]
        if len(agents):
            owner = rows[agents]
            found = self.height_of(space.decision[owner], owner, report, paid[tries, agents])
            heights[tries, agents] = np.where(np.isnan(found), -np.inf, found)
        rose = heights.max(axis=0) > self.height[rows] - slack * np.abs(self.height[rows])
        agents = np.flatnonzero(rose)
        tries, risen = heights[:, agents].argmax(axis=0), rows[agents]
        self.shares[:, risen], self.height[risen] = shares[:, tries, agents], heights[tries, agents]
        if self.crossing:
            self.limit[risen] = np.where(
                self.yet_to_cross[risen], self.limit[risen], paid[tries, agents]
            )
        return rose
