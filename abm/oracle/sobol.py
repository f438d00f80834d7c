"""Quasi-random points in place of random streams, so that a few thousand agents stand for all."""

import functools

import numpy as np

from abm.arrays import Array

WIDTH = 24
"""The dimensions in the first band. Each further band doubles their number."""


class Sobol:
    """A source that gives each named draw its own dimensions, the same each time it is asked."""

    def __init__(self, agents: int, scramble: int = 0) -> None:
        self.agents, self.scramble = agents, scramble
        self.dimensions = 0
        self._first: dict[str, int] = {}

    def uniforms(self, name: str, rows: int, low: float = 0.0, span: float = 1.0) -> Array:
        first = self._first.setdefault(name, self.dimensions)
        self.dimensions = max(self.dimensions, first + rows)
        unit = np.array([self._dimension(j) for j in range(first, first + rows)])
        return unit if (low, span) == (0, 1) else low + span * unit

    def picks(self, name: str, rows: int, levels: tuple[int, ...]) -> Array:
        return np.array(levels, np.int8)[self.uniforms(name, rows, 0, len(levels)).astype(np.intp)]

    def _dimension(self, j: int) -> Array:
        band = (j // WIDTH).bit_length()
        points = _band(band, (self.agents - 1).bit_length(), self.scramble)
        return points[j - (WIDTH << band), : self.agents]  # counted from the band's end


@functools.lru_cache(maxsize=24)
def _band(band: int, power: int, scramble: int) -> Array:
    """All bands are of one sequence, so that they are even jointly: with unrelated sets, a product
    of two fields would be as noisy as in a random sample. Each dimension is scrambled alone."""
    from scipy.stats import qmc  # slow to import, and a run that skips the oracle never needs it

    end = WIDTH << band
    points = qmc.Sobol(end, rng=np.random.default_rng([band, scramble])).random_base2(power)
    return np.ascontiguousarray(points[:, end // 2 if band else 0 :].T) + 2.0**-31
