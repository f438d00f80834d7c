import numpy as np
import pytest
from scipy import stats

import abm
from abm.study import estimates

OLS = [-31.4325, 0.248228, 3.693537, 17.927061]
OLS_SE = [26.2397, 0.262209, 1.551452, 8.048476]
GRADIENT, GRADIENT_SE = [996.217, 42.870, -26.777], [1215.40, 82.83, 16.84]
UPDATED = [-30.9684, 0.260681, 3.979336, 9.001502]
MSE, MSE_SE = [770.91, 977.60, 831.68], [64, 87, 77]


def to_their_digits(found, published):
    for value, wanted in zip(found, published, strict=True):
        assert abs(value - wanted) <= 0.6 * 10.0 ** -len(str(wanted).partition(".")[2])


def test_the_survey_from_the_command_line(shared, cli):
    data = shared("income_survey")
    options = "--features age,education,car --outcome income -l iterative --json"
    options += " --set iterative.step=0,1/80000,1/150,1/3 --set iterative.refit_intercept=true"
    fit = cli("study", "init", *options.split(), "--baseline", data / "baseline_fit.csv").json()
    to_their_digits(fit["rule"] + fit["se"], OLS + OLS_SE)
    wave = cli("study", "update", data / "wave1.csv", "--relative", "1/3", "--json").json()
    to_their_digits(wave["gradient"][1:] + wave["gradient_se"][1:], GRADIENT + GRADIENT_SE)
    to_their_digits(wave["next_rule"], UPDATED)
    assert "no component of the gradient is significant" in wave["verdict"]
    tests = [("baseline_test", 0), ("wave1_test", 0), ("wave2_test", 1)]
    found = [cli("study", "evaluate", data / f"{n}.csv", "--after", k, "--json") for n, k in tests]
    to_their_digits([-each.json()["objective"] for each in found], MSE)
    to_their_digits([each.json()["objective_se"] for each in found], MSE_SE)


def batch_of(policy, allocation, offer, draws, value, treatment):
    problem = abm.Problem(policy, allocation, lambda treatment, outcome: outcome)
    return abm.Batch(problem, offer, draws, None, None, treatment, value, value)


def test_standard_errors_are_hc0():
    random = np.random.default_rng(0)
    draws = random.integers(-1, 2, (2, 300)).astype(np.int8)
    offer = abm.Offer(np.array([1.0, 2.0]), np.array([[1e3, 5e2], [0, 1e-3]]), levels=(-1, 0, 1))
    value = random.normal(draws[0], 1 + 3 * np.abs(draws[1]))
    batch = batch_of(abm.Linear([1, 2]), abm.Direct(), offer, draws, value, value)
    design = np.column_stack([np.ones(300), batch.offers.T])
    weights = np.linalg.pinv(design)
    residuals = value - design @ weights @ value
    found = estimates.gradient(batch)
    assert found.slopes == pytest.approx((weights @ value)[1:])
    assert found.errors == pytest.approx(np.sqrt(weights**2 @ residuals**2)[1:])


def test_under_a_capacity_it_is_two_stage_least_squares():
    random, n = np.random.default_rng(1), 2_000
    draws = random.choice([-1, 1], (2, n)).astype(np.int8)
    offer = abm.Offer(np.array([1.0]), np.array([[0.2, 0]]), np.array([0.1, 0.5]))
    admitted = (random.normal(0.4 * draws[0] - 0.5 * draws[1]) > 0.5).astype(float)
    value = admitted * random.normal(3 + draws[0])
    batch = batch_of(abm.Linear([1]), abm.Capacity(0.3), offer, draws, value, admitted)
    regressors = np.array([np.ones(n), batch.offers[0], admitted]).T
    instruments = np.array([np.ones(n), batch.offers[0], batch.shifts])
    weights = np.linalg.solve(instruments @ regressors, instruments)
    residuals = value - regressors @ weights @ value
    found = estimates.gradient(batch)
    assert found.slopes[0] == pytest.approx(weights[1] @ value)
    assert found.errors[0] == pytest.approx(np.sqrt(weights[1] ** 2 @ residuals**2))


def test_the_dropout_test_has_its_size_and_sees_a_dislike_of_any_change():
    random, trials = np.random.default_rng(2), 1_000
    draws = random.integers(-1, 2, (trials, 2, 400))
    alarms = np.mean([estimates.dropout(z, random.random(400) < 0.9) < 0.05 for z in draws])
    assert abs(alarms - 0.05) < 4 * np.sqrt(0.05 * 0.95 / trials)
    assert estimates.dropout(draws[0], random.random(400) < 1 - 0.4 * np.abs(draws[0, 0])) < 1e-4


def test_a_plan_against_the_closed_form():
    """Nobody games, so with the intercept 0.1 the objective is −(ε − 0.1 − 0.5z)² for a sign z:
    its gradient is −0.2, a wave's estimate has variance 12.16/n, and perturbing costs 0.25."""
    learner = abm.Iterative(perturbation=[0.5, 0], step=0.25, schedule="constant")
    honest = abm.load_scenario("classification", max_ability=0.0)
    scenario = abm.Scenario(honest.population, abm.Linear([1.0], 0.1), honest.objective)
    row = abm.plan(scenario, learner, agents=100, waves=1, replicates=200).iloc[0]
    assert abs(row.sign_right - stats.norm.cdf(0.2 / 0.1216**0.5)) < 4 * row.sign_right_se
    assert abs(row.gain - (0.1**2 - 0.05**2 - 0.25**2 * 0.1216)) < 4 * row.gain_se
    assert row.cost == pytest.approx(25, rel=0.02)
    assert row.possible_gain == pytest.approx(0.01, rel=0.02)
    assert np.isnan(row.sign_right_weight_1)


def test_the_plan_command(cli):
    options = ["pricing", "-l", "iterative", "--waves", "1,2", "--replicates", 2]
    rows = cli("study", "plan", *options, "--agents", "100,1000", "--json").json()
    assert [(row["agents"], row["waves"]) for row in rows] == [
        (100, 1),
        (100, 2),
        (1000, 1),
        (1000, 2),
    ]
    assert rows[2]["cost"] == pytest.approx(10 * rows[0]["cost"])
    assert "whole number" in cli("study", "plan", *options, "--agents", "2.5").err
