"""Best responses at built-in costs, against formulas and brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from crowds import MATRIX, crowd, kind, numerical, rule
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr

import abm
from abm._numerics.streams import Keyed
from abm.agents.best_response.solve import cost_of_acceptance

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:abm")


class Seller(abm.Agent):
    clicks: float
    ability: float
    luck: float

    def truth(self):
        return self.clicks

    def utility(self, report, belief):
        return belief.score(report) - (report - self.clicks) ** 2 / (2 * self.ability)


class Buyer(abm.Agent):
    searches: float
    value: float
    ability: float

    def truth(self):
        return self.searches

    def utility(self, report, belief):
        demand = np.maximum(self.value - belief.treatment(report), 0)
        return demand**2 / 2 - (report - self.searches) ** 2 / (2 * self.ability)


class Applicant(abm.Agent):
    skill: abm.Vector
    cost: abm.Vector
    merit: float

    def truth(self):
        return self.skill

    def utility(self, report, belief):
        return belief.treatment(report) - (self.cost * (report - self.skill) ** 2).sum(axis=0)


@pytest.mark.parametrize(
    ("name", "rewritten", "params"),
    [
        ("classification", Seller, [-0.49, 0.8]),
        ("classification", Seller, [3.0, -2.0]),
        *(("pricing", Buyer, p) for p in ([5, 0.4], [2.5, 0.5], [8, 0.158], [10, 0], [-4, 0.5])),
        *(("admissions", Applicant, p) for p in ([1, 0], [0.36, 0.93], [-0.6, 0.8])),
    ],
)
def test_the_papers_reports_follow_from_their_utilities_alone(name, rewritten, params):
    scenario = abm.load_scenario(name)
    signs = np.random.default_rng(0).choice([-1, 1], (2, 3000))
    for group in scenario.population.groups:
        agents = group.arrive(Keyed(7, 0, 3000))[0].agents
        offers = np.array(params)[:, None] + 0.02 * signs * (np.array(params) != 0)[:, None]
        belief = abm.Belief(scenario.policy, scenario.allocation, offers, 8.6)
        with np.errstate(divide="ignore", invalid="ignore"):
            formula = agents.report(belief)
        assert_allclose(rewritten(**vars(agents)).report(belief), formula, rtol=0, atol=1e-6)


@pytest.mark.parametrize("solver", [lambda agents: agents, numerical], ids=["formula", "search"])
class TestNoisyCutoff:
    def test_the_better_of_two_peaks_is_chosen(self, solver):
        belief = abm.Belief(abm.Linear([1], noise=0.1), abm.Capacity(0.3), np.ones((1, 1)), 2.0)
        agents = solver(kind()(np.array([1.0, 0.9]), np.full(2, 0.6)))
        assert_allclose(agents.report(belief), [2.145951, 0.9], atol=1e-6)

    @given(
        weight=st.sampled_from([1.0, -0.3, 7.0]),
        noise=st.floats(-3, 0.7).map(lambda power: 10**power),
        seed=st.integers(0, 1000),
    )
    def test_no_point_of_a_fine_grid_is_better(self, solver, weight, noise, seed):
        agents, belief = crowd(1, 25, seed), rule([weight], abm.Threshold(0.5), noise)

        def utility(x):
            return ndtr((0.1 + weight * x - 0.5) / noise) - agents.cost * (x - agents.skill) ** 2

        far = agents.skill + np.linspace(-1, 1, 4001)[:, None] / np.sqrt(agents.cost)
        near = (0.4 + noise * np.linspace(-7, 7, 2001)[:, None]) / weight
        best = np.maximum(utility(far).max(axis=0), utility(near).max(axis=0))
        assert (utility(solver(agents).report(belief)) >= best - 1e-12).all()


COSTS = {
    "quadratic": lambda self: abm.Quadratic(self.cost),
    "elastic": lambda self: abm.Quadratic(self.cost) + abm.Absolute(0.3),
    "linear": lambda self: abm.Absolute(self.cost + 1.1),
    "fee": lambda self: abm.FixedCost(0.2) + abm.Quadratic(self.cost),
    "matrix": lambda self: abm.Quadratic(matrix=MATRIX),
    "infinite": lambda self: abm.Quadratic([self.cost[0], np.inf, 0.5]),
}
LIMITS = {
    "free": None,
    "box": lambda self: abm.Moves(low=self.skill - 0.4, high=[1.0, np.inf, 0.5]),
    "fixed": lambda self: abm.Moves(fixed=[0]),
}
RULES = {
    "direct": (abm.Direct(), 0),
    "capped": (abm.Direct(-0.5, 0.8), 0),
    "hard": (abm.Threshold(0.7), 0),
    "noisy": (abm.Threshold(0.7), 0.15),
}


@pytest.mark.parametrize(("cost", "limits", "how"), list(itertools.product(COSTS, LIMITS, RULES)))
def test_formula_and_search_agree_and_beat_random_reports(cost, limits, how):
    agents = crowd(3, 12, effort=COSTS[cost], moves=LIMITS[limits])
    belief = rule([1.0, -0.6, 0.4], *RULES[how])
    report = agents.report(belief)
    worth = agents.utility(report, belief)
    assert_allclose(agents.utility(numerical(agents).report(belief), belief), worth, atol=1e-8)

    low, high = np.full((2, 3, 12), [[[-np.inf]], [[np.inf]]])
    if limits == "box":
        low, high = agents.skill - 0.4, np.maximum([[1.0], [np.inf], [0.5]], agents.skill)
    if limits == "fixed":
        low[0] = high[0] = agents.skill[0]
    assert_array_equal(report.clip(low, high), report)
    random = np.random.default_rng(1)
    for size in np.geomspace(1e-3, 2, 150):
        step = size * random.normal(size=report.shape) * (random.random(report.shape) < 0.7)
        for other in (report + step, agents.skill + step):
            assert (agents.utility(other.clip(low, high), belief) <= worth + 1e-9).all()


@pytest.mark.parametrize("solver", [lambda agents: agents, numerical], ids=["formula", "search"])
@pytest.mark.parametrize("how", RULES)
@pytest.mark.parametrize("features", [1, 3])
def test_an_answer_does_not_depend_on_the_block(solver, how, features):
    agents = solver(crowd(features, 9))
    belief = rule([1.0, -0.6, 0.4][:features], *RULES[how])
    belief = replace(belief, params=belief.params + np.linspace(0, 0.1, 9))
    report = agents.report(belief)
    for who in (7, slice(4, 5), np.array([8, 1, 4])):
        assert_array_equal(agents[who].report(belief[who]), report[..., who])
    alone = agents[7].utility(report[..., 7], belief[7])
    assert alone == agents.utility(report, belief)[7]


@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-4, 1.0, 3e5]), hidden=st.booleans())
def test_those_who_move_to_a_hard_threshold_are_accepted_there(seed, unit, hidden):
    agents = crowd(1, 200, seed, effort=lambda self: abm.Absolute(self.cost / unit))
    agents = agents.replace(skill=agents.skill * unit)
    belief = rule([0.37 / unit], abm.Threshold(0.3))
    report = (numerical(agents) if hidden else agents).report(belief)
    gap = 0.2 / 0.37 - agents.skill / unit
    movers = (gap > 0) & (gap * agents.cost < 1)
    assert_array_equal(report != agents.skill, movers)
    assert_allclose(report[movers] / unit, 0.2 / 0.37, rtol=1e-9)
    assert belief.treatment(report)[movers].all()


def test_a_full_matrix_moves_features_along_its_inverse():
    agents = crowd(3, 3, effort=COSTS["matrix"])
    move = agents.report(rule([1.0, 0.0, 0.4])) - agents.skill
    assert_allclose(move.T, [np.linalg.solve(2 * MATRIX, [1.0, 0.0, 0.4])] * 3)


@pytest.mark.parametrize("how", RULES)
def test_zero_weights_and_infinite_costs_move_nobody(how):
    agents = crowd(2)
    assert_array_equal(agents.report(rule([0.0, 0.0], *RULES[how])), agents.skill)
    stuck = agents.replace(cost=np.full((2, 40), np.inf))
    assert_array_equal(stuck.report(rule([1.0, 1.0], *RULES[how])), agents.skill)


@pytest.mark.parametrize("how", ["hard", "noisy"])
def test_at_no_cost_everybody_gets_in_and_a_penalty_is_avoided(how):
    belief = rule([1.0, 0.5], *RULES[how])
    free = crowd(2, 10, effort=lambda self: abm.Quadratic([1.0, 0.0]))
    assert_allclose(belief.treatment(free.report(belief)), 1, atol=1e-9)
    audited = crowd(2, 10, benefit=lambda self, flagged: -3 * flagged)
    report = audited.report(belief)
    assert (belief.score(report) <= belief.score(audited.skill)).all()
    assert (belief.treatment(report) < belief.treatment(audited.skill) - 0.5).any()
    assert_allclose(numerical(audited).report(belief), report, atol=1e-6)


def test_discrete_features_are_chosen_together_with_continuous_ones():
    moves = abm.Moves(discrete={"x_2": range(4)}, fixed="x_3", high={"x_2": 2})
    agents = crowd(3, 60, moves=lambda self: moves)
    agents.skill[1] = np.arange(60) % 4
    belief = rule([1.0, 0.7, 0.4], abm.Threshold(2.5))
    options = np.arange(4)[:, None]
    short = np.maximum(2.4 - agents.skill[0] - 0.7 * options - 0.4 * agents.skill[2], 0)
    costs = agents.cost[0] * short**2 + agents.cost[1] * (options - agents.skill[1]) ** 2
    least = np.where(options <= np.maximum(2, agents.skill[1]), costs, np.inf).min(axis=0)
    assert_allclose(cost_of_acceptance(agents, belief), least, atol=1e-10)
    report = agents.report(belief)
    assert_allclose(agents.utility(report, belief), np.maximum(1 - least, 0), atol=1e-10)
    assert set(report[1]) <= {0, 1, 2, 3} and (report[1] != agents.skill[1]).any()
    assert_array_equal(report[2], agents.skill[2])


def test_the_cost_of_acceptance_is_zero_finite_or_infinite():
    agents = kind(moves=lambda self: abm.Moves(high=self.skill + 1))(
        np.array([2.0, 0.4, -3.0]), np.full(3, 8.0)
    )
    belief = rule([1.0], abm.Threshold(1.0), noise=0.3)
    assert_allclose(cost_of_acceptance(agents, belief), [0, 2, np.inf])
    assert cost_of_acceptance(agents[1], belief[1]) == pytest.approx(2)
    only_utility = Applicant(np.array([[0.4], [0.0]]), np.array([[8.0], [2.0]]), np.zeros(1))
    found = cost_of_acceptance(only_utility, rule([1.0, 1.0], abm.Threshold(1.0), noise=0.3))
    assert_allclose(found, 0.25 / (1 / 8 + 1 / 2))
