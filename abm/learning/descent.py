"""Repeated gradient descent (Perdomo, Zrnic, Mendler-Dünner and Hardt 2020):

    β ← β + η·E[∇v(z; β)],  z drawn under β.

The gradient ignores how the data respond, so it comes to rest where retraining does, if that does.
"""

from abm.core.batch import Batch, Problem
from abm.learning.counterfactual import counterfactual_objection, face_value_gradient
from abm.learning.learner import Learner, State
from abm.learning.ruler import climb, measure, require_positive


class RepeatedGradient(Learner):
    """Repeated gradient descent: one step a period, taking reports at face value."""

    step: float = 0.5
    """The longest step, in standard deviations of the score."""

    def objection(self, problem: Problem) -> str | None:
        return counterfactual_objection(problem)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        require_positive("step", self.step)
        return {"params": problem.policy.start}

    def tell(self, state: State, batch: Batch) -> State:
        if "metric" not in state:
            state = state | {"metric": measure(batch)}
        return climb(state, batch.problem.policy, face_value_gradient(batch), self.step)
