"""Everybody's scores as an allocation sees them, and the public numbers that it makes of them.

The simulation's scores are a batch of equals, with their noise drawn. The oracle's have quadrature
weights, and their noise is integrated out. An allocation's `clear` cannot tell which it has.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from abm._numerics.arrays import Array, for_kernel, positions
from abm._numerics.blocks import BLOCK, each_block
from abm._numerics.compiling import compiled
from abm._numerics.streams import Keyed
from abm.core.noise import Noise, expectation
from abm.errors import InputError

ROUNDING = 1e-12
"""The difference between two scores, relative to the size of scores, that rounding can explain."""
ALMOST_ALL = 1 - 1e-6
"""With seats to spare this share of a continuum gets in, since its noise has no lowest value."""
SAMPLE, MARGIN = 8192, 250
"""A large batch's cutoff is sought within so many ranks, five standard errors, of a sample's."""


class Boundary(NamedTuple):
    """Where the top share of agents ends: at the last of them, or among some who are tied.

    The `cutoff` that `treat` is given lies a hair below the last one's `score`, so that rounding on
    another machine cannot leave them out. At a tie it lies a hair above, and a lottery lifts its
    winners' scores to it. Either way, an allocation's `treat` only has to compare.
    """

    score: float
    slack: float
    """A score this near counts as the same."""
    last_ticket: float
    """Tickets are uniform from 0 to 1, and those up to this one win."""
    cutoff: float


class Clearing(NamedTuple):
    """What came of clearing one period's scores."""

    statistics: tuple[float, ...] = ()
    """As the allocation's `treat` takes them."""
    boundaries: tuple[Boundary, ...] = ()
    lottery: int = 0
    """The key of the stream from which tickets are drawn."""

    @property
    def public(self) -> tuple[float, ...]:
        """The statistics as they are announced: a cutoff is the score at its boundary."""
        scores = {boundary.cutoff: boundary.score for boundary in self.boundaries}
        return tuple(map(scores.get, self.statistics, self.statistics))

    @property
    def ties(self) -> list[Boundary]:
        return [boundary for boundary in self.boundaries if boundary.cutoff > boundary.score]

    def break_ties(self, score: Array, who: slice | Array) -> Array:
        """The scores of the agents at the positions `who` of a batch, after the lottery."""
        if not self.ties:
            return score
        rows = positions(who)
        first = int(rows.min())
        tickets = _tickets(self.lottery, first, int(rows.max()) + 1 - first)
        return self.lift(score, tickets[rows - first])

    def lift(self, score: Array, ticket: Array | float) -> Array:
        """`score`, raised to the cutoff of each tie that it wins with this `ticket`."""
        lifted = score
        for tie in self.ties:
            lead = score - tie.score
            wins = (lead > tie.slack) | ((lead >= -tie.slack) & (ticket <= tie.last_ticket))
            lifted = np.where(wins, np.maximum(lifted, tie.cutoff), lifted)
        return lifted


class Scores:
    """The distribution of everybody's scores, noise included, for `Allocation.clear` to ask.

    Example:
        def clear(self, scores):
            return scores.top(0.1), scores.mean(np.exp)
    """

    lottery = 0

    def __init__(self) -> None:
        self.boundaries: list[Boundary] = []

    def top(self, share: float) -> float:
        """The cutoff that the best `share` of agents reach. A lottery breaks ties."""
        raise NotImplementedError

    def mean(self, function: Callable[[Array], Array] = np.asarray) -> float:
        """The mean over agents of a `function` of the score; by default, of the score itself."""
        raise NotImplementedError

    def _tie(self, score: float, slack: float, last_ticket: float, share: float) -> float:
        """Note a tie, and return its cutoff. Of two at one score, the smaller share's is higher."""
        cutoff = max(score + slack * (2 - share), math.nextafter(score + slack, math.inf))
        self.boundaries.append(Boundary(score, slack, last_ticket, cutoff))
        return cutoff


class BatchScores(Scores):
    """The scores of one batch, in the order of its positions. If it `has_opt_outs`, theirs are
    −∞: they count towards a share of the batch, but are never in its top."""

    def __init__(self, scores: Array, lottery: int, has_opt_outs: bool = False) -> None:
        super().__init__()
        self._scores, self.lottery = scores, lottery
        self._present = scores.compress(scores > -np.inf) if has_opt_outs else scores

    def top(self, share: float) -> float:
        scores, seats = self._scores, places(share, len(self._scores))
        if not (seats := min(seats, len(self._present))):
            return 0.0  # there is nobody to treat
        contenders, left = _contenders(self._present, seats)
        ranked = contenders.copy()
        ranked.partition(-left)
        cutoff = float(ranked[-left])
        slack = _slack(cutoff, self._present)
        if np.maximum.reduce(ranked[:-left], initial=-np.inf) < cutoff - slack:
            self.boundaries.append(Boundary(cutoff, slack, 1.0, cutoff - slack / 2))
            return self.boundaries[-1].cutoff
        lead = scores - cutoff
        left = seats - int(np.count_nonzero(lead > slack))
        tickets = _tickets(self.lottery, 0, len(scores))[np.abs(lead) <= slack]
        return self._tie(cutoff, slack, float(np.partition(tickets, left - 1)[left - 1]), share)

    def mean(self, function: Callable[[Array], Array] = np.asarray) -> float:
        scores = self._present
        totals = each_block(lambda block: np.sum(function(scores[block])), len(scores))
        return float(np.divide(sum(totals), len(scores)))


