"""The statistics that repeat themselves under a constant rule: x = clear(scores, when x is
expected).

Two solvers find them. A capacity's one cutoff is bracketed, which is sure to end even where agents
jump. Any other statistics are solved for together. Each starts from its last answer, since rules
are mostly asked about next to each other.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import brentq, root

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.errors import RunError


class Tally(NamedTuple):
    """Means over a continuum of agents in one period."""

    objective: float
    accepted: float
    """Under a capacity, the share who reach the cutoff."""
    statistics: tuple[float, ...] = ()
    """Those that applied."""

    @property
    def cutoff(self) -> float:
        """A capacity's only statistic."""
        return self.statistics[0]


class Continuum(Protocol):
    """What the solvers ask of a `MeanField`."""

    grain: float

    def tally(self, offer: Offer, expected: Sequence[float]) -> Tally: ...

    def next_period(self, offer: Offer, expected: Sequence[float]) -> Tally: ...

    def honest_statistics(self, offer: Offer) -> tuple[float, ...]: ...

    def score_range(self, offer: Offer) -> tuple[float, float]: ...

    def units(self, offer: Offer, statistics: Sequence[float]) -> Array: ...


@dataclass
class Solver:
    """For an allocation without statistics, where there is nothing to solve."""

    last: tuple[float, ...] | None = None
    """The statistics that were found last."""

    def solve(self, field: Continuum, offer: Offer) -> Tally:
        return field.tally(offer, ())


@dataclass
class FixedPointSolver(Solver):
    """Powell's hybrid method. Where agents jump and that fails, ever smaller steps from what is
    expected to what comes of it close in on the place where the two change sides."""

    def solve(self, field: Continuum, offer: Offer) -> Tally:
        start = np.array(self.last or field.honest_statistics(offer))
        units, seen = field.units(offer, start.tolist()), {}

        def surprise(point: Array) -> Array:
            """Points are in `units`, and `start` is at 1, as the solver's steps are relative."""
            expected = start + units * (point - 1)
            if (name := point.tobytes()) not in seen:
                tally = field.next_period(offer, expected.tolist())
                seen[name] = (np.array(tally.statistics) - expected) / units, tally, point.copy()
            return seen[name][0]

        def nearest() -> tuple[Array, Tally, Array]:
            return min(seen.values(), key=lambda each: np.abs(each[0]).max())

        options = {"xtol": 1e-9, "eps": 1e-6, "factor": 1.0, "maxfev": 10 * (len(start) + 1)}
        root(surprise, np.ones(len(start)), method="hybr", options=options)
        point = nearest()[2]
        for step in range(40):
            if np.abs(nearest()[0]).max() < max(1e-7, 10 * field.grain):
                break
            point = point + surprise(point) / (2 + step / 4)
        tally = nearest()[1]
        self.last = tally.statistics
        return tally


@dataclass
class CapacitySolver(Solver):
    """Finds the cutoff at which the `seats` are just filled when agents expect it."""

    seats: float = math.nan
    slope: float = math.nan
    """Of the share accepted in the cutoff, at the last answer."""

    def solve(self, field: Continuum, offer: Offer) -> Tally:
        search = SeatSearch(field, offer, self.seats)
        tally = self._by_secants(search) or self._by_bracketing(search)
        self.last = tally.statistics
        return tally

    def _by_secants(self, search: "SeatSearch") -> Tally | None:
        """From the last cutoff, for as long as it converges as fast as on a smooth curve."""
        if not (self.last and self.slope < 0):
            return None
        (last,), slope = self.last, self.slope
        while abs(before := search.excess(last)) >= 1e-11:
            new = last - before / slope
            if not abs(after := search.excess(new)) < abs(before) / 4:
                return None
            slope = self.slope = (after - before) / (new - last)
            if abs(after) < 1e-6:
                return search.interpolate(search.at(last), search.at(new))
            last = new
        return search.at(last)

    def _by_bracketing(self, search: "SeatSearch") -> Tally:
        near, spread = search.field.score_range(search.offer)
        # The answer is interpolated from both sides, so a smooth error is `within` squared.
        step, within = spread, 1e-6 * spread
        (last,) = self.last or (math.nan,)
        if warm := abs(last - near) < 4 * spread:
            near, step, within = last, 0.02 * spread, max(within, 4 * search.field.grain * spread)
        step = math.copysign(step, search.excess(near))
        for _ in range(40):
            if found := search.between(near, near + step, within):
                one, run = (near, step) if warm else (found.cutoff, 1e-3 * spread)
                self.slope = (search.excess(one + run) - search.excess(one)) / run
                return found
            near, step = near + step, 3 * step
        raise RunError(f"no cutoff fills the seats under the parameters {search.offer.params}.")


class SeatSearch:
    """The seats that each cutoff fills when agents expect it. No cutoff is tallied twice."""

    def __init__(self, field: Continuum, offer: Offer, seats: float) -> None:
        self.field, self.offer, self.seats = field, offer, seats
        self._seen: dict[float, Tally] = {}

    def at(self, cutoff: float) -> Tally:
        if cutoff not in self._seen:
            self._seen[cutoff] = self.field.tally(self.offer, (cutoff,))
        return self._seen[cutoff]

    def excess(self, cutoff: float) -> float:
        """The seats that are lacking when `cutoff` is both expected and applied."""
        return self.at(cutoff).accepted - self.seats

    def between(self, one: float, other: float, within: float) -> Tally | None:
        """Where the excess changes sign, if it does. At a jump the seats are rationed."""
        if self.excess(one) * self.excess(other) > 0:
            return None
        found = brentq(self.excess, one, other, xtol=within, maxiter=200)
        seen = sorted(self._seen.values(), key=lambda tally: abs(tally.cutoff - found))
        over = next((tally for tally in seen if tally.accepted >= self.seats), seen[0])
        under = next((tally for tally in seen if tally.accepted < self.seats), over)
        return self.interpolate(over, under)

    def interpolate(self, one: Tally, other: Tally) -> Tally:
        """The point on the line through two tallies at which the seats are just filled."""
        gap = other.accepted - one.accepted
        share = (self.seats - one.accepted) / gap if gap else 0.0
        objective = one.objective + share * (other.objective - one.objective)
        cutoff = one.cutoff + share * (other.cutoff - one.cutoff)
        return Tally(objective, one.accepted + share * gap, (cutoff,))
