"""Risk minimisation, which takes reports at face value: once, or again every period."""

from typing import ClassVar

from abm.core.batch import Batch, Problem
from abm.learning.learner import Learner, State
from abm.learning.refit import refit, refit_objection


class Naive(Learner):
    """The best rule for data from before anyone manipulated, kept for ever."""

    needs_baseline: ClassVar[bool] = True

    @property
    def reads(self) -> tuple[str, ...]:
        return ()

    def objection(self, problem: Problem) -> str | None:
        return refit_objection(problem)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        assert baseline is not None
        return {"params": refit(baseline, problem.policy.start)}


class Retrain(Learner):
    """Munro's Algorithm 2: each period, the best rule for the last period's reports."""

    def objection(self, problem: Problem) -> str | None:
        return refit_objection(problem)

    def tell(self, state: State, batch: Batch) -> State:
        return {"params": refit(batch, state["params"])}
