"""`two_features`, `hard_threshold` and `credit`, against figures worked out independently."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

import abm
from abm.agents.best_response.solve import cost_of_acceptance


@pytest.mark.parametrize(
    ("slopes", "error"),
    [((0.4, 0.4), 0.624960), ((0.448979, 0.283942), 0.560248), ((0.456623, 0.248671), 0.557181)],
)
def test_two_features_errors(slopes, error):
    found = abm.solve("two_features", at=[-np.dot(slopes, slopes), *slopes])
    assert -found["objective"] == pytest.approx(error, abs=2e-4)


def test_two_features_optimum():
    assert_allclose(abm.solve("two_features")["params"][1:], [0.456623, 0.248671], atol=2e-4)


@pytest.mark.parametrize(
    ("learner", "slopes"), [(abm.Naive(), [0.4, 0.4]), (abm.Retrain(), [0.448979, 0.283942])]
)
def test_two_features_refits(learner, slopes):
    model = abm.Simulation(abm.load_scenario("two_features"), learner, agents=50_000)
    model.run(6)
    error = np.sqrt(0.56 / 0.75 / 50_000)  # of a least-squares slope
    assert_allclose(model.planner.state["params"][1:], slopes, atol=4 * error)


@pytest.mark.parametrize(
    ("threshold", "cost", "accuracy", "burden", "movers"),
    [
        (0, 2, 0.808538, 0, 0.191462),
        (0.25, 2, 0.901294, 0.049610, 0.197413),
        (0.5, 2, 1, 0.195417, 0.191462),
        (0.5, 4, 0.901294, 0.390834, 0.092756),
    ],
)
def test_hard_threshold(cli, threshold, cost, accuracy, burden, movers):
    solved = cli("solve", "hard_threshold", "--at", threshold, "--set", f"cost={cost}", "--json")
    assert solved.json()["objective"] == pytest.approx(accuracy, abs=2 / 2**16)

    scenario = abm.load_scenario("hard_threshold", threshold=threshold, cost=cost)
    skill = ndtri((np.arange(200_000) + 0.5) / 200_000)
    agents = scenario.population.kind(skill, cost)
    belief = abm.Belief(scenario.policy, scenario.allocation, np.array([[threshold]]))
    report = agents.report(belief)
    assert np.mean(report != skill) == pytest.approx(movers, abs=1e-5)
    assert_allclose(report[report != skill], threshold, rtol=0, atol=1e-15)
    assert cost_of_acceptance(agents, belief)[skill >= 0].mean() == pytest.approx(burden, abs=1e-6)

    model = abm.Simulation(scenario, abm.Learner(), agents=40_000)
    model.run(1)
    seen = model.table().iloc[0]
    assert seen["who_moved"] == pytest.approx(movers, abs=4 * 0.4 / np.sqrt(40_000))
    assert seen["who_burden"] == pytest.approx(burden, abs=4 * 0.62 / np.sqrt(20_000))


def test_an_experiment_finds_the_bar_that_a_naive_fit_misses():
    runs = abm.run("hard_threshold", ["naive", "iterative"], periods=30, threads=1).runs
    assert_allclose(np.ravel([*runs["params"]]), [0, 0.5], atol=0.05)


@pytest.mark.parametrize("real", [False, True], ids=["generated", "real"])
def test_gaming_a_scorecard_burdens_small_credit_lines_more(shared, real):
    scenario = abm.load_scenario(
        "credit", table=shared("credit/taiwan_credit.csv") if real else None
    )
    if real:
        rates = [group.read["default"].mean() for group in scenario.population.groups]
        assert np.dot(rates, scenario.population.shares) == pytest.approx(0.2212)
    model = abm.Simulation(scenario, abm.Naive())
    model.run(5)
    means = model.table().mean()
    assert means["who_burden__small line"] > means["who_burden__large line"] > 0
    (people, *_) = model.period.people()
    assert not people.move[:2].any() and people.move[3].any()
    plain = dataclasses.replace(scenario, collectors={})
    runs = abm.run(plain, ["naive", "iterative"], replicates=8, threads=1, trace=0).runs
    worth = runs.pivot(index="replicate", columns="learner", values="objective")
    gains = worth["iterative"] - worth["naive"]
    assert gains.mean() > 2 * gains.sem()
