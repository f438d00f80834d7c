"""Munro's Algorithm 1."""

import numpy as np

from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.core.policy import Linear
from abm.errors import InputError, RunError, require_between
from abm.learning.competition import ignores_competition
from abm.learning.learner import State
from abm.learning.steps import Stepping


class Iterative(Stepping):
    """Munro's experiment: a gradient from perturbed offers, and a step each period.

    Agent i gets the rule β + α·z_i, for random signs z_i. With Γ the slopes of the objective
    regressed on α·z, step t is

        β ← β + 2η/(t + 1)·Γ.

    Because agents respond to their own rule, the slopes include their manipulation. This is
    Algorithm 1 of Munro (2022).

    Args:
        perturbation: α, in the parameters' own units: one number, or one for each. A parameter
            with zero is not perturbed.
        step: η: one number, or one for each parameter.
        schedule: `harmonic`, as above; `root`, η/√t; `log`, η/(2 + ln t); or `constant`.
        shrink: b in α·n^(−b), for n agents a period. Theorem 1 needs it strictly between 0 and 0.5.
        refit_intercept: For predictions: set the intercept each period so that errors average zero.

    Example:
        model = abm.Simulation(abm.load_scenario("classification"), abm.Iterative(), agents=500)
        model.run(5)
        model.planner.state["params"]
    """

    schedule: str = "harmonic"
    shrink: float = 0.0
    refit_intercept: bool = False

    @property
    def reads(self) -> tuple[str, ...]:
        return ("draws", "value", *(("reports", "outcome") if self.refit_intercept else ()))

    def objection(self, problem: Problem) -> str | None:
        under_capacity = "it ignores how the cutoff moves under a capacity; use 'equilibrium'"
        if objection := ignores_competition(problem.allocation, under_capacity):
            return objection
        policy = problem.policy
        if self.refit_intercept and not (isinstance(policy, Linear) and policy.has_intercept):
            return "refit_intercept needs a linear policy with an intercept"
        return None

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        require_between("shrink", self.shrink, 0, 0.5)
        return super().begin(problem, baseline)

    def ask(self, state: State, problem: Problem) -> Offer:
        if self.shrink:
            return Offer(state["params"], state["spread"] * problem.agents**-self.shrink)
        return Offer(state["params"], state["spread"])

    def tell(self, state: State, batch: Batch) -> State:
        last, state = state, super().tell(state, batch)
        state["before"] = batch.offer.params
        if not last["steps"]:
            state["first_value"] = float(batch.value.mean())
        elif not any(state["gradient_se"].tolist()) and _jumped_to_plateau(last, batch):
            raise RunError(
                f"the learner diverged, to the parameters {last['params']}, where every agent's"
                " objective is the same and there is no gradient. Try a smaller step."
            )
        if self.refit_intercept:
            batch = batch.participants
            if batch.outcome.ndim > 1:
                raise InputError("refit_intercept needs one outcome for each agent: the target.")
            params = state["params"].copy()
            params[0] = batch.outcome.mean() - params[1:] @ batch.reports.mean(axis=1)
            state["params"] = batch.problem.policy.project(params)
        return state


def _jumped_to_plateau(state: State, batch: Batch) -> bool:
    """Whether the last step went beyond the perturbations, to where every agent does worse than the
    first period's mean. A small batch can look like that by chance."""
    assert batch.offer.spread is not None
    leapt = (np.abs(batch.offer.params - state["before"]) > batch.offer.spread.max(axis=1)).any()
    return bool(leapt and len(batch) >= 100 and batch.value.max() < state["first_value"])
