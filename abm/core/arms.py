"""An experiment's results, tabulated by arm.

An offer with m directions has 2m + 1 *arms*: first the agents who got the published rule, then
those who were moved up along each direction, then those who were moved down. Where an agent is
moved along several directions at once, it counts in an arm for each.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array, for_kernel
from abm._numerics.blocks import each_block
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
        agents, totals = rows.shape[1], rows.sum(axis=1)
        rows -= (totals / agents)[:, None]

        def add_up(block: slice) -> tuple[Array, Array]:
            sums, part = np.zeros((2 * len(z) + 1, 1 + len(rows))), rows[:, block]
            _add_to_arms(sums, z, rows, block.start, block.stop)
            return sums, part @ part.T

        sums, products = (
            np.sum(it, axis=0) for it in zip(*each_block(add_up, agents), strict=True)
        )
        return cls(float(agents), totals, products, sums[:, 0].copy(), sums[:, 1:].copy())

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


@compiled(nogil=True)
def _add_to_arms(sums: Array, z: Array, rows: Array, start: int, stop: int) -> None:
    """An arm's first sum counts its agents."""
    directions = len(z)
    for i in range(start, stop):
        moved = False
        for j in range(directions):
            if z[j, i]:
                moved, arm = True, 1 + j + directions * (z[j, i] < 0)
                sums[arm, 0] += 1
                for k in range(len(rows)):
                    sums[arm, 1 + k] += rows[k, i]
        if not moved:
            sums[0, 0] += 1
            for k in range(len(rows)):
                sums[0, 1 + k] += rows[k, i]
