"""Empirical welfare maximisation."""

from abm.core.batch import Problem
from abm.learning.retrain import Naive


class EWM(Naive):
    """Ranks by the treatment effect in a trial without manipulation, and keeps that rule.

    A randomised trial on honest reports x gives the regression of the treatment's effect on them,

        E[v(1) − v(0) | x] ≈ a + β·x,

    and β, brought into the policy's set, is the rule. This is Sahoo and Wager's baseline of
    empirical welfare maximisation, and is what `Naive` does with a yes-or-no treatment.

    Example:
        model = abm.Simulation(abm.load_scenario("admissions"), abm.EWM(), agents=200)
        model.run(1)
        model.planner.state["params"]
    """

    def objection(self, problem: Problem) -> str | None:
        if not problem.allocation.binary:
            return "it needs a yes-or-no treatment; use 'naive'"
        return super().objection(problem)
