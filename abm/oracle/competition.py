"""The map s ↦ q(P_β,s): the cutoff that fills the seats when a continuum of agents expects s.

Its fixed points are the equilibria. Nothing here assumes how agents respond, so the map may jump,
cross the diagonal several times, or send the cutoff round a cycle.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.core.clearing import WeightedScores
from abm.core.offer import Offer
from abm.errors import InputError
from abm.oracle.cycles import lap
from abm.oracle.mean_field import MeanField
from abm.oracle.steady_state import SeatSearch

PATIENCE = 400
"""The most periods for which a path is followed to see whether it repeats."""


class Orbit(NamedTuple):
    """Where a cutoff that never settles ends up."""

    cutoffs: Array
    repeats: bool
    """If so, `cutoffs` is one lap. If not, it is the last stretch of the path."""


class CutoffMap:
    """Call it with an expected cutoff to get the next one."""

    def __init__(self, field: MeanField, params: Array) -> None:
        if field.world.allocation.capacity is None:
            raise InputError("Only a scenario with an abm.Capacity has a cutoff that moves.")
        if (seats := field.seats) is None or field.world.turnover < 1:
            raise InputError(
                "Here the next cutoff depends on more than the last, since agents return, opt out"
                " or read other statistics. `abm.solve` gives the steady state."
            )
        self.field, self.offer = field, Offer(params)
        self.seats, self.noise = seats, field.world.policy.noise
        self.weights = field.weights
        self.search = SeatSearch(field, self.offer, self.seats)

    @cached_property
    def spread(self) -> float:
        """Of scores, noise included: the unit of every step and tolerance."""
        return self.field.score_range(self.offer)[1]

    def scores(self, expected: float) -> Array:
        """Each agent's score, before noise."""
        return np.concatenate(
            [each.score for each, _ in self.field.responses(self.offer, [expected])]
        )

    def above(self, scores: Array, cutoff: float) -> float:
        """The share of agents whose noisy score reaches `cutoff`."""
        return WeightedScores(scores, self.weights, self.noise).above(cutoff)

    def __call__(self, expected: float) -> float:
        scores = WeightedScores(self.scores(expected), self.weights, self.noise)
        return self.field.world.allocation.cleared(scores).public[0]

    def honest(self) -> float:
        """The cutoff if nobody manipulated."""
        return self.field.honest_statistics(self.offer)[0]

    def path(self, start: float, periods: int) -> Array:
        """`start`, then the cutoff of each period."""
        path = [float(start)]
        for _ in range(periods):
            still = len(path) > 1 and abs(path[-1] - path[-2]) < 1e-11 * self.spread
            path.append(path[-1] if still else self(path[-1]))
        return np.array(path)

    def step(self, cutoff: float) -> float:
        """A change of score for differences. Where some of many agents jump, a short one would
        miss them all, and with them part of the derivative."""
        short, long = 1e-5 * self.spread, 1e-2 * self.spread
        if len(self.weights) < 1000:
            return short
        excess = self.search.excess
        fine, coarse = ((excess(cutoff + h) - excess(cutoff - h)) / h for h in (short, long))
        return short if abs(fine - coarse) < 3e-3 * abs(coarse) else long

    def slope(self, cutoff: float, step: float) -> float:
        return (self(cutoff + step) - self(cutoff - step)) / (2 * step)

    def filled(self, root: float) -> bool:
        """Whether the seats are just filled where their excess changes sign. They are not if it
        jumps by more than a few agents of a large mean field weigh."""
        up, down = (self.search.excess(root + tiny * self.spread) for tiny in (2e-10, -2e-10))
        return bool(abs(up - down) < 4 * min(self.weights.max(), 1e-4))

    def chart(self, centre: float) -> tuple[Array, Array]:
        """Expected cutoffs, and the next cutoff after each. They reach 200 spreads from `centre`,
        and lie closest together where the map takes its values and near the diagonal."""
        grid = centre + self.spread * np.sinh(np.linspace(-6, 6, 40))
        found = {s: self(s) for s in grid}
        near = [q for s, q in found.items() if abs(s - centre) < 10 * self.spread]
        found |= {s: self(s) for s in np.linspace(min(near), max(near), 64)}
        for _ in range(5):
            grid, image = np.array(sorted(found.items())).T
            gap, width = np.abs(image - grid), np.diff(grid)
            # Could the map, at twice its speed here, reach the diagonal and come back unseen?
            room = (gap[1:] + gap[:-1]) / (width + np.abs(np.diff(image)))
            doubtful = [i for i in np.argsort(room, kind="stable")[:16] if room[i] < 2]
            found |= {s: self(s) for s in grid[doubtful] + width[doubtful] / 2}
        grid, image = np.array(sorted(found.items())).T
        return grid, image

    def orbit(self, grid: Array, image: Array, rests: list[float]) -> Orbit | None:
        """A path that reaches none of the stable equilibria `rests`, if the chart suggests one."""
        near = 2e-3 * self.spread
        ends = grid
        for _ in range(PATIENCE):
            ends = np.interp(ends, grid, image)
        away = np.abs(ends[:, None] - [*rests, np.inf]).min(axis=1)
        if away.max() < 10 * near:
            return None
        path = [ends[away.argmax()] + near]  # off an unstable equilibrium, should it be one
        for _ in range(PATIENCE):
            path.append(self(path[-1]))
            if abs(path[-1] - path[0]) > 1e6 * self.spread:
                break
            if length := lap(path, self.spread):
                cycle = np.array(path[-length:])
                if np.ptp(cycle) < near:
                    return None
                return Orbit(np.roll(cycle, -cycle.argmin()), True)
        tail = np.array(path[len(path) // 2 :])
        return Orbit(tail, False) if np.ptp(tail) > near else None
