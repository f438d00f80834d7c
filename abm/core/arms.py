"""An experiment's results, tabulated by arm.

An offer with m directions has 2m + 1 *arms*: first the agents who got the published rule, then
those who were moved up along each direction, then those who were moved down. Where an agent is
moved along several directions at once, it counts in an arm for each.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from abm._numerics.arrays import TILE, Array, for_kernel
from abm._numerics.compiling import compiled
from abm._numerics.sums import over_agents


class ByArm(NamedTuple):
    """Sums of some measures, such as the objective, over the agents of one or more batches.

    The `deviations` and `products` are taken from each batch's own mean, so that a good or a bad
    period does not show as a difference between arms.
    """

    agents: float
    totals: Array
    """Over everybody: (measures,)."""
    products: Array
    """Of each two measures' deviations: (measures, measures)."""
    counts: Array
    """The agents in each arm."""
    deviations: Array
    """Added up in each arm: (arms, measures)."""

    @classmethod
    def of(cls, draws: Array, measures: Sequence[Array] | Array) -> "ByArm":
        """Tabulate `measures`, a row for each, of agents whose perturbations were `draws`."""
        rows, z = for_kernel(np.asarray(measures)), for_kernel(draws, np.int8)
        totals, counts = np.zeros(len(rows)), np.zeros(2 * len(z) + 1)
        products, deviations = np.zeros((len(rows), len(rows))), np.zeros((len(counts), len(rows)))
        _add_up(totals, products, counts, deviations, z, rows)
        return cls(float(rows.shape[1]), totals, products, counts, deviations)

    @staticmethod
    def draws(directions: int) -> Array:
        """Of an agent in each arm: (directions, arms)."""
        each = np.eye(directions, dtype=np.int8)
        return np.hstack([np.zeros((directions, 1), np.int8), each, -each])

    @property
    def means(self) -> Array:
        """Of each measure, over everybody."""
        return self.totals / self.agents

    @property
    def differences(self) -> Array:
        """Each arm's means less everybody's, and zero for an empty arm: (arms, measures)."""
        return self.deviations / np.maximum(self.counts, 1)[:, None]

    @property
    def covariance(self) -> Array:
        """Of one agent's measures."""
        return self.products / max(self.agents - 1, 1)

    def plus(self, other: "ByArm") -> "ByArm":
        """With `other` agents, who had the same offer."""
        return ByArm(*map(operator.add, self, other))

    def joined(self, other: "ByArm") -> "ByArm":
        """With `other` agents of the same batch, so that deviations are from the mean of both."""
        both = self.plus(other)
        products, deviations = both.products, both.deviations
        for part in (self, other):
            shift = part.means - both.means
            products = products + part.agents * np.outer(shift, shift)
            deviations = deviations + np.outer(part.counts, shift)
        return both._replace(products=products, deviations=deviations)

    def without(self, unknown: Sequence[bool]) -> "ByArm":
        """With NaN for each measure that is `unknown`."""
        gaps = np.where(unknown, np.nan, 0.0)
        products, deviations = self.products + gaps + gaps[:, None], self.deviations + gaps
        return ByArm(self.agents, self.totals + gaps, products, self.counts, deviations)

    def beside(self, other: "ByArm") -> "ByArm":
        """With `other` measures of the same agents, taken to be uncorrelated with ours."""
        ours, theirs = len(self.totals), len(other.totals)
        products = np.zeros((ours + theirs, ours + theirs))
        products[:ours, :ours], products[ours:, ours:] = self.products, other.products
        totals = np.append(self.totals, other.totals)
        deviations = np.hstack([self.deviations, other.deviations])
        return ByArm(self.agents, totals, products, self.counts, deviations)


@compiled(nogil=True, fastmath={"reassoc", "contract"})
def _add_up(
    totals: Array, products: Array, counts: Array, sums: Array, z: Array, rows: Array
) -> None:
    """A branch on a random arm is dear, so the moved are listed without one. The unmoved, who are
    often most, are added up in vector registers."""
    (directions, agents), measures = z.shape, len(rows)
    members, unmoved = np.empty(TILE + 1, np.uintp), np.empty(TILE)
    centred = np.empty((measures, TILE))
    for k in range(measures):
        totals[k] = over_agents(rows[k])
    for first in range(0, agents, TILE):
        size = min(TILE, agents - first)
        for k in range(measures):
            row, mean = rows[k, first : first + size], totals[k] / agents
            for i in range(size):
                centred[k, i] = row[i] - mean
        unmoved[:] = 1
        for j in range(directions):
            draws, listed = z[j, first : first + size], 0
            for i in range(size):
                unmoved[i] = 0 if draws[i] else unmoved[i]
            for i in range(size):
                members[np.uintp(listed)] = i
                listed += draws[i] != 0
            for member in members[:listed]:
                arm = np.uintp(1 + j + directions * (draws[member] < 0))
                counts[arm] += 1
                for k in range(measures):
                    sums[arm, k] += centred[k, member]
        counts[0] += _dot(unmoved, unmoved, size)
        for k in range(measures):
            sums[0, k] += _dot(unmoved, centred[k], size)
            for m in range(k + 1):  # BLAS takes four times as long over so few rows
                products[m, k] = products[k, m] = products[k, m] + _dot(
                    centred[k], centred[m], size
                )


@njit(fastmath={"reassoc", "contract"})
def _dot(one: Array, other: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += one[i] * other[i]
    return total
