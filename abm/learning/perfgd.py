"""Performative gradient descent."""

from typing import ClassVar

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.least_squares import LeastSquares
from abm.core.batch import Batch, Problem
from abm.errors import InputError, require_count
from abm.learning.counterfactual import (
    counterfactual_objection,
    face_value_gradient,
    observations,
    usual_treatment,
)
from abm.learning.learner import Learner, State, require_positive
from abm.learning.preconditioner import adagrad_step, orthonormal_basis, score_metric


class PerfGD(Learner):
    """Performative gradient descent: reads the response from how past rules moved the data.

    The data z are taken to come from a family p(z; f) whose parameter f moves with the rule, so

        gradient = E[∇v] + (df/dβ)ᵀ · E[v · ∂ log p/∂f],  with df/dβ ≈ Δf·(Δβ)⁺

    from the differences between this period and earlier ones. The family here is Gaussian, and f
    the mean of its sufficient statistics; the last expectation is then the slopes of v regressed on
    them. From Izzo, Ying and Zou (2021).

    Args:
        step: The longest step, in standard deviations of the score.
        horizon: How many earlier periods are compared with this one.
        moments: 1 if a rule moves only the data's mean; 2 if their covariance too.

    Example:
        model = abm.Simulation(abm.load_scenario("classification"), abm.PerfGD(), agents=500)
        model.run(5)
        model.planner.state["params"]
    """

    step: float = 0.5
    horizon: int = 1000
    moments: int = 1
    participants_only: ClassVar[bool] = True

    def objection(self, problem: Problem) -> str | None:
        return counterfactual_objection(problem)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        require_positive("step", self.step)
        require_count("horizon", self.horizon)
        if self.moments not in (1, 2):
            raise InputError(f"moments must be 1 or 2; got {self.moments!r}.")
        return {"params": problem.policy.start}

    def tell(self, state: State, batch: Batch) -> State:
        feasible, rule = batch.problem.policy.feasible, batch.offer.params
        if "metric" not in state:
            state = state | {"metric": score_metric(batch), "reference": usual_treatment(batch)}
        statistics = self._statistics(observations(batch, state["reference"]))
        mean = statistics.mean(axis=1)
        rules = np.vstack([state.get("rules", rule), rule])[-self.horizon - 1 :]
        means = np.vstack([state.get("means", mean), mean])[-self.horizon - 1 :]
        gradient = face_value_gradient(batch)
        basis = orthonormal_basis(feasible, rule, state["metric"])
        if len(rules) > min(basis.shape[1] + 1, self.horizon):  # until then, as `rgd`
            slopes = LeastSquares(statistics).slopes(batch.value)
            coordinates = state["metric"] @ basis  # turns a move into multiples of the basis
            response = np.linalg.lstsq((rules - rule) @ coordinates, (means - mean) @ slopes)[0]
            gradient = gradient + coordinates @ response
        return adagrad_step(state | {"rules": rules, "means": means}, feasible, gradient, self.step)

    def _statistics(self, data: Array) -> Array:
        if self.moments == 1:
            return data
        rows, columns = np.triu_indices(len(data))
        return np.vstack([data, data[rows] * data[columns]])
