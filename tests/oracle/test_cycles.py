"""Cutoffs that do not come to their equilibrium: what rules then earn, and the warning."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq
from test_competition import follower

import abm
from abm.experiments.reproduction.populations import population, types
from abm.oracle.deployed import Run
from abm.oracle.regret import RegretEvaluator
from abm.oracle.settling import unsettled
from abm.simulation.timeline import PublicRecord

OUTER = brentq(lambda s: 3 * math.tanh(s) - s, 1, 4)


def swing(cutoff):
    return -3 * np.tanh(cutoff)


@pytest.mark.parametrize(
    ("response", "status", "earned"),
    [
        (swing, "unstable", OUTER**2),
        (lambda s: np.where(s < 0, 1.0, -2.0), "none", (1 + 4) / 2),
        (lambda s: 3 * np.tanh(s - 1) + 1, "several", (1 - OUTER) ** 2),  # the start is below 1
    ],
)
def test_a_rule_earns_the_mean_along_its_path(response, status, earned):
    found = abm.solve(follower(response))
    assert (found.status, found.long_run_objective) == (status, pytest.approx(earned))


@pytest.mark.parametrize(
    ("response", "belief", "earned"),
    [
        (swing, abm.Lagged(3), OUTER**2),
        (swing, abm.Adaptive(0.2), 0),
        (lambda s: 3 + s / 2, abm.Adaptive(0.001), 36),
    ],
)
def test_a_lag_keeps_a_cycle_and_averaging_calms_it(response, belief, earned):
    oracle = RegretEvaluator(follower(response, belief=belief)).at(1)
    assert oracle.best == pytest.approx(earned, abs=1e-4)


@pytest.mark.parametrize(("noise", "angle"), [(1, 1.0), (0.5, 0.8), (0, 0)])
def test_regret_is_what_a_run_loses_when_the_equilibrium_is_not_reached(noise, angle):
    world = abm.load_scenario("admissions", types=types(2, 0), noise=noise)
    policy = abm.Linear([math.cos(angle), math.sin(angle)], sphere=True, noise=noise)
    results = abm.run(
        replace(world, policy=policy), {"held": abm.Learner()}, agents=50_000, periods=44
    )
    run = results.runs.iloc[0]
    late = results.periods.realised_objective[20:]  # 24 periods: whole laps of 2, 3 or 4
    assert run.objective == pytest.approx(run.optimum - run.regret)
    # An agent's objective has a standard deviation below 3.
    assert run.objective == pytest.approx(late.mean(), abs=5 * 3 / math.sqrt(24 * 50_000))


def test_rules_on_the_way_are_scored_by_their_own_cycles():
    evaluator = RegretEvaluator(abm.load_scenario("admissions", types=types(2, 0), noise=1))
    rules = [np.array([math.cos(angle), math.sin(angle)]) for angle in (1.0, 1.3)]
    scores = evaluator.score(Run([PublicRecord(abm.Offer(params), [9.0]) for params in rules]))
    assert scores.by_period["objective"] == pytest.approx(
        list(map(evaluator.at(1).objective, rules))
    )


def test_the_best_rule_is_best_in_the_long_run():
    oracle = RegretEvaluator(abm.load_scenario("admissions", types=types(2, 0), noise=0.5)).at(1)
    others = [np.array([math.cos(angle), math.sin(angle)]) for angle in np.linspace(0, 1.5, 31)]
    assert oracle.best >= max(map(oracle.objective, others)) - 1e-4


def test_a_cycle_that_sampling_hides_is_still_reported():
    results = abm.run(
        follower(lambda s: swing(10 * s) / 10), {"held": abm.Learner()}, agents=10, periods=5
    )
    assert f"between {-OUTER / 10:.4g} and {OUTER / 10:.4g}" in results.runs.unsettled[0]


def verdict(world, learner, agents, periods=60, seed=0):
    model = abm.Simulation(world, learner, agents=agents, seed=seed)
    model.run(periods)
    return unsettled(model.table())


@pytest.mark.parametrize("noise", [1, 0.3])
def test_a_cycling_run_says_so(noise):
    world = abm.load_scenario("admissions", types=types(2, 0), noise=noise)
    assert "did not settle" in verdict(world, abm.Learner(), 5_000)


def test_a_cycle_shows_while_a_learner_moves_the_rule():
    world = abm.load_scenario("admissions", types=types(2, 0), noise=1)
    assert "did not settle" in verdict(world, abm.Equilibrium(step=0.003), 20_000)


@pytest.mark.parametrize("agents", [30, 1_000, 30_000])
@pytest.mark.parametrize(
    "learner", [abm.Learner(), abm.Equilibrium(), abm.ModelOnly(step=0.5), abm.Retrain()]
)
def test_sampling_and_learning_raise_no_alarm(learner, agents):
    assert verdict(population(2, 0), learner, agents, periods=30) is None


def test_heavy_tails_and_shocks_raise_no_alarm():
    wild = replace(
        follower(np.zeros_like),
        policy=abm.Linear([1.0], sphere=True, noise=stats.t(1.5)),
        allocation=abm.Capacity(0.005),
    )
    assert [verdict(wild, abm.Learner(), 2_000, seed=seed) for seed in range(5)] == [None] * 5
    for period in (35, 45, 58):
        shocks = [abm.Shock(period, allocation=abm.Capacity(0.1))]
        assert verdict(replace(population(2, 0), shocks=shocks), abm.Learner(), 20_000) is None
    assert verdict(abm.load_scenario("classification"), abm.Learner(), 100) is None
