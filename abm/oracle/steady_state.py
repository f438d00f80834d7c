"""The statistics that repeat themselves under a constant rule: x = clear(scores, when x is
expected).

A capacity's one cutoff is bracketed, which is sure to end even where agents
jump. Any other statistics are solved for together. Each starts from its last answer, since rules
are mostly asked about next to each other.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import brentq

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.errors import RunError
from abm.scenario.scenario import Scenario

SETTLED = 1e-9
"""A surprise so small, in the statistics' units, counts as none."""
JUMP = 0.01
"""And one that cannot be brought below this is more than a few agents' jumps."""


class Tally(NamedTuple):
    """Means over a continuum of agents in one period."""

    objective: float
    accepted: float
    """Under a capacity, the share who reach the cutoff."""
    statistics: tuple[float, ...] = ()
    """Those that applied, and that agents will expect next: the allocation's, and the scenario's
    own if they feed back."""
    declared: tuple[float, ...] = ()
    """The scenario's own."""

    @property
    def cutoff(self) -> float:
        """A capacity's only statistic."""
        return self.statistics[0]


class Continuum(Protocol):
    """What the solvers ask of a `MeanField`."""

    world: Scenario
    size: int
    scramble: int
    horizon: int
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
    """Broyden's method, which begins as plain iteration and learns the slopes as it goes. Where it
    stalls, as it does when agents jump, ever smaller steps from what is expected towards what comes
    of it close in on the place where the two change sides."""

    units: Array | None = None
    inverse: Array | None = None
    """Of the Jacobian of the surprise, in those units, at the last answer."""

    def solve(self, field: Continuum, offer: Offer) -> Tally:
        expected = np.nan_to_num(self.last or field.honest_statistics(offer))
        if self.last is None or self.units is None:
            self.units, self.inverse = field.units(offer, expected.tolist()), None
        search = SurpriseSearch(field, offer, self.units)
        tally = (
            search.best.tally
            if self._by_secants(search, expected / self.units)
            else search.close_in()
        )
        self.last = tally.statistics
        return tally

    def _by_secants(self, search: "SurpriseSearch", point: Array) -> bool:
        inverse = -np.eye(len(point)) if self.inverse is None else self.inverse
        surprise, self.inverse, setbacks = search.at(point), None, 0
        while (least := search.best.size) > SETTLED:
            step = -inverse @ surprise
            step /= max(1.0, np.abs(step).max() / (4 * np.abs(surprise).max()))
            point, before = point + step, surprise
            surprise = search.at(point)
            setbacks += search.best.size > 0.7 * least
            predicted = inverse @ (surprise - before)
            if setbacks > 2 * len(point) or not step @ predicted:
                return search.best.size <= SETTLED
            inverse = inverse + np.outer(step - predicted, step @ inverse) / (step @ predicted)
        self.inverse = inverse
        return True


class Trial(NamedTuple):
    size: float
    """The largest surprise in any statistic."""
    point: Array
    tally: Tally


class SurpriseSearch:
    """Looks for statistics that bring no surprise: none between what is expected and what then
    comes. Points and surprises are in `units`."""

    def __init__(self, field: Continuum, offer: Offer, units: Array) -> None:
        self.field, self.offer, self.units = field, offer, units
        self.best = Trial(math.inf, units, Tally(math.nan, 0.0))
        self._seen: list[Tally] = []

    def at(self, point: Array) -> Array:
        tally = self.field.next_period(self.offer, (point * self.units).tolist())
        self._seen.append(tally)
        # A mean over nobody is NaN, and no surprise.
        surprise = np.nan_to_num(tally.statistics / self.units - point)
        if (size := float(np.abs(surprise).max())) < self.best.size:
            self.best = Trial(size, point, tally)
        return surprise

    def close_in(self) -> Tally:
        """At a jump that no statistics bridge, the result is a mean over both of its sides."""
        point = self.best.point
        for step in range(40):
            if self.best.size <= max(SETTLED, 2 * self.field.grain):
                break
            point = point + self.at(point) / (2 + step / 4)
        if self.best.size < JUMP:
            return self.best.tally
        objective, _, *others = (
            np.mean(each, axis=0) for each in zip(*self._seen[-20:], strict=True)
        )
        return Tally(float(objective), 0.0, *(tuple(each.tolist()) for each in others))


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
        declared = (a + share * (b - a) for a, b in zip(one.declared, other.declared, strict=True))
        return Tally(objective, one.accepted + share * gap, (cutoff,), tuple(declared))
