"""Quasi-random points in place of random streams, so that a few thousand agents stand for all."""

import functools
import math

import numpy as np

from abm._numerics.arrays import Array
from abm.oracle.importance import Densities, Draw

WIDTH = 24
"""The dimensions in the first band. Each further band doubles their number."""
LEAST_POWER = 12
"""Fewer than 2¹² points are taken from the start of so many, as it is scrambling that is dear."""


class Sobol:
    """A source that gives each named draw its own dimensions, the same each time it is asked.

    Each `scramble` is an independent set of points. Those of a draw in `densities` are not
    spread evenly, which `weights` makes up for.
    """

    searches_tails = True

    def __init__(self, agents: int, scramble: int = 0, densities: Densities | None = None) -> None:
        self.agents, self.scramble, self.densities = agents, scramble, densities or {}
        self.draws: dict[Draw, tuple[Array, Array | float]] = {}
        """The uniforms of each draw so far, and their importance weights."""

    def uniforms(self, name: str, rows: int, low: float = 0.0, span: float = 1.0) -> Array:
        if name == "direction":  # an offer's draws keep their order, whichever learner asks first
            return self.uniforms("offer", 2, low, span)[1:]
        unit = np.array([self._uniforms((name, row)) for row in range(rows)])
        return unit if (low, span) == (0, 1) else low + span * unit

    def picks(self, name: str, rows: int, levels: tuple[int, ...]) -> Array:
        return np.array(levels, np.int8)[self.uniforms(name, rows, 0, len(levels)).astype(np.intp)]

    def following(self) -> "Sobol":
        return self

    def weights(self) -> Array | float:
        """Each agent's importance weight, over all the draws so far."""
        return math.prod(weights for _, weights in self.draws.values())

    def _uniforms(self, draw: Draw) -> Array:
        if draw not in self.draws:
            dimension = len(self.draws)
            band = (dimension // WIDTH).bit_length()
            points = _band(band, max((self.agents - 1).bit_length(), LEAST_POWER), self.scramble)
            even = points[dimension - (WIDTH << band), : self.agents]  # counted from the band's end
            density = self.densities.get(draw)
            self.draws[draw] = density.place(even) if density else (even, 1.0)
        return self.draws[draw][0]


@functools.lru_cache(maxsize=24)
def _band(band: int, power: int, scramble: int) -> Array:
    """All bands are of one sequence, so that they are even jointly: with unrelated sets, a product
    of two fields would be as noisy as in a random sample. Each dimension is scrambled alone."""
    from scipy.stats import qmc  # slow to import, and a run that skips the oracle never needs it

    end = WIDTH << band
    points = qmc.Sobol(end, rng=np.random.default_rng([band, scramble])).random_base2(power)
    return np.ascontiguousarray(points[:, end // 2 if band else 0 :].T) + 2.0**-31
