"""Performative gradient descent (Izzo, Ying and Zou 2021).

The data z are taken to come from a family p(z; f) whose parameter f moves with the rule, so that

    gradient = E[∇v] + (df/dβ)ᵀ · E[v · ∂ log p/∂f],  with df/dβ ≈ Δf·(Δβ)⁺

from the differences between this period and earlier ones. The family here is Gaussian, and f the
mean of its sufficient statistics; the last expectation is then the slopes of v regressed on them.
"""

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.errors import InputError, require_count
from abm.learning.counterfactual import (
    counterfactual_objection,
    face_value_gradient,
    observations,
    usual_treatment,
)
from abm.learning.learner import Learner, State
from abm.learning.ruler import climb, frame, measure, require_positive, whiten


class PerfGD(Learner):
    """Performative gradient descent: reads the response from how past rules moved the data."""

    step: float = 0.5
    """The longest step, in standard deviations of the score."""
    horizon: int = 1000
    """H: how many earlier periods are compared with this one."""
    moments: int = 1
    """1 if a rule moves only the data's mean; 2 if their covariance too."""

    def objection(self, problem: Problem) -> str | None:
        return counterfactual_objection(problem)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        require_positive("step", self.step)
        require_count("horizon", self.horizon)
        if self.moments not in (1, 2):
            raise InputError(f"moments must be 1 or 2; got {self.moments!r}.")
        return {"params": problem.policy.start}

    def tell(self, state: State, batch: Batch) -> State:
        policy, rule = batch.problem.policy, batch.offer.params
        if "metric" not in state:
            state = state | {"metric": measure(batch), "reference": usual_treatment(batch)}
        statistics = self._statistics(observations(batch, state["reference"]))
        mean = statistics.mean(axis=1)
        rules = np.vstack([state.get("rules", rule), rule])[-self.horizon - 1 :]
        means = np.vstack([state.get("means", mean), mean])[-self.horizon - 1 :]
        gradient = face_value_gradient(batch)
        axes = frame(policy, rule, state["metric"])
        if len(rules) > min(axes.shape[1] + 1, self.horizon):  # until then, as `rgd`
            centred = statistics - mean[:, None]
            root = whiten(centred @ centred.T)
            slopes = root @ (root.T @ (centred @ batch.value))
            reading = state["metric"] @ axes  # a move's coordinates in the frame
            response = np.linalg.lstsq((rules - rule) @ reading, (means - mean) @ slopes)[0]
            gradient = gradient + reading @ response
        return climb(state | {"rules": rules, "means": means}, policy, gradient, self.step)

    def _statistics(self, data: Array) -> Array:
        if self.moments == 1:
            return data
        rows, columns = np.triu_indices(len(data))
        return np.vstack([data, data[rows] * data[columns]])
