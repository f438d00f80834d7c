"""Menus against any model, from a search that asks it about many reports at a time.

A move is measured in each feature as a share of the furthest that the agent would go in that
feature alone. Agents try points along each feature and all over that range, and then ever closer
to the best so far. All use the same fixed random numbers and stop by their own progress, so no
agent's answer depends on the others. The model is called once a round.
"""

from collections.abc import Callable, Iterator

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.sums import dot
from abm.agents.best_response.closed_forms import Rates, cheapest
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.stakes import Menu, Stakes, benefit, cost, model_of

TRIES = 16
"""Reports for each agent in a round."""
WIDE_ROUNDS, CLOSE_ROUNDS = 8, 36
ALONG = np.array([0.999, 0.85, 0.7, 0.55, 0.4, 0.25, 0.1, 0.02])
"""The shares of its range at which each feature is tried alone, on both sides."""
FURTHEST = 1e3
"""No feature is moved by more than so many times its true value, or than this if that is below 1."""
FINEST, FINEST_IN_VAIN = 1e-6, 0.02
"""An agent stops at steps of this size: the second if it has found nothing that pays."""

type Judge = Callable[[Decision, Array, Array, Array], Array]
"""The height of some reports, from (their agents, those agents' rows, the reports, their cost)."""


def sampled_menus(decision: Decision, stakes: Stakes, effort: int = 1) -> Iterator[Menu]:
    """Good reports for each agent. An `effort` above 1 tries so many times more, and other ones."""
    start = decision.start
    score = decision.score(start)
    budget = np.where(np.isfinite(stakes.most), stakes.most, _likely_gain(decision, stakes, score))
    space = _Space(decision, budget, effort)
    yield space.menu(np.arange(len(decision)), start)
    if not space.features:
        return
    crossings = []
    wish = stakes.way * np.sign(decision.belief.params[1])
    for cutoff in stakes.cutoffs:
        side = np.where(score < cutoff, 1.0, -1.0)
        if len(rows := np.flatnonzero((side * wish >= 0) & (budget > 0))):
            crossings.append((rows, _cross(space, rows, cutoff, side)))
            yield space.menu(rows, space.reports(rows, crossings[-1][1]))
            if stakes.steps:
                yield from _on_tangent(space, rows, crossings[-1][1], cutoff)
    rows = np.flatnonzero(((stakes.way == 0) | (not stakes.steps)) & (budget > 0))
    if len(rows):
        climb = _Climb(
            space, rows, lambda some, _, report, paid: some.utility(report), crossing=False
        )
        for others, shares in crossings:
            whole = np.zeros(space.up.shape)
            whole[:, others] = shares
            climb.attempt(np.arange(len(rows)), whole[:, None, rows])
        climb.run()
        yield space.menu(rows, space.reports(rows, climb.shares))