class WeightedScores(Scores):
    """A continuum's scores: each of `scores` has a weight, and any `noise` is still to be added.
    The weights add up to less than 1 if some agents have opted out."""

    def __init__(self, scores: Array, weights: Array, noise: Noise | None = None) -> None:
        super().__init__()
        self._scores, self._weights, self._noise = scores, weights, noise

    def above(self, cutoff: float) -> float:
        """The share of agents who reach `cutoff`."""
        noise, scores = self._noise, self._scores
        return float(
            (scores >= cutoff if noise is None else noise.sf(cutoff - scores)) @ self._weights
        )

    def top(self, share: float) -> float:
        _require_share(share)
        scores, weights, noise = self._scores, self._weights, self._noise
        present = float(weights.sum())
        if not present:
            return 0.0
        share = min(share, ALMOST_ALL * present)
        if noise is None:
            rank = 1 - share / present + ROUNDING
            cutoff = float(np.quantile(scores, rank, weights=weights, method="inverted_cdf"))
            lead, slack = scores - cutoff, _slack(cutoff, scores)
            left, tied = share - weights @ (lead > slack), weights @ (np.abs(lead) <= slack)
            return self._tie(cutoff, slack, float(np.clip(left / tied, 0, 1)), share)
        luck, low, high = noise.ppf(np.array([1 - share / present, 0.25, 0.75]))
        margin = 1e-3 * (high - low)  # keeps the root strictly inside its bracket
        ends = scores.min() + luck - margin, scores.max() + luck + margin

        def excess(cutoff: float) -> float:
            """On the probit scale, where it is nearly a line and its root takes few steps."""
            above = min(max(self.above(cutoff) / present, 1e-300), 1 - 1e-16)
            return ndtri(above) - ndtri(share / present)

        return brentq(excess, *ends, xtol=1e-9 * margin)

    def mean(self, function: Callable[[Array], Array] = np.asarray) -> float:
        values = expectation(function, self._scores, self._noise)
        return float(values @ self._weights / self._weights.sum())


def places(share: float, agents: int) -> int:
    """How many of `agents` make up the best `share`, to the nearest person."""
    _require_share(share)
    count = math.floor(share * agents + 0.5)
    if not 0 < count < agents:
        raise InputError(
            f"With a share of {share} and {agents} agents, {count} get in, so nobody competes. Use"
            " more agents."
        )
    return count


def _contenders(scores: Array, seats: int) -> tuple[Array, int]:
    """The scores near the cutoff, and the seats that are left for them. In a large batch a sample
    says where the cutoff lies, so that threads can set the other scores aside."""
    if len(scores) > 2 * BLOCK:
        sample = np.sort(scores[:: len(scores) // SAMPLE])
        rank = round(len(sample) * (1 - seats / len(scores)))
        low, high = sample[max(rank - MARGIN, 0)], sample[min(rank + MARGIN, len(sample) - 1)]

        def split(block: slice) -> tuple[int, Array]:
            near = np.empty(block.stop - block.start + 1)
            above, count = _split(near, for_kernel(scores[block]), low, high)
            return above, near[:count].copy()

        above, near = zip(*each_block(split, len(scores)), strict=True)
        if 0 < seats - sum(above) < sum(map(len, near)):
            return np.concatenate(near), seats - sum(above)
    return scores, seats


@compiled(nogil=True)
def _split(near: Array, scores: Array, low: float, high: float) -> tuple[int, int]:
    """Count the scores above `high`, and copy and count those from `low` to `high`."""
    above, count = 0, np.uintp(0)
    for score in scores:
        near[count] = score
        above += score > high
        count += np.uintp((score >= low) & (score <= high))
    return above, int(count)


def _require_share(share: float) -> None:
    if not 0 < share < 1:
        raise InputError(f"The top share must lie strictly between 0 and 1; got {share!r}.")


def _slack(cutoff: float, scores: Array) -> float:
    """A few scores show their size, where the cutoff itself is near zero."""
    return ROUNDING * (abs(cutoff) + max(map(abs, scores[:16].tolist())))


def _tickets(lottery: int, start: int, agents: int) -> Array:
    return Keyed(lottery, start, agents).uniforms("ticket", 1)[0]
