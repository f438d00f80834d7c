"""Best responses to rules, costs and utilities that have no formula."""

import numpy as np
import pandas as pd
import pytest
from crowds import MATRIX, crowd, rule
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import abm
from abm.agents.best_response.solve import cost_of_acceptance

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:abm")


def test_a_curved_rule_gives_the_nearest_point_of_its_boundary():
    policy = abm.Policy(lambda x, p: p[0] - np.hypot(x[0] - 4, x[1]), [2.5], features=2)
    belief = abm.Belief(policy, abm.Threshold(0), policy.start[:, None])
    agents = crowd(2, 30, effort=lambda self: abm.Quadratic(0.3))
    away = agents.skill - [[4], [0]]
    gap = np.maximum(np.linalg.norm(away, axis=0) - 2.5, 0)
    assert_allclose(cost_of_acceptance(agents, belief), 0.3 * gap**2, atol=1e-8)
    nearest = agents.skill - away * gap / np.linalg.norm(away, axis=0)
    report = agents.report(belief)
    assert_allclose(report, np.where(0.3 * gap**2 < 1, nearest, agents.skill), atol=1e-4)
    assert_array_equal(belief.treatment(report), 0.3 * gap**2 < 1)


def test_many_peaks_are_searched_within_bounds():
    def utility(self, x, belief):
        return np.sin(5 * x + self.cost) - 0.05 * (x - self.skill) ** 2

    agents = crowd(1, utility=utility, moves=lambda self: abm.Moves(-5, 5, grid=60))
    best = utility(agents, np.linspace(-5, 5, 20_001)[:, None], None).max(axis=0)
    assert (utility(agents, agents.report(rule([1.0])), None) >= best - 1e-12).all()


def test_a_utility_needs_no_truth_and_may_peak_far_away():
    def utility(self, x, belief):
        x = x - 1e4 * self.skill
        return -(x[0] ** 2) - x[1] ** 2 - 1.98 * x[0] * x[1]

    agents = crowd(2, 5, utility=utility, truth=None, effort=None)
    assert_allclose(agents.report(rule([1.0, 1.0])), 1e4 * agents.skill, atol=1e-5)


def test_a_benefit_is_averaged_over_the_noise_of_a_direct_score():
    agents = crowd(1, benefit=lambda self, wage: -np.exp(-wage))
    report = agents.report(rule([1.0], noise=0.8))
    marginal = np.exp(-(0.1 + report) + 0.8**2 / 2)
    assert_allclose(2 * agents.cost * (report - agents.skill), marginal, atol=1e-6)


def test_a_capacity_takes_another_convex_cost_and_noise():
    class Student(abm.Agent):
        skill: float

        def truth(self):
            return self.skill

        def effort(self):
            return lambda move: np.abs(move) ** 3

        def outcome(self, admitted):
            return admitted * self.skill

    noise = stats.logistic(scale=0.7)
    scenario = abm.Scenario(
        population=abm.Table(Student, pd.DataFrame({"skill": [1.0]})),
        policy=abm.Linear([1.0], low=0.5, high=2, noise=noise),
        allocation=abm.Capacity(0.3),
        objective=lambda admitted, skill: skill,
    )
    # One type: the marginal cost 3 m² equals the noise's density at the quantile that fills seats.
    cutoff = 1 + np.sqrt(noise.pdf(noise.isf(0.3)) / 3) + noise.isf(0.3)
    assert abm.solve(scenario, at=[1.0])["cutoff"] == pytest.approx(cutoff, abs=1e-6)
    model = abm.Simulation(scenario, abm.Learner(), agents=4000)
    model.run(8)
    error = np.sqrt(0.3 * 0.7 / 4000) / noise.pdf(noise.isf(0.3))
    assert model.table()["cutoff"].iloc[-1] == pytest.approx(cutoff, abs=5 * error)


