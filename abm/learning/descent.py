"""Repeated gradient descent."""

from typing import ClassVar

from abm.core.batch import Batch, Problem
from abm.learning.counterfactual import counterfactual_objection, face_value_gradient
from abm.learning.learner import Learner, State, require_positive
from abm.learning.preconditioner import adagrad_step, score_metric


class RepeatedGradient(Learner):
    """Repeated gradient descent: one step a period, taking reports at face value.

        β ← β + η·E[∇v(z; β)],  for data z drawn under β.

    The gradient ignores how the data respond, so it comes to rest where retraining does, if that
    does. From Perdomo, Zrnic, Mendler-Dünner and Hardt (2020), with AdaGrad-Norm's step sizes.

    Args:
        step: The longest step, in standard deviations of the score.

    Example:
        scenario = abm.load_scenario("classification")
        model = abm.Simulation(scenario, abm.RepeatedGradient(), agents=500)
        model.run(5)
        model.planner.state["params"]
    """

    step: float = 0.5
    participants_only: ClassVar[bool] = True

    def objection(self, problem: Problem) -> str | None:
        return counterfactual_objection(problem)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        require_positive("step", self.step)
        return {"params": problem.policy.start}

    def tell(self, state: State, batch: Batch) -> State:
        if "metric" not in state:
            state = state | {"metric": score_metric(batch)}
        feasible = batch.problem.policy.feasible
        return adagrad_step(state, feasible, face_value_gradient(batch), self.step)