class _Space:
    """The moves that agents can afford, as shares of the furthest `up` and `down`."""

    def __init__(self, decision: Decision, budget: Array, effort: int) -> None:
        self.decision, self.budget, self.effort = decision, budget, effort
        reach = {j: [self._reach(j, side) for side in (1, -1)] for j in decision.free}
        self.features = [j for j in reach if np.any(reach[j])]
        ranges = np.array([reach[j] for j in self.features]).reshape(-1, 2, len(decision))
        self.up, self.down = ranges[:, 0], ranges[:, 1]

    def reports(self, rows: Array, shares: Array) -> Array:
        report = self.decision.start[:, rows]
        report[self.features] += shares * np.where(shares > 0, self.up[:, rows], self.down[:, rows])
        bounds = self.decision.bounds
        return report.clip(bounds[0][:, rows], bounds[1][:, rows]) if bounds else report

    def menu(self, rows: Array, report: Array) -> Menu:
        paid = cost(self.decision[rows], report)
        prediction = model_of(self.decision).prediction(report)
        return Menu(rows, self.features, report[self.features], paid, prediction)

    def random(self, turn: int) -> tuple[Array, Array, Array]:
        """For a round: normal and uniform numbers (features, tries, 1), and uniform ones (tries, 1).
        A feature's do not depend on which others can move."""
        tries = TRIES * self.effort
        own = [np.random.default_rng([self.effort, turn, 1 + j]) for j in self.features]
        normal = np.array([each.normal(size=(tries, 1)) for each in own])
        uniform = np.array([each.random((tries, 1)) for each in own])
        return normal, uniform, np.random.default_rng([self.effort, turn, 0]).random((tries, 1))

    def _reach(self, feature: int, side: int) -> Array:
        """The longest move of one feature within the budget and the bounds."""
        decision = self.decision
        start, report = decision.start[feature], decision.start.copy()
        room = side * (decision.box[(side + 1) // 2, feature] - start)
        far = np.nan_to_num(np.minimum(room, FURTHEST * np.maximum(np.abs(start), 1)))
        near = 1e-12 * far

        def affordable(move: Array) -> Array:
            report[feature] = start + side * move
            return cost(decision, report) <= self.budget

        able = affordable(near) & (far > 0)
        if not able.any():
            return np.zeros(len(decision))
        near = np.where(affordable(far), far, near)
        for _ in range(18):
            middle = np.sqrt(near * far)
            within = affordable(middle)
            near, far = np.where(within, middle, near), np.where(within, far, middle)
        return np.where(able, near, 0.0)


class _Climb:
    """The highest report so far of each agent at `rows`, by a `judge`. A report that costs more than
    the agent's `limit` is not judged, and so not shown to the model.

    When `crossing` a cutoff, a height is positive past it, where only a cheaper report is higher.
    """

    def __init__(self, space: _Space, rows: Array, judge: Judge, crossing: bool) -> None:
        self.space, self.rows, self.judge, self.crossing = space, rows, judge, crossing
        self.shares = np.zeros((len(space.features), len(rows)))
        self.limit = space.budget[rows].copy()
        some, start = space.decision[rows], space.decision.start[:, rows]
        self.height = np.array(judge(some, rows, start, cost(some, start)))

    def run(self) -> None:
        space, everyone = self.space, np.arange(len(self.rows))
        for k in range(len(space.features)):
            shares = np.zeros((len(space.features), 2 * len(ALONG), 1))
            shares[k, :, 0] = np.concatenate([ALONG, -ALONG])
            self.attempt(everyone, shares)
        for turn in range(WIDE_ROUNDS):
            self.attempt(everyone, self._all_over(turn))
        step, going = np.full(len(everyone), 0.4), everyone
        for turn in range(WIDE_ROUNDS, WIDE_ROUNDS + CLOSE_ROUNDS):
            rose = self.attempt(going, self._nearby(turn, going, step[going]))
            step[going] = np.minimum(step[going] * np.where(rose, 0.9, 0.45), 0.4)
            in_vain = self.crossing & (self.height[going] <= 0)
            going = going[step[going] > np.where(in_vain, FINEST_IN_VAIN, FINEST)]
            if not len(going):
                break

    def attempt(self, who: Array, shares: Array) -> Array:
        """Try `shares` of (features, tries, agents or 1) for those at `who`, and say who rose."""
        space, rows = self.space, self.rows[who]
        least, most = -1.0 * (space.down[:, None, rows] > 0), 1.0 * (space.up[:, None, rows] > 0)
        shares = shares.clip(least, most)
        tries, agents = np.nonzero((shares != self.shares[:, None, who]).any(axis=0))
        heights, paid = np.full(shares.shape[1:], -np.inf), np.zeros(shares.shape[1:])
        if len(agents):
            report = space.reports(rows[agents], shares[:, tries, agents])
            paid[tries, agents] = cost(space.decision[rows[agents]], report)
            within = paid[tries, agents] <= self.limit[who[agents]]
            tries, agents, report = tries[within], agents[within], report[:, within]
        if len(agents):
            some = space.decision[rows[agents]]
            found = self.judge(some, rows[agents], report, paid[tries, agents])
            heights[tries, agents] = np.where(np.isnan(found), -np.inf, found)
        best, everyone = heights.argmax(axis=0), np.arange(len(who))
        rose = heights[best, everyone] > self.height[who]
        best, risen = best[rose], everyone[rose]
        self.shares[:, who[rose]], self.height[who[rose]] = (
            shares[:, best, risen],
            heights[best, risen],
        )
        capped = self.crossing & (self.height[who[rose]] > 0)
        self.limit[who[rose][capped]] = paid[best, risen][capped]
        return rose

    def _all_over(self, turn: int) -> Array:
        """Points in the range, which is a diamond for a linear cost, a ball for a quadratic one and a
        cube for a fee: all three are used. Those who have yet to cross try half of them at its rim."""
        normal, uniform, radius = self.space.random(turn)
        up, down = self.space.up[:, None, self.rows] > 0, self.space.down[:, None, self.rows] > 0
        way = np.where(up & down, normal, np.abs(normal) * (1.0 * up - down))
        way = way * (uniform < (0.5 if turn % 4 == 3 else 1))
        length = np.linalg.norm(way, ord=(2, 1, 2, np.inf)[turn // 2 % 4], axis=0)
        in_vain = self.crossing & (self.height <= 0)
        radius = np.where(in_vain, np.minimum(2 * radius, 0.999), radius)
        return np.nan_to_num(way / length) * radius

    def _nearby(self, turn: int, who: Array, step: Array) -> Array:
        """Points around the best: at random, as far out but turned, and with some moves cut back."""
        normal, uniform, radius = self.space.random(turn)
        rows, here = self.rows[who], self.shares[:, None, who]
        able = (self.space.up + self.space.down)[:, None, rows] > 0
        size, kind = step * 4.0 ** (1 - 2 * radius), np.arange(len(radius))[:, None] % 4
        around = here + size * normal * able * (uniform < 0.8)
        stretch = np.linalg.norm(here, axis=0) / np.linalg.norm(around, axis=0)
        turned = around * np.nan_to_num(stretch, posinf=0) * (1 - 0.1 * np.minimum(size, 1) ** 2)
        shorter = here * np.maximum(1 - size * np.abs(normal) * (uniform < 0.6), 0)
        return np.where(kind == 0, around, np.where(kind == 1, turned, shorter))


def _cross(space: _Space, rows: Array, cutoff: Array, side: Array) -> Array:
    """The cheapest move that is found past the `cutoff`, from below where `side` is 1."""

    def judge(some: Decision, own: Array, report: Array, paid: Array) -> Array:
        """Positive past the cutoff, where cheaper and then shorter is higher. Short of it, nearer
        is higher."""
        score = some.score(report)
        passed = (score >= cutoff[own]) == (side[own] > 0)
        length = np.nansum(np.abs(report - some.start) / some.scale, axis=0)
        saving = 2 - paid / space.budget[own] - 1e-12 * np.minimum(length, FURTHEST)
        return np.where(passed & ~np.isnan(score), saving, -np.abs(score - cutoff[own]))

    climb = _Climb(space, rows, judge, crossing=True)
    climb.run()
    return climb.shares


def _on_tangent(space: _Space, rows: Array, shares: Array, cutoff: Array) -> Iterator[Menu]:
    """Where the model has a slope, aim again and again at the cheapest point of its tangent plane.
    That ends at the very cheapest report nearby, which sampling only comes close to."""
    report, features = space.reports(rows, shares), space.features
    if space.decision.agents.defines("utility") or space.decision.budget_rows is not None:
        return
    for turn in range(10):
        some = space.decision[rows]
        if not len(rows) or (rates := Rates.of(some)) is None:
            return
        steps = 1e-5 * (space.up + space.down)[:, rows]
        tries = np.repeat(report[:, None], 2 * len(features) + 1, axis=1)
        for k, j in enumerate(features):
            tries[j, 2 * k : 2 * k + 2] += steps[k] * np.array([[1], [-1]])
        many = space.decision[np.tile(rows, tries.shape[1])]
        tries = tries.reshape(len(report), -1).clip(*many.box)
        scores = many.score(tries).reshape(-1, len(rows))
        tries, slopes = tries.reshape(len(report), -1, len(rows)), np.zeros(report.shape)
        for k, j in enumerate(features):
            run = tries[j, 2 * k] - tries[j, 2 * k + 1]
            slopes[j] = np.where(run > 0, (scores[2 * k] - scores[2 * k + 1]) / run, 0)
        gain = cutoff[rows] - scores[-1] + dot(slopes, np.nan_to_num(report - some.start))
        report = cheapest(some, rates, slopes, gain)
        fair = slopes.any(axis=0) & (cost(some, report) <= 2 * space.budget[rows])
        rows, report = rows[fair], report[:, fair]
    if len(rows):
        owner = np.tile(rows, 3)
        start, beyond = space.decision.start[:, owner], np.repeat([1e-10, 1e-7, 1e-4], len(rows))
        report = start + (np.tile(report, 3) - start) * (1 + beyond)
        yield space.menu(owner, report.clip(*space.decision[owner].box))


def _likely_gain(decision: Decision, stakes: Stakes, score: Array) -> Array:
    """For agents whose stakes have no known limit: twice the most that one feature gains them, in a
    move that does not cost more than ten times that."""
    most = np.zeros(len(decision))
    if np.isfinite(stakes.most).all():
        return most
    sizes = np.outer([1, -1], np.geomspace(1e-3, 30, TRIES // 2)).ravel()
    many = decision[np.tile(np.arange(len(decision)), len(sizes))]
    staying = np.tile(benefit(decision, score), len(sizes))
    for j in decision.free:
        report = many.start.copy()
        report[j] += np.repeat(sizes, len(decision)) * many.scale[j]
        paid = cost(many, report := report.clip(*many.box))
        if np.isfinite(paid).any():
            gain = benefit(many, many.score(report)) - staying
            gain = np.where(paid <= 10 * gain, gain, 0).reshape(len(sizes), -1)
            most = np.maximum(most, gain.max(axis=0))
    return 2 * most + cost(decision, decision.start)
