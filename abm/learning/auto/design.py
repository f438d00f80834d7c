"""The next epoch's experiments: private offers around the published rule, and a switchback of the
published rule around the recommended one.

Along an axis with the curvature h, moving everybody by ±δ costs c = h·δ²/2 a period, and a gradient
with the variance v costs r = v/2h in a worse rule. Each experiment is sized so that c = r once its
own results are in.
"""

import math
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.learning.auto.constants import BOLDNESS, CURVATURE, DOUBT, WIDEST
from abm.learning.auto.estimate import Estimate
from abm.learning.auto.geometry import Basis, score_changes
from abm.learning.auto.state import Plan, Scales
from abm.learning.auto.step import Step

SHARES = 12
"""The share of agents who are moved is a number of twelfths."""
FEWEST = 30
"""Agents in an arm, if there are enough."""


class Settings(NamedTuple):
    """The user's limits on offers."""

    cap: Array
    arms: int | None
    max_offer: float


class Sizes(NamedTuple):
    """Along each axis: the root mean square of the private moves, and the public move."""

    private: Array
    public: Array


def first_sizes(basis: Basis, agents: float, boldness: float) -> Sizes:
    """Before anything is known of the objective. Its scale cancels from the sizes."""
    cost = _cost(np.zeros(basis.size), agents, boldness)
    return Sizes(np.sqrt(2 * cost / CURVATURE), np.zeros(basis.size))


def sizes(found: Estimate, step: Step, agents: float, boldness: float) -> Sizes:
    """For an epoch of so many `agents` in all."""
    surface, spillover = found.surface, found.spillover
    terms, size = surface.terms, surface.terms.size
    rows = surface.bends_along(found.working, np.eye(size))
    errors = np.sqrt(np.abs(np.vecdot(rows @ found.working.covariance, rows)))
    bends = step.bends._replace(values=-rows @ found.working.mean[:, 0], errors=errors).positive(
        0.3
    )
    rate = agents / found.noise
    working, cautious = found.working.covariance.diagonal(), found.cautious.covariance.diagonal()
    cautious = cautious * found.noise / found.cautious.noise
    own = np.maximum(working[terms.own] - found.direct_variance, DOUBT**2 * cautious[terms.own])
    private = _cost(bends / own, rate, boldness) * max(1 - spillover, 2 * DOUBT)
    private[: size - found.free.shape[1]] /= 4  # the cutoff's own effect is needed only roughly
    # Only one axis is tried at a time, and there will be time for only a few.
    public = _cost(bends / cautious[terms.spillover], rate, boldness * max(spillover, DOUBT**2))
    public = np.minimum(public, max(spillover, DOUBT) * _cost(0 * bends, rate, boldness))
    public *= min(found.free.shape[1], 4)
    return Sizes(np.sqrt(2 * private / bends), np.minimum(np.sqrt(2 * public / bends), WIDEST / 2))


def _cost(known: Array, rate: float, boldness: float) -> Array:
    """The c that solves c = boldness · r, where 1/r = 2·(`known` + 2·c·`rate`)."""
    boldness *= BOLDNESS
    return boldness / (known + np.sqrt(known**2 + 4 * boldness * rate))


def switchback(public: Array, first_free: int, turn: int) -> Array:
    """The public move among the free axes. Each gets two epochs in turn, and the order of their
    signs alternates, so that a trend does not look like an effect."""
    move = np.zeros(len(public) - first_free)
    cycle, place = divmod(turn, 2 * len(move))
    move[place // 2] = public[first_free + place // 2] * (-1) ** (place + cycle)
    return move


def offer(
    basis: Basis,
    scales: Scales,
    private: Array,
    agents: int,
    turn: int,
    settings: Settings,
    search: float,
) -> Plan:
    """The rule at the centre of `basis`, and arms whose root mean square moves are `private`. Each
    agent is moved along one axis or none. A `search` above one widens them beyond the usual limit."""
    size, params = basis.policy.size, basis.centre[: basis.policy.size]
    cutoff = float(basis.centre[-1]) if basis.first_free else None
    count = basis.size if settings.arms is None else min(basis.size, max(settings.arms - 1, 2) // 2)
    if settings.arms == 1:
        return Plan(
            params=params,
            spread=None,
            cutoff_spread=None,
            levels=(-1, 1),
            cutoff=cutoff,
            one_at_a_time=False,
        )
    chosen = (
        (turn * count + np.arange(count)) % basis.size if count < basis.size else np.arange(count)
    )
    axes = basis.axes[:, chosen]
    # Normalising a rule on the sphere moves it by up to half the square of its move.
    reach = (
        np.abs(axes[:size])
        + basis.policy.feasible.is_curved
        * np.abs(params)[:, None]
        * np.linalg.norm(axes[:size], axis=0)
        * WIDEST
    )
    widest = np.minimum(settings.max_offer / score_changes(scales, axes), WIDEST * search)
    widest = np.minimum(widest, (settings.cap[:, None] / reach).min(axis=0) * (1 - 1e-9))

    # Few agents moved far show the curvature, and many moved a little keep the gradient unbiased.
    private = np.maximum(private[chosen] * search, 1e-5)
    share = 2 * basis.size * math.exp(np.log(private).mean())
    share = max(
        share, basis.size * float((private / widest).max()) ** 2, 2 * FEWEST * count / agents
    )
    moved = SHARES if settings.arms == 2 else min(math.ceil(SHARES * share), SHARES - 1)
    spread = axes * np.minimum(private * math.sqrt(basis.size * SHARES / moved), widest)
    common = math.gcd(moved, 2 * (SHARES - moved))
    up, unmoved = moved // common, 2 * (SHARES - moved) // common
    return Plan(
        params=params,
        spread=spread[:size],
        cutoff_spread=spread[size] if basis.first_free else None,
        levels=(-1,) * up + (0,) * unmoved + (1,) * up,
        cutoff=cutoff,
        one_at_a_time=True,
    )
