"""Sahoo and Wager's estimator in both forms, and their two baselines."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import abm
from abm._numerics.regression import regress
from abm.experiments.reproduction.populations import population, types
from abm.oracle.oracle import Oracle

ESTIMATORS = ["density-free", "poster"]


def at(angle):
    policy = abm.Linear([math.cos(angle), math.sin(angle)], sphere=True, noise=3.412)
    return replace(population(2, 0), policy=policy)


def simulate(world, learner, agents, periods):
    model = abm.Simulation(world, learner, agents=agents)
    model.run(periods)
    return model


def assert_calibrated(world, learner, truth, agents, count):
    table = simulate(world, learner, agents, count + 4).table()[4:]
    errors = table.filter(regex="^gradient_(?!se_)").to_numpy() - truth
    scores = errors / table.filter(regex="^gradient_se_").to_numpy()
    assert np.abs(scores.mean(axis=0)).max() < 4 / math.sqrt(count)
    assert scores.std(axis=0) == pytest.approx(1, abs=4 / math.sqrt(2 * count))
    assert (np.abs(scores) < 1.96).mean() > 0.95 - 4 * math.sqrt(0.95 * 0.05 / count)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("angle", "slope"), [(0.3, 0.15200), (0.9, 0.08717)])
def test_intervals_cover_the_true_gradient(estimator, angle, slope):
    truth = slope * np.array([-math.sin(angle), math.cos(angle)])
    assert_calibrated(at(angle), abm.Equilibrium(step=0, estimator=estimator), truth, 10_000, 300)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_intervals_cover_with_ten_features(estimator):
    world = population(10, 0)
    learner = abm.Equilibrium(
        perturbation=0.02, cutoff_perturbation=0.2, step=0, estimator=estimator
    )
    assert_calibrated(world, learner, abm.solve(world, at=[1] * 10).gradient, 10_000, 150)


class Climber(abm.Agent):
    """A cost that is not quadratic, and an outcome for those who are turned away too."""

    skill: abm.Vector
    cost: abm.Vector
    merit: float

    def truth(self):
        return self.skill

    def effort(self):
        return lambda move: (self.cost * (np.cosh(move) - 1)).sum(axis=0)

    def outcome(self, admitted):
        return np.where(admitted > 0, self.merit, -0.1 * self.merit**2)


def test_another_cost_noise_and_loss():
    world = abm.Scenario(
        population=abm.Table(Climber, types(2, 0)),
        policy=abm.Linear([0.8, 0.6], sphere=True, noise=stats.logistic(scale=2)),
        allocation=abm.Capacity(0.3),
        objective=lambda admitted, outcome: outcome - admitted,
    )
    truth = abm.solve(world, at=[0.8, 0.6])
    way = np.array([-0.6, 0.8])
    field, near = Oracle(world).field(), (truth.params + h * way for h in (-0.01, 0.01))
    low, high = (
        field.steady_state(abm.Offer(world.policy.project(each))).objective for each in near
    )
    assert truth.gradient @ way == pytest.approx((high - low) / 0.02, abs=1e-3)
    assert truth.status == "unique"
    assert_calibrated(world, abm.Equilibrium(step=0), truth.gradient, 2_000, 12)


def test_the_cutoff_can_settle_between_steps():
    table = simulate(at(0.3), abm.Equilibrium(settle=2), 1_000, 9).table()
    assert table["gradient_weight_1"].notna().tolist() == [False, False, True] * 3
    assert (table["param_weight_1"].diff().abs() > 1e-9).tolist() == [0, 0, 0, 1, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("agents", [5, 12])
def test_a_handful_of_agents_gives_a_rule(estimator, agents):
    model = simulate(at(0.3), abm.Equilibrium(estimator=estimator), agents, 30)
    assert np.linalg.norm(model.planner.state["params"]) == pytest.approx(1)


@pytest.mark.parametrize(
    "wrong",
    [{"estimator": "kernel"}, {"settle": -1}, {"settle": 0.5}]
    + [{"cutoff_perturbation": size} for size in (0, math.inf, None, [1, 2])],
)
def test_wrong_settings_are_named(wrong):
    with pytest.raises(abm.InputError, match=next(iter(wrong))):
        abm.Simulation(at(0), abm.Equilibrium(**wrong), agents=100)


@given(st.integers(1, 6), st.integers(30, 70_000), st.floats(-1e6, 1e6))
def test_directions_taken_one_at_a_time_give_simple_regressions(directions, agents, level):
    random = np.random.default_rng(agents)
    signs = random.choice([-1, 1], (directions, agents))
    responses = random.normal(size=(2, agents)) + signs[0]
    fit = regress(signs, *(responses + level), jointly=False)
    slopes = [[stats.linregress(z, y).slope for z in signs] for y in responses]
    assert fit.slopes == pytest.approx(np.array(slopes), abs=1e-8)
    assert fit.noise == pytest.approx(np.cov(responses), abs=1e-8)
    assert fit.inverse == pytest.approx(np.diag(1 / signs.var(axis=1) / agents))


def test_model_only_estimates_the_model_effect_and_stops_where_it_vanishes():
    truth = -1.12381 * np.array([-math.sin(0.9), math.cos(0.9)])
    assert_calibrated(at(0.9), abm.ModelOnly(step=0), truth, 20_000, 100)
    end = simulate(at(0), abm.ModelOnly(), 50_000, 40).planner.state["params"]
    found = abm.solve(at(0), at=end)
    assert np.linalg.norm(found.model_effect) < 0.35  # four times its wander, with this step
    assert np.linalg.norm(found.gradient) > 0.1


def test_ewm_ranks_by_the_effect_on_honest_features():
    table = types(2, 3)
    table["merit"] = 7 + 3 * table["skill_1"] - 4 * table["skill_2"]
    world = abm.load_scenario("admissions", types=table)
    assert simulate(world, abm.EWM(), 2_000, 3).planner.state["params"] == pytest.approx(
        [0.6, -0.8]
    )


@pytest.mark.parametrize("name", ["equilibrium", "model-only", "ewm"])
def test_they_refuse_a_problem_without_seats(name):
    with pytest.raises(abm.InputError, match="does not apply"):
        abm.run("classification", name)
