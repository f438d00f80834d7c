"""Risk minimisation, which takes reports at face value: once, or again every period."""

from typing import ClassVar

from abm.core.batch import Batch, Problem
from abm.core.estimators import can_refit
from abm.core.fitted import Fitted
from abm.core.offer import Offer
from abm.errors import require_count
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


class Refit(Learner):
    """Fits the model of an `abm.Fitted` policy again each period, on the reports and outcomes that
    were seen under its predecessor, and publishes that.

    It is repeated risk minimisation as firms do it, with any estimator. Each run fits copies of its
    own. The offset stays where it starts.

    Args:
        window: How many of the latest periods a model is fitted on. With 0, all so far.

    Example:
        from sklearn.tree import DecisionTreeClassifier

        class Borrower(abm.Agent):
            savings: float
            repaid: float

            def truth(self):
                return self.savings

            def effort(self):
                return abm.Quadratic(4.0)

            def outcome(self, approved):
                return self.repaid

        data = pd.DataFrame({"savings": np.linspace(0, 4, 200)}).eval("repaid = savings > 2")
        tree = DecisionTreeClassifier().fit(data[["savings"]], data["repaid"])
        lending = abm.Scenario(
            population=abm.Table(Borrower, data),
            policy=abm.Fitted(tree),
            allocation=abm.Threshold(0.5),
            objective=lambda approved, repaid: approved * (2 * repaid - 1),
        )
        model = abm.Simulation(lending, abm.Refit(window=2), agents=200)
        model.run(3)
        model.planner.state["policy"].model  # the latest tree
    """

    window: int = 1

    @property
    def reads(self) -> tuple[str, ...]:
        return ("reports", "outcome", "value")

    def objection(self, problem: Problem) -> str | None:
        if not isinstance(problem.policy, Fitted):
            return "it fits a model again, and so needs an abm.Fitted policy; use 'retrain'"
        if not can_refit(problem.policy.model):
            return f"{type(problem.policy.model).__name__} cannot be fitted again"
        return None

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        require_count("window", self.window, least=0)
        return {"params": problem.policy.start, "policy": None, "batches": []}

    def ask(self, state: State, problem: Problem) -> Offer:
        return Offer(state["params"], policy=state["policy"])

    def tell(self, state: State, batch: Batch) -> State:
        assert isinstance(batch.problem.policy, Fitted)
        batches = [*state["batches"], batch][-self.window :]
        policy = batch.problem.policy.refitted(batches) or state["policy"]
        return state | {"policy": policy, "batches": batches}
