"""Risk minimisation, which takes reports at face value: once, or again every period."""

from typing import ClassVar

from abm.core.batch import Batch, Problem
from abm.learning.learner import Learner, State
from abm.learning.refit import refit, refit_objection


class Naive(Learner):
    """The best rule for data from before anyone manipulated, kept for ever.

        β = argmax E[v(z; β)],  for honest data z.

    It is Munro's (2022) naive risk minimisation. Where the treatment has levels, the data come from
    a trial that gives the lowest and the highest at random.

    Example:
        model = abm.Simulation(abm.load_scenario("classification"), abm.Naive(), agents=200)
        model.run(1)
        model.planner.state["params"]
    """

    needs_baseline: ClassVar[bool] = True
    participants_only: ClassVar[bool] = True

    @property
    def reads(self) -> tuple[str, ...]:
        return ()

    def objection(self, problem: Problem) -> str | None:
        return refit_objection(problem)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        assert baseline is not None
        return {"params": refit(baseline, problem.policy.start)}


class Retrain(Learner):
    """Munro's Algorithm 2: each period, the best rule for the last period's reports.

        β ← argmax E[v(z; β′)] over β′,  for data z drawn under β.

    It is repeated risk minimisation (Perdomo, Zrnic, Mendler-Dünner and Hardt 2020). It rests at a
    rule that is best for the reports that it causes, which need not be the best rule, or it cycles.

    Example:
        model = abm.Simulation(abm.load_scenario("classification"), abm.Retrain(), agents=500)
        model.run(5)
        model.planner.state["params"]
    """

    participants_only: ClassVar[bool] = True

    def objection(self, problem: Problem) -> str | None:
        return refit_objection(problem)

    def tell(self, state: State, batch: Batch) -> State:
        return {"params": refit(batch, state["params"])}
