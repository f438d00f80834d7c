"""Outcomes worked out for every treatment in advance, before it is known who gets which.

Between reports and treatments a large batch waits for its scores to clear. Where there are only a
few treatments, its outcomes under each take far less memory, and so time, than its agents' types.
"""

from collections.abc import Sequence

import numpy as np

from abm._numerics.arrays import Array, for_kernel, same_for_all
from abm._numerics.compiling import compiled
from abm.agents.agent import Agent
from abm.simulation.responses import outcome_of


class PotentialOutcomes:
    """Of so many `agents` as `size`, at each of the `levels`. Call it with their treatments."""

    def __init__(self, agents: Agent, size: int, levels: Sequence[float]) -> None:
        self._levels = levels
        outcomes = (outcome_of(agents, same_for_all(level, size)) for level in levels)
        # A view of a field would keep all of that field in memory.
        self._outcomes = [each if each.base is None else each.copy() for each in outcomes]

    def __call__(self, treatment: Array) -> Array:
        chosen, shape = self._outcomes[0], (-1, len(treatment))
        for level, outcome in zip(self._levels[1:], self._outcomes[1:], strict=True):
            rows = (for_kernel(each).reshape(shape) for each in (outcome, chosen))
            chosen = np.empty(outcome.shape)
            _select(chosen.reshape(shape), for_kernel(treatment), level, *rows)
        return chosen


@compiled(nogil=True)
def _select(out: Array, treatment: Array, level: float, at_level: Array, otherwise: Array) -> None:
    """`np.where`, without the branch that random treatments make it mispredict."""
    for row in range(len(out)):
        for i in range(len(treatment)):
            one, other = at_level[row, i], otherwise[row, i]
            out[row, i] = one if treatment[i] == level else other
