"""The oracle knows its error, where an even sample would be confidently wrong."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import Scripted
from scipy import optimize, stats

import abm

EASE, EASE_SQUARED = math.log(2 / 0.3) / 3.4, 1 / 2.4
"""The mean and mean square of 1 / (2 cost), for a cost that is uniform from 0.3 to 2."""


def usual_cost(random):
    return random.cost.uniform(0.3, 2)


def predicting(feature, noise, cost=usual_cost):
    """The outcome is the feature plus `noise(random, feature)`, predicted from the report."""

    class Firm(abm.Agent):
        size: float
        cost: float
        luck: float

        @classmethod
        def draw(cls, random):
            size = feature(random)
            return cls(size, cost(random), noise(random, size))

        def truth(self):
            return self.size

        def effort(self):
            return abm.Quadratic(self.cost)

        def outcome(self, prediction):
            return self.size + self.luck

    return abm.Scenario(
        abm.Group(Firm), abm.Linear([1.0], 0.0), lambda guess, sales: -((sales - guess) ** 2)
    )


def sized(law):
    return predicting(lambda r: r.size.sample(law), lambda r, size: 0.3 * size * r.luck.normal())


def earned(law, intercept, slope):
    gap, mean, square = 1 - slope, law.mean(), law.moment(2)
    shift = intercept + slope**2 * EASE
    gaming = slope**4 * (EASE_SQUARED - EASE**2)
    return -((gap**2 + 0.09) * square - 2 * gap * mean * shift + shift**2 + gaming)


@pytest.mark.parametrize(
    "law",
    [stats.lognorm(1.5), stats.lognorm(2), stats.t(3), stats.pareto(3), stats.weibull_min(0.3)],
    ids=["lognormal-1.5", "lognormal-2", "student", "pareto", "weibull"],
)
def test_heavy_tails(law):
    start, best = abm.solve(sized(law), at=[0, 1]), abm.solve(sized(law))
    for found in (start, best):
        assert found.objective == pytest.approx(
            earned(law, *found.params), abs=3 * found.objective_se
        )
        assert 0 < found.objective_se < 1e-3 * abs(found.objective)
    assert 0 < best.objective - start.objective < EASE_SQUARED
    most = optimize.minimize(lambda p: -earned(law, *p), [0, 1], method="Nelder-Mead", tol=1e-9)
    assert earned(law, *best.params) > -most.fun - 0.01 * (-most.fun - earned(law, 0, 1))


@pytest.mark.parametrize(
    ("chance", "happens"),
    [
        (1e-5, lambda r: r.loss.bernoulli(1e-5)),
        (1e-9, lambda r: r.loss.bernoulli(1e-9)),
        (1e-6, lambda r: r.one.bernoulli(1e-3) & r.other.bernoulli(1e-3)),
        (1e-6, lambda r: r.loss.choice([0, 1, 0], [0.5, 1e-6, 0.5 - 1e-6])),
        (1e-6, lambda r: r.loss.choice(1.0 * (np.arange(1_000_000) == 400_000))),
    ],
)
def test_rare_costly_outcomes(chance, happens):
    world = predicting(lambda r: r.size.normal(), lambda r, _: happens(r) / math.sqrt(chance))
    found = abm.solve(world, at=[0, 1])
    expected = -(1 + EASE_SQUARED - 2 * EASE * math.sqrt(chance))
    assert found.objective == pytest.approx(expected, abs=3 * found.objective_se)
    assert found.objective_se < 0.01


def test_a_tail_is_followed_though_another_draw_breaks_the_model_far_out():
    def cost(random):  # negative beyond 5.5 standard deviations
        return random.cost.normal(5.5, 1)

    world = predicting(lambda r: r.size.normal(), lambda r, _: r.luck.lognormal(0, 2), cost)
    found = abm.solve(world, at=[0, 0])
    assert found.objective == pytest.approx(-(1 + math.exp(8)), abs=3 * found.objective_se)
    assert found.objective_se < 3


def test_one_extreme_row_in_a_table_too_large_for_the_usual_sample():
    class Row(abm.Agent):
        x: float
        y: float

        def report(self, belief):
            return self.x

        def outcome(self, prediction):
            return self.y

    table = pd.DataFrame(np.random.default_rng(0).normal(size=(150_000, 2)), columns=["x", "y"])
    table.loc[77_777, "y"] = 1000
    world = replace(sized(stats.norm()), population=abm.Table(Row, table))
    found = abm.solve(world, at=[0, 0])
    assert found.objective == pytest.approx(-(table.y**2).mean(), abs=3 * found.objective_se + 1e-9)
    assert found.objective_se < 0.01


def test_an_objective_without_a_mean_is_not_printed():
    world = sized(stats.t(1.5))
    for found in (abm.solve(world), abm.solve(world, at=[0, 1])):
        assert np.isnan([found.objective, found.objective_se]).all()
        assert "may have no mean" in found.warning
    runs = abm.run(world, periods=1).runs
    assert "oracle" not in set(runs.learner)
    assert runs[["objective", "optimum", "regret", "deployed_regret"]].isna().all(axis=None)
    assert "may have no mean" in runs.unresolved[0]


def test_regret_under_a_heavy_tail():
    law, slopes = stats.lognorm(2), (1.02, 0.99, 1.0)
    learner = Scripted(slopes=slopes, perturbation=0.01)
    run = abm.run(sized(law), {"scripted": learner}, periods=3).runs.iloc[0]
    best = earned(law, *abm.solve(sized(law)).params)
    regret = np.mean([best - earned(law, 0, slope) for slope in slopes])
    deployed = np.mean([best - earned(law, 0, b + h) for b in slopes for h in (-0.01, 0.01)])
    assert run.regret == pytest.approx(regret, abs=4 * run.regret_se)
    assert run.deployed_regret == pytest.approx(deployed, abs=4 * run.deployed_regret_se)
    assert max(run.regret_se, run.deployed_regret_se) < 0.05 * regret


def selecting(bar, mean=0.0, sd=1.0, start=(0.0, 1.0, 1.0)):
    """Accepting is worth the sum of two skills, less `bar`. The second shows in any units."""

    class Applicant(abm.Agent):
        skill: abm.Vector
        cost: float
        luck: float

        @classmethod
        def draw(cls, random):
            return cls(random.z.normal(size=2), usual_cost(random), random.luck.normal())

        def truth(self):
            return [self.skill[0], mean + sd * self.skill[1]]

        def effort(self):
            return abm.Quadratic([0.1 * self.cost, 3 * self.cost / sd**2])

        def outcome(self, accepted):
            return self.skill[0] + self.skill[1] + self.luck - bar

    policy = abm.Linear(start[1:], start[0])
    return abm.Scenario(abm.Group(Applicant), policy, np.multiply, abm.Threshold(0))


def selected(bar, intercept, first, second):
    """By quadrature over the cost: an applicant gets in from a score of −√(Σ β²/rate)."""
    nodes, weights = np.polynomial.legendre.leggauss(100)
    cost, size = 1.15 + 0.85 * nodes, math.hypot(first, second)
    edge = (-intercept - np.sqrt((first**2 / 0.1 + second**2 / 3) / cost)) / size
    return (
        weights / 2 @ ((first + second) / size * stats.norm.pdf(edge) - bar * stats.norm.sf(edge))
    )


def most_selected(bar):
    found = optimize.minimize(
        lambda p: -1e4 * selected(bar, *p, 1), [-6, 0.6], method="Nelder-Mead"
    )
    return -found.fun / 1e4


def test_few_qualify():
    rule = [-7.043, 0.7145, 0.9511]
    given, best = abm.solve(selecting(4), at=rule), abm.solve(selecting(4))
    for found in (given, best):
        assert found.objective == pytest.approx(
            selected(4, *found.params), abs=3 * found.objective_se
        )
    assert best.objective > given.objective
    assert selected(4, *best.params) > most_selected(4) - 3 * best.objective_se
    assert best.objective_se < 0.02 * best.objective


def test_a_start_that_accepts_everybody_because_a_feature_is_far_from_zero():
    intercept, first, second = (found := abm.solve(selecting(0, mean=1e6, sd=50))).params
    own = selected(0, intercept + 1e6 * second, first, 50 * second)
    assert own > most_selected(0) - 3 * found.objective_se


def in_units(mean, sd, policy, **more):
    class Person(abm.Agent):
        z: abm.Vector
        cost: float

        @classmethod
        def draw(cls, random):
            return cls(random.z.normal(size=2), usual_cost(random))

        def truth(self):
            return [self.z[0], mean + sd * self.z[1]]

        def effort(self):
            return abm.Quadratic([self.cost, more.get("dearer", 1) * self.cost / sd**2])

        def outcome(self, treatment):
            return self.z[0] + self.z[1]

    objective = more.get("objective", lambda guess, outcome: -((outcome - guess) ** 2))
    return abm.Scenario(abm.Group(Person), policy, objective, more.get("allocation", abm.Direct()))


@settings(max_examples=8)
@given(st.integers(-3, 7), st.sampled_from([0, 2020, -1e4, 1e6]), st.booleans())
def test_the_optimum_is_the_same_in_any_units(power, offset, from_ones):
    sd = 10.0**power
    policy = abm.Linear([1, 1], 0) if from_ones else abm.Linear([1, 1 / sd], -offset)
    found = abm.solve(in_units(offset * sd, sd, policy))
    least = optimize.minimize_scalar(
        lambda w: 2 * (1 - w) ** 2 + 4 * w**4 * (EASE_SQUARED - EASE**2), (0, 1)
    )
    assert found.objective == pytest.approx(-least.fun, abs=3 * found.objective_se)
    assert found.params[1:] * [1, sd] == pytest.approx([least.x] * 2, abs=1e-3)


@pytest.mark.parametrize(("mean", "sd"), [(5e4, 2e4), (1e6, 1.0), (0, 1e-5)])
def test_a_ranking_on_the_sphere_is_the_same_in_any_units(mean, sd):
    world = in_units(
        mean,
        sd,
        abm.Linear([1, 1], sphere=True),
        allocation=abm.Capacity(0.3),
        objective=np.multiply,
    )
    honest = replace(world, population=abm.Group(world.population.kind, belief=abm.Honest()))
    found = abm.solve(honest)
    assert found.params[1] * sd / found.params[0] == pytest.approx(1, abs=0.1)
    best = math.sqrt(2) * stats.norm.pdf(stats.norm.isf(0.3))
    assert found.objective == pytest.approx(best, abs=4 * found.objective_se)


def test_regret_is_withheld_if_a_run_finds_a_peak_that_the_oracle_missed():
    def needle(guess, outcome):
        return -np.minimum(guess**2, 1) + 5 * (np.abs(guess - 37.3) < 0.01)

    world = replace(sized(stats.norm()), objective=needle)

    class Lucky(abm.Learner):
        def begin(self, problem, baseline):
            return {"params": np.array([37.3, 0.0])}

    run = abm.run(world, {"lucky": Lucky()}, periods=2).runs.iloc[0]
    assert run.objective == pytest.approx(4)
    assert np.isnan([run.regret, run.optimum]).all()
    assert "missed a peak" in run.unresolved


def test_the_commands_show_the_error(cli):
    found = cli("solve", "classification", "--json").json()
    assert found["objective"] == pytest.approx(-1.116763, abs=3 * found["objective_se"])
    assert "±" in cli("solve", "classification").out
    assert "standard error is at most" in cli("run", "pricing", "--periods", 2).out
