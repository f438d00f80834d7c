"""Menus against any model, from a search that asks it about many reports at a time.

Agents try points along each feature and all over the range that they can afford, then ever closer
to the best so far, and follow any slope from there. All use the same fixed random numbers and stop
by their own progress, so no agent's answer depends on the others. A round is at most one call.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.slopes import along_boundary, newton_ascent
from abm.agents.best_response.models.space import FURTHEST, Incumbents, MoveSpace
from abm.agents.best_response.models.stakes import (
    Menu,
    Stakes,
    benefit,
    cost,
    model_of,
    refuse_unbounded,
    score_of,
)

TRIES = 16
"""Reports for each agent in a round."""
WIDE_ROUNDS, CLOSE_ROUNDS = 8, 30
ALONG = np.array([0.999, 0.85, 0.7, 0.55, 0.4, 0.25, 0.1, 0.02])
"""The shares of its range at which each feature is tried alone, on both sides."""
FINE, COARSE = 1e-6, 0.02
"""The last step of an agent who has a point to refine, and that of one who only looks around."""
TOO_COSTLY = 30
"""A move that costs so many times what it gains says nothing of what is at stake."""
CHEAPER = 0.999
"""One who has crossed a cutoff searches afresh, with this share of what that cost."""


class _Random(NamedTuple):
    """The numbers of one search. A feature's do not depend on which others can move."""

    effort: int
    search: int

    def round(self, turn: int, features: list[int]) -> tuple[Array, Array, Array]:
        """Normal and uniform numbers as (features, tries, 1), and uniform ones as (tries, 1)."""
        shape = TRIES * self.effort, 1
        common, *own = (np.random.default_rng([*self, turn, 1 + j]) for j in (-1, *features))
        normal = np.array([each.normal(size=shape) for each in own])
        return normal, np.array([each.random(shape) for each in own]), common.random(shape)


def sampled_menus(decision: Decision, stakes: Stakes, effort: int = 1) -> Iterator[Menu]:
    """Good reports for each agent. An `effort` above 1 tries so many times more, and other ones."""
    start, everyone = decision.start, np.arange(len(decision))
    yield Menu(everyone, [], start[:0], cost(decision, start), model_of(decision).prediction(start))
    score, budget = decision.score(start), stakes.max_cost.copy()
    if len(rows := np.flatnonzero(budget == np.inf)):
        budget[rows] = _likely_gain(decision[rows], score[rows])
    crossings, wanted = [], stakes.score_direction(decision)
    for cutoff in stakes.cutoffs:
        below, limit = score < cutoff, budget.copy()
        rows = np.flatnonzero((np.where(below, wanted, -wanted) >= 0) & (budget > 0))
        for search in range(2 if stakes.steps_only else 1):
            if len(rows) and (space := MoveSpace(decision[rows], limit[rows])).features:
                best = _cross(space, cutoff[rows], below[rows], _Random(effort, search))
                crossings.append(menu := best.menu()._replace(owner=rows))
                limit[rows] = CHEAPER * menu.cost
                rows = rows[~best.yet_to_cross & (menu.cost > 0)]
    yield from crossings
    rows = np.flatnonzero(((stakes.direction == 0) | (not stakes.steps_only)) & (budget > 0))
    for search in (2, 3):
        if not (len(rows) and (space := MoveSpace(decision[rows], budget[rows])).features):
            return
        best = Incumbents(space, _utility, crossing=False)
        for menu in crossings if search == 2 else ():
            moves = np.zeros(start.shape)
            moves[:, menu.owner] = menu.reports(decision, slice(None)) - start[:, menu.owner]
            best.attempt(best.everyone, _peak_near(space, moves[space.features][:, None, rows]))
        _maximise(best, _Random(effort, search))
        yield (menu := best.menu()._replace(owner=rows))
        # One who gains far less than was at stake searches again, within a range to match.
        some = space.decision
        gain = benefit(some, score_of(some, menu.prediction)) - benefit(some, score[rows])
        smaller = 2 * gain + cost(some, some.start)
        again = (smaller < budget[rows] / 2) & (gain > 0)
        budget[rows], rows = smaller, rows[again]


def _utility(some: Decision, rows: Array, report: Array, paid: Array) -> Array:
    return some.utility(report)


def _peak_near(space: MoveSpace, moves: Array) -> Array:
    """The peak next to `moves` that lead to a cutoff, even if those are worse than staying."""
    best = Incumbents(space, _utility, crossing=False)
    best.height[:] = np.finfo(float).min
    best.attempt(
        best.everyone, space.shares(best.everyone, moves * np.linspace(0.7, 1.45, TRIES)[:, None])
    )
    newton_ascent(best)
    return best.shares[:, None]


