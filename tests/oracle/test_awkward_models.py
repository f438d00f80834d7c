"""Models as users really write them: poor starts, odd units, in-place edits, shared limits."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import Scripted, Seller, best, mse, sellers
from scipy.optimize import minimize

import abm
from abm.oracle.deployed import Run
from abm.oracle.regret import RegretEvaluator
from abm.simulation.timeline import PublicRecord


def pricing(intercept, slope):
    policy = abm.Linear(intercept=intercept, weights=[slope])
    return dataclasses.replace(abm.load_scenario("pricing"), policy=policy)


@pytest.mark.parametrize("start", [(40, 0.4), (-20, 0.4), (0, 0)])
def test_the_oracle_leaves_a_plateau(start):
    assert abm.solve(pricing(*start)).objective == pytest.approx(100.6918, abs=0.001)


def test_refitting_leaves_a_plateau():
    model = abm.Simulation(pricing(-1, 0), abm.Naive(), agents=200_000)
    assert model.planner.state["params"] == pytest.approx([2.5, 0.5], abs=0.06)


def test_the_oracle_travels_far_from_a_tiny_start():
    tiny = abm.Linear(intercept=0.0, weights=[1e-8])
    assert abm.solve(sellers(policy=tiny)).params == pytest.approx(best(), abs=5e-4)


def test_an_outcome_that_only_a_distant_treatment_affects():
    class Buyer(Seller):
        def outcome(self, price):
            return 1000 + self.luck > price

    with pytest.raises(abm.InputError, match="outcome_model"):
        abm.run(sellers(kind=Buyer, objective=np.multiply), "retrain")


@pytest.mark.parametrize("method", ["report", "outcome"])
def test_randomness_from_elsewhere_is_refused(method):
    rng = np.random.default_rng(0)
    kind = type("Dicey", (Seller,), {method: lambda self, _: rng.normal(self.clicks)})
    with pytest.raises(abm.InputError, match=r"np\.random"):
        abm.solve(sellers(kind=kind))


def test_an_objective_cannot_edit_its_arguments():
    def objective(prediction, quality):
        quality -= prediction
        return -(quality**2)

    with pytest.raises(abm.InputError, match="in place"):
        abm.run(sellers(objective=objective))


def test_offers_are_recorded_as_they_were_made():
    class Shrinking(abm.Learner):
        def begin(self, problem, baseline):
            return {"params": problem.policy.start, "spread": np.eye(2)}

        def ask(self, state, problem):
            state["spread"] /= 2
            return abm.Offer(state["params"], state["spread"])

    model = abm.Simulation(sellers(), Shrinking())
    model.run(3)
    assert [offer.spread[0, 0] for offer in model.offers] == [0.5, 0.25, 0.125]


def test_a_brief_shock_in_a_long_run_has_its_true_weight():
    able = abm.Group(Seller, max_ability=30)
    shocks = [abm.Shock(4000, population=able), abm.Shock(4003, population=abm.Group(Seller))]
    scores = RegretEvaluator(sellers(shocks=shocks)).score(
        Run([PublicRecord(abm.Offer(np.array([0.0, 1.0])))] * 5000)
    )
    usual, brief = mse(0, 1) - mse(*best()), mse(0, 1, 15, 75) - mse(*best(15, 75), 15, 75)
    assert scores.regret == pytest.approx((4997 * usual + 3 * brief) / 5000, abs=1e-3)


def test_a_period_in_which_nobody_is_accepted_is_not_divergence():
    shocks = [abm.Shock(t, allocation=abm.Threshold(bar)) for t, bar in ((5, 99), (6, 0))]
    scenario = sellers(allocation=abm.Threshold(0), objective=np.multiply, shocks=shocks)
    model = abm.Simulation(scenario, abm.Iterative(), agents=5000)
    model.run(7)
    assert (model.table().realised_objective > 0).tolist() == [True] * 4 + [False, True, True]


def test_a_batch_holds_no_more_of_a_field_than_it_shows():
    class Secretive(Seller):
        @classmethod
        def draw(cls, random):
            return cls(random.clicks.normal(), 1.0, random.luck.normal(size=3))

        def outcome(self, prediction):
            return self.luck[0]

    model = abm.Simulation(sellers(kind=Secretive), Scripted())
    model.run(1)
    assert model.planner.state["told"][0].outcome.base.size == 1000


def test_regret_does_not_depend_on_what_was_scored_before():
    scenario = sellers(policy=abm.Linear(intercept=0.0, weights=[1.0], noise=0.3))
    wide, narrow = (abm.Offer(scenario.policy.start, np.eye(2)[:, :k] / 5) for k in (2, 1))
    used = RegretEvaluator(scenario)
    used.score(Run([PublicRecord(narrow)]))
    assert (
        used.score(Run([PublicRecord(wide)])).deployed_regret
        == RegretEvaluator(scenario).score(Run([PublicRecord(wide)])).deployed_regret
    )


class Student(abm.Agent):
    hours: float
    bend: float

    def truth(self):
        return [0 * self.hours, 0, 0]

    def moves(self):
        return abm.Moves(low=0, budget=self.hours, prices=[1, 2, 0.5])

    def effort(self):
        return abm.Quadratic(self.bend)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.1, 2]))
def test_a_budget_is_spent_where_it_pays_most(seed, bend):
    rng = np.random.default_rng(seed)
    policy, hours = abm.Linear(rng.uniform(-0.5, 2, 3)), rng.uniform(0.1, 2)
    report = Student(hours, bend).report(abm.Belief(policy, abm.Direct(), policy.start))

    def loss(effort):
        return bend * effort @ effort - policy.start @ effort

    within = {"type": "ineq", "fun": lambda effort: hours - effort @ [1, 2, 0.5]}
    expected = minimize(loss, np.zeros(3), bounds=[(0, None)] * 3, constraints=within, tol=1e-12)
    assert within["fun"](report) > -1e-8 and report.min() >= 0
    assert loss(report) == pytest.approx(expected.fun, abs=1e-7)


def test_a_limit_that_the_search_cannot_follow_stops_the_run():
    class Walled(Student):
        def moves(self):
            return abm.Moves(low=0)

        def utility(self, report, belief):
            return np.where(report.sum(axis=0) <= self.hours, belief.score(report), -np.inf)

    policy = abm.Linear([1, 2, 0.5])
    with pytest.raises(abm.RunError, match="budget"):
        Walled(1.0, 0.0).report(abm.Belief(policy, abm.Direct(), policy.start))
