"""Sahoo and Wager's first baseline: climb the model effect, and ignore that the cutoff moves.

Each agent's rule is perturbed and all meet the batch's own cutoff, so a rule that lifts every score
looks better, though no more agents can get in.
"""

from abm.core.allocation import Capacity
from abm.core.batch import Problem
from abm.learning.steps import Sizes, Stepping


class ModelOnly(Stepping):
    """An experiment that takes the cutoff as fixed: it sees gaming, but not competition."""

    perturbation: Sizes = 0.05
    step: Sizes = 0.05

    def objection(self, problem: Problem) -> str | None:
        if not isinstance(problem.allocation, Capacity):
            return "without a capacity there is no cutoff to ignore; use 'iterative'"
        return None