def _cross(space: MoveSpace, cutoff: Array, below: Array, random: _Random) -> Incumbents:
    """The cheapest moves that are found past the `cutoff`, for agents who are `below` it or not."""

    def height_of(some: Decision, rows: Array, report: Array, paid: Array) -> Array:
        """Positive past the cutoff, where cheaper and then shorter is higher. Short of it, nearer
        is higher."""
        score = some.score(report)
        passed = ((score >= cutoff[rows]) == below[rows]) & ~np.isnan(score)
        length = np.nansum(np.abs(report - some.start) / some.scale, axis=0)
        saving = 2 - paid / space.budget[rows] - 1e-12 * np.minimum(length, FURTHEST)
        return np.where(passed, saving, -np.abs(score - cutoff[rows]))

    best = Incumbents(space, height_of, crossing=True)
    _search_globally(best, random)
    _search_locally(best, random, np.full(len(cutoff), FINE))
    along_boundary(best, cutoff)
    return best


def _maximise(best: Incumbents, random: _Random) -> None:
    _search_globally(best, random)
    sloping = newton_ascent(best)
    _search_locally(best, random, np.where(sloping, COARSE, FINE))
    newton_ascent(best)


def _search_globally(best: Incumbents, random: _Random) -> None:
    """The range is a diamond for a linear cost, a ball for a quadratic one and a cube for a fee, so
    all three are used. Those who have yet to cross try half of their points at its rim."""
    space = best.space
    for k in range(len(space.features)):
        shares = np.zeros((len(space.features), 2 * len(ALONG), 1))
        shares[k, :, 0] = np.concatenate([ALONG, -ALONG])
        best.attempt(best.everyone, shares)
    up, down = space.up[:, None] > 0, space.down[:, None] > 0

    def scattered(turn: int) -> Array:
        normal, uniform, radius = random.round(turn, space.features)
        direction = np.where(up & down, normal, np.abs(normal) * (1.0 * up - down))
        if turn % 4 == 3:  # at times, only some features move
            direction = direction * (uniform < 0.5)
        length = np.linalg.norm(direction, ord=(2, 1, 2, np.inf)[turn // 2 % 4], axis=0)
        radius = np.where(best.yet_to_cross, np.minimum(2 * radius, ALONG[0]), radius)
        return np.nan_to_num(direction / length) * radius

    for turn in range(0, WIDE_ROUNDS, 2):  # two to a call, since a pipeline is slow to start
        best.attempt(best.everyone, np.hstack([scattered(turn), scattered(turn + 1)]))


def _search_locally(best: Incumbents, random: _Random, finest: Array) -> None:
    """Points around the best: at random, as far out but turned, and with some moves cut back. Steps
    shrink a little after a gain, and by more than half after none."""
    space, rows, step = best.space, best.everyone, np.full(len(finest), 0.4)
    for turn in range(WIDE_ROUNDS, WIDE_ROUNDS + CLOSE_ROUNDS):
        normal, uniform, radius = random.round(turn, space.features)
        here, able = best.shares[:, None, rows], (space.up + space.down)[:, None, rows] > 0
        size, kind = step[rows] * 4.0 ** (1 - 2 * radius), np.arange(len(radius))[:, None] % 4
        around = here + size * normal * able * (uniform < 0.8)
        stretch = np.linalg.norm(here, axis=0) / np.linalg.norm(around, axis=0)
        turned = around * np.nan_to_num(stretch, posinf=0) * (1 - 0.1 * np.minimum(size, 1) ** 2)
        shorter = here * np.maximum(1 - size * np.abs(normal) * (uniform < 0.6), 0)
        rose = best.attempt(rows, np.where(kind == 0, around, np.where(kind == 1, turned, shorter)))
        step[rows] *= np.where(rose, 0.9, 0.45)
        rows = rows[step[rows] > np.where(best.yet_to_cross, COARSE, finest)[rows]]
        if not len(rows):
            break


def _likely_gain(decision: Decision, score: Array) -> Array:
    """For agents whose stakes have no known limit: twice what each feature alone, and then all in
    their better directions, gain them in moves of any size that are not far too costly."""
    size, lengths = len(decision), np.geomspace(1e-5, 1e7, TRIES)[:, None]
    many = decision[np.tile(np.arange(size), 2 * TRIES)]
    staying, together = benefit(decision, score), np.zeros(decision.start.shape)

    def gains(direction: Array) -> Array:
        """The most along a `direction` and against it."""
        moves = np.array([lengths, -lengths]) * (direction * decision.scale)[:, None, None]
        report = (many.start + moves.reshape(len(direction), -1)).clip(*many.box)
        paid = cost(many, report).reshape(2, TRIES, size)
        if np.isinf(paid).all():
            return np.zeros((2, size))
        gain = benefit(many, many.score(report)).reshape(paid.shape) - staying
        longest, before = (gain - paid)[:, -1], (gain - paid)[:, -2]
        refuse_unbounded(decision, (longest > 2 * np.maximum(before, 0)).any(axis=0))
        return np.where(paid <= TOO_COSTLY * gain, gain, 0).max(axis=1)

    total = np.zeros(size)
    for j in decision.free:
        up, down = gains(np.eye(len(together))[:, [j]])
        total, together[j] = total + np.maximum(up, down), np.sign(up - down)
    return cost(decision, decision.start) + 2 * (total + gains(together).max(axis=0))
