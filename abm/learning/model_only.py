"""The model effect alone, under a capacity."""

from abm.core.batch import Problem
from abm.learning.competition import needs_capacity
from abm.learning.steps import Sizes, Stepping


class ModelOnly(Stepping):
    """An experiment that takes the cutoff as fixed: it sees gaming, but not competition.

        β ← β + η·Γ_v,β,  the slopes of the objective v on each agent's perturbation of β.

    All meet the batch's own cutoff, so a rule that lifts every score looks better, though no more
    agents can get in. It is a baseline of Sahoo and Wager's.

    Args:
        perturbation: How far each parameter is moved: one number, or one for each.
        step: The step size η: one number, or one for each parameter.
        schedule: How steps shrink: `constant`, `harmonic`, `root` or `log`, as for `Iterative`.

    Example:
        model = abm.Simulation(abm.load_scenario("admissions"), abm.ModelOnly(), agents=500)
        model.run(3)
        model.planner.state["params"]
    """

    perturbation: Sizes = 0.05
    step: Sizes = 0.05

    def objection(self, problem: Problem) -> str | None:
        otherwise = "without a capacity there is no cutoff to ignore; use 'iterative'"
        return needs_capacity(problem.allocation, otherwise)
