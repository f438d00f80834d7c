"""Sahoo and Wager's second baseline: empirical welfare maximisation.

A randomised trial on honest reports gives the regression of the treatment's effect on the features.
Its coefficients, brought into the policy's set, are the rule. That is what `naive` does when there
is a cutoff; this is its name in that literature.
"""

from abm.core.allocation import Direct
from abm.core.batch import Problem
from abm.learning.retrain import Naive


class EWM(Naive):
    """Ranks by the treatment effect in a trial without manipulation, and keeps that rule."""

    def objection(self, problem: Problem) -> str | None:
        if isinstance(problem.allocation, Direct):
            return "it needs a yes-or-no treatment; use 'naive'"
        return super().objection(problem)
