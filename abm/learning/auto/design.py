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
from abm.core.offer import Offer
from abm.learning.auto.constants import (
    BENDING,
    BOLDNESS,
    CURVATURE,
    DEAREST,
    DOUBT,
    FEWEST,
    FULL,
    WIDEST,
)
from abm.learning.auto.estimate import Estimate
from abm.learning.auto.geometry import Basis, score_changes
from abm.learning.auto.state import AutoState, plan_of
from abm.learning.auto.step import Bends

SHARES = 12
"""The share of agents who are moved is a number of twelfths."""
KEPT_FOR, BLIND_RUN = 10, 24
"""A rule that is to be kept is taken to serve for so many times the horizon. A run with no formula
to lead it is taken to last for at least so many periods."""
AXES_TRIED = 4
"""The switchback tries one axis at a time, and there will be time for only about so many."""


class Limits(NamedTuple):
    """The user's settings, as `Auto` describes them."""

    cap: Array
    arms: int | None
    max_offer: float
    max_step: float | None
    horizon: int | None

    def boldness(self, periods: int, blind: bool) -> float:
        """How much longer than twice the `periods` so far the lessons will serve. That is what an
        endless run expects. A run is `blind` if it has no formula to lead it."""
        future = KEPT_FOR * self.horizon if self.horizon else BLIND_RUN * blind
        return max(1.0, future / (2 * periods + 2))


class Sizes(NamedTuple):
    """Along each axis: the root mean square of the private moves, and the public move."""

    private: Array
    public: Array


def first_sizes(basis: Basis, agents: float, boldness: float) -> Sizes:
    """Before anything is known of the objective. Its scale cancels from the sizes."""
    cost = _cost(np.zeros(basis.size), agents, boldness)
    cost *= min(1, DEAREST * math.sqrt(boldness) / cost.sum())
    return Sizes(np.sqrt(2 * cost / CURVATURE), np.zeros(basis.size))


def sizes(found: Estimate, agents: float, boldness: float) -> Sizes:
    """For an epoch of so many `agents` in all."""
    surface, spillover = found.surface, found.signs.spillover
    terms, size = surface.terms, surface.terms.size
    rows = surface.bends_along(found.working, np.eye(size))
    measured = Bends(-rows @ found.working.mean[:, 0], found.working.errors_of(rows), np.eye(size))
    bends = measured.positive(caution=0.3)  # one that is taken too high starves an experiment
    rate = agents / found.noise
    working, cautious = found.working.covariance.diagonal(), found.cautious.covariance.diagonal()
    cautious = cautious * found.noise / found.cautious.noises[0]
    own = np.maximum(working[terms.own] - found.direct_variance, DOUBT**2 * cautious[terms.own])
    private = _cost(bends / own, rate, boldness) * max(1 - spillover, 2 * DOUBT)
    private[: size - found.free.shape[1]] /= 4  # the cutoff's own effect is needed only roughly
    private *= min(1, DEAREST * math.sqrt(boldness * found.noise) / private.sum())
    public = _cost(bends / cautious[terms.spillover], rate, boldness * max(spillover, DOUBT**2))
    public = np.minimum(public, max(spillover, DOUBT) * _cost(0 * bends, rate, boldness))
    public *= min(found.free.shape[1], AXES_TRIED)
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


def publish(state: AutoState, basis: Basis, private: Array, agents: int, limits: Limits) -> None:
    """Offer the rule at the centre of `basis`, with arms whose root mean square moves are
    `private`. Each agent is moved along one axis or none."""
    size, params, turn = basis.policy.size, basis.centre[: basis.policy.size], state["turn"]
    offer = Offer(params, cutoff=float(basis.centre[-1]) if basis.first_free else None)
    state["offer"], state["turn"] = plan_of(offer), turn + 1
    if limits.arms == 1:
        return
    # The axes take turns if there are too few agents or arms for all.
    count = min(basis.size, max(agents // FEWEST, FULL))
    if limits.arms is not None:
        count = min(count, max(limits.arms - 1, 2) // 2)
    chosen = np.sort((turn * count + np.arange(count)) % basis.size)
    axes, private = basis.axes[:, chosen], np.maximum(private[chosen] * state["search"], 1e-5)
    reach = np.abs(axes[:size])
    if basis.policy.feasible.is_curved:  # normalising an offer moves it a little more
        reach += np.outer(np.abs(params), np.linalg.norm(reach, axis=0)) * WIDEST
    widest = np.minimum(WIDEST * state["search"], (limits.cap[:, None] / reach).min(axis=0))
    if "bending" in state:  # an arm stays where the rule is nearly linear in its parameters
        widest /= np.maximum(1, BENDING * widest * state["bending"][chosen])
    max_offer = limits.max_offer * (state["search"] if limits.max_offer == WIDEST else 1)
    widest = np.minimum(widest, max_offer / score_changes(state["scales"], axes)) * (1 - 1e-9)

    # Few agents moved far show the curvature, and many moved a little keep the gradient unbiased.
    share = basis.size * max(2 * math.exp(np.log(private).mean()), (private / widest).max() ** 2)
    share = max(share, 2 * FEWEST * count / agents)
    moved = SHARES if limits.arms == 2 else min(math.ceil(SHARES * min(share, 1)), SHARES - 1)
    spread = axes * np.minimum(private * math.sqrt(basis.size * SHARES / moved), widest)
    common = math.gcd(moved, 2 * (SHARES - moved))
    each, unmoved = moved // common, 2 * (SHARES - moved) // common
    state["offer"] |= {
        "spread": spread[:size],
        "cutoff_spread": spread[size] if basis.first_free else None,
        "levels": [-1] * each + [0] * unmoved + [1] * each,
        "one_at_a_time": True,
    }