def test_a_cost_of_ones_own_matches_a_constrained_optimiser():
    agents = crowd(3, 6, effort=lambda self: lambda m: (self.cost * np.abs(m) ** 2.5).sum(axis=0))
    belief = rule([1.0, -0.6, 0.4], abm.Threshold(4.0))
    for i, found in enumerate(cost_of_acceptance(agents, belief)):
        need = 4.0 - belief.score(agents.skill)[i]
        wall = optimize.LinearConstraint([1.0, -0.6, 0.4], need)
        cost = agents[i].effort()
        best = optimize.minimize(cost, np.ones(3), constraints=wall, tol=1e-12).fun
        assert found == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize(
    ("methods", "error", "message"),
    [
        ({"effort": lambda self: abm.Absolute(0.5)}, abm.RunError, "rises without end"),
        ({"effort": lambda self: abm.Quadratic(0)}, abm.RunError, "rises without end"),
        ({"utility": lambda self, x, b: np.log(x[0] - 9)}, abm.RunError, "NaN even without"),
        ({"utility": lambda self, x, b: -np.sqrt(9 - x[0])}, abm.RunError, "at which it is NaN"),
        ({"utility": lambda self, x, b: -(x**2)}, abm.InputError, "one number per agent"),
        ({"effort": lambda self: abm.Quadratic(-self.cost)}, abm.InputError, "0 or more"),
        ({"effort": lambda self: abm.Quadratic(np.eye(2))}, abm.InputError, "matrix="),
        ({"effort": lambda self: abm.Quadratic(matrix=MATRIX)}, abm.InputError, "3 rows"),
        ({"effort": lambda self: abm.Quadratic(matrix=-np.eye(2))}, abm.InputError, "definite"),
        ({"effort": None}, abm.InputError, "needs a method"),
        ({"moves": lambda self: abm.Moves(fixed="x1")}, abm.InputError, "Did you mean"),
        ({"moves": lambda self: abm.Moves(1, 0)}, abm.InputError, "low <= high"),
        (
            {"moves": lambda self: abm.Moves(discrete={0: range(10**12)})},
            abm.InputError,
            "combinations",
        ),
    ],
)
def test_failure_is_loud(methods, error, message):
    with pytest.raises(error, match=message):
        crowd(2, 5, **methods).report(rule([1.0, 1.0]))


def test_costs_add_and_take_one_agent_or_many():
    cost = abm.Quadratic([1, 2]) + abm.Absolute([0, 1]) + abm.FixedCost(10) + (lambda m: m[0])
    assert_array_equal(cost(np.array([[0.0, 1.0], [0.0, -2.0]])), [0, 1 + 8 + 2 + 10 + 1])
    assert abm.Quadratic([1, 2])(np.array([1.0, -2.0])) == 9
    assert abm.Quadratic(matrix=[[2, 1], [1, 2]])(np.array([1.0, -2.0])) == 6
    assert_array_equal(abm.FixedCost([1, 2])(np.array([[0, 1.0], [3.0, 3.0]])), [2, 3])
    assert_array_equal(abm.Absolute(np.inf)(np.array([0.0, 1.0])), [0, np.inf])


@pytest.mark.parametrize("size", [1, 2, 5])
def test_plain_python_runs_one_agent_at_a_time(size):
    @abm.one_by_one
    def report(self, belief):
        shown = list(self.skill)
        for j, weight in enumerate(belief.weights):
            if weight != 0:
                shown[j] += weight / (2 * self.cost[j])
        return shown

    @abm.one_by_one
    def utility(self, report, belief):
        paid = sum(c * (x - s) ** 2 for c, x, s in zip(self.cost, report, self.skill, strict=True))
        return belief.score(report) - paid if paid < 1e6 else -np.inf

    belief = rule([1.0, -0.6])
    formula = crowd(2, size).report(belief)
    for agents in (crowd(2, size, report=report), crowd(2, size, utility=utility)):
        assert_allclose(agents.report(belief), formula, atol=1e-6)
        assert_allclose(agents[0].report(belief[0]), formula[:, 0], atol=1e-6)
