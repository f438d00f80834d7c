"""An experiment's results, tabulated by arm.

An offer with m directions has 2m + 1 *arms*: first the agents who got the published rule, then
those who were moved up along each direction, then those who were moved down. Where an agent is
moved along several directions at once, it counts in an arm for each.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import TILE, Array, for_kernel
from abm._numerics.compiling import compiled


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
        rows, z = np.array(measures, dtype=float), for_kernel(draws, np.int8)
        totals, counts = np.empty(len(rows)), np.zeros(2 * len(z) + 1)
        deviations = np.zeros((len(counts), len(rows)))
        _add_up(totals, counts, deviations, z, rows)
        return cls(float(rows.shape[1]), totals, rows @ rows.T, counts, deviations)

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
def _add_up(totals: Array, counts: Array, deviations: Array, z: Array, rows: Array) -> None:
    """It leaves each of the `rows` with a mean of zero."""
    directions, agents = z.shape
    for k in range(len(rows)):
        row, total = rows[k], 0.0
        for i in range(agents):
            total += row[i]
        totals[k] = total
        for i in range(agents):
            row[i] -= total / agents
    members, arms = np.empty((2, TILE * max(directions, 1) + 1), np.uint32)
    for first in range(0, agents, TILE):
        last, listed = min(first + TILE, agents), 0
        for i in range(first, last):  # with no branch, which random arms would make dear
            before = listed
            for j in range(directions):
                members[listed], arms[listed] = i, 1 + j + directions * (z[j, i] < 0)
                listed += z[j, i] != 0
            members[listed], arms[listed] = i, 0
            listed += listed == before
        for place in range(listed):
            counts[arms[place]] += 1
            for k in range(len(rows)):
                deviations[arms[place], k] += rows[k, members[place]]
