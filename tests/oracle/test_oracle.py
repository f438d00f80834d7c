from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import Scripted, Seller, best, mse, sellers
from scipy import stats

import abm
from abm.oracle.deployed import Run
from abm.oracle.regret import RegretEvaluator
from abm.simulation.timeline import PublicRecord


@pytest.mark.parametrize(
    ("name", "params", "objective", "within"),
    [
        ("classification", [-0.485584, 0.804640], -1.116763, 1e-4),
        ("pricing", [8.0158, 0.15796], 100.6918, 1e-3),
        ("admissions", [np.cos(1.2039), np.sin(1.2039)], 1.61735, 2e-5),
    ],
)
def test_the_papers_optima(name, params, objective, within):
    found = abm.solve(name)
    assert found.params == pytest.approx(params, abs=5e-4)
    assert found.objective == pytest.approx(objective, abs=within)


@settings(max_examples=5)
@given(st.floats(0.1, 6))
def test_the_optimum_follows_a_setting(top):
    found = abm.solve("classification", settings={"max_ability": top})
    expected = best(top / 2, top**2 / 12)
    assert found.params == pytest.approx(expected, abs=5e-4)
    assert found.objective == pytest.approx(-mse(*expected, top / 2, top**2 / 12), abs=2e-4)


@pytest.mark.parametrize(("params", "revenue"), [([10, 0], 100.002), ([2.5, 0.5], 52.25)])
def test_any_pricing_rule(params, revenue):
    assert abm.solve("pricing", at=params).objective == pytest.approx(revenue, abs=0.01)


def test_a_box_binds_and_can_fix_a_parameter():
    capped = abm.Linear(intercept=0.0, weights=[0.2], high=[np.inf, 0.5])
    assert abm.solve(sellers(policy=capped)).params == pytest.approx([-0.1875, 0.5], abs=1e-4)
    fixed = abm.Linear(intercept=0.0, weights=[0.2], low=[0, -9], high=[0, 9])
    expected = best(variance=0.75)[1]
    assert abm.solve(sellers(policy=fixed)).params == pytest.approx([0, expected], abs=1e-4)


def test_a_users_own_rule_in_awkward_units():
    class Watchful(Seller):
        def report(self, belief):
            return 1000 * (self.clicks + self.ability * 1000 * np.exp(belief.params[1]))

    policy = abm.Policy(lambda x, p: p[0] / 1e4 + np.exp(p[1]) * x[0], start=[0, np.log(1e-3)])
    shift, log_slope = abm.solve(sellers(kind=Watchful, policy=policy)).params
    assert [shift / 1e4, 1000 * np.exp(log_slope)] == pytest.approx(best(), abs=5e-4)


def test_score_noise_adds_its_variance():
    noisy = sellers(policy=abm.Linear(intercept=0.0, weights=[1.0], noise=0.5))
    assert abm.solve(noisy, at=[0, 1]).objective == pytest.approx(-2.0, abs=5e-4)


def test_the_higher_of_two_peaks_is_found():
    class Plain(Seller):
        def report(self, belief):
            return self.clicks

    def peaks(treatment, outcome):
        return np.exp(-8 * treatment**2) + 2 * np.exp(-2 * (treatment - 2.5) ** 2)

    policy = abm.Linear(intercept=0.0, weights=[0.8])
    found = abm.solve(sellers(kind=Plain, policy=policy, objective=peaks))
    assert found.params == pytest.approx([2.5, 0], abs=1e-3)


def test_an_objective_without_a_maximum_is_reported():
    with pytest.raises(abm.RunError, match="no best policy"):
        abm.solve(sellers(objective=lambda prediction, quality: (quality - prediction) ** 2))


def test_the_cutoff_of_one_type():
    row = {"skill_1": 1, "skill_2": 2, "cost_1": 0.5, "cost_2": 2, "merit": 3}
    given = {"types": pd.DataFrame([row]), "noise": 1}
    found = abm.solve("admissions", settings=given, at=[0.6, 0.8])
    assert (found.cutoff, found.objective) == pytest.approx((2.905201, 0.9), abs=1e-6)


def test_a_capacity_without_noise_takes_the_top():
    scenario = sellers(
        abm.Honest(), allocation=abm.Capacity(0.2), objective=lambda seat, quality: seat * quality
    )
    tally = RegretEvaluator(scenario).at(1).field().steady_state(abm.Offer(np.array([0.0, 1.0])))
    assert tally.cutoff == pytest.approx(stats.norm.isf(0.2), abs=1e-3)
    assert tally.objective == pytest.approx(stats.norm.pdf(stats.norm.isf(0.2)), abs=1e-3)


def test_both_regrets_against_the_closed_form():
    slopes, least = (1.0, 0.5, 0.8), mse(*best())
    results = abm.run(sellers(), {"s": Scripted(slopes=slopes, perturbation=0.2)}, periods=3)
    regret = [mse(0, slope) - least for slope in slopes]
    deployed = [(mse(0, slope - 0.2) + mse(0, slope + 0.2)) / 2 - least for slope in slopes]
    assert results.periods.regret.tolist() == pytest.approx(regret, abs=5e-4)
    assert results.periods.deployed_regret.tolist() == pytest.approx(deployed, abs=5e-4)
    assert results.runs.deployed_regret[0] == pytest.approx(np.mean(deployed), abs=5e-4)


def test_a_long_run_is_scored_on_a_sample_that_no_cycle_fools():
    slopes = np.tile([1.0, 0.5], 10_000)
    scores = RegretEvaluator(sellers()).score(
        Run([PublicRecord(abm.Offer(np.array([0.0, slope]))) for slope in slopes])
    )
    regrets = mse(0, slopes) - mse(*best())
    assert np.isfinite(scores.by_period["regret"]).sum() == 1000
    assert scores.regret == pytest.approx(regrets.mean(), abs=4 * regrets.std() * np.sqrt(2 / 1000))


def test_the_deployed_objective_under_a_capacity_is_what_a_simulation_earns():
    fixed = abm.Equilibrium(perturbation=0.3, cutoff_perturbation=2.0, step=0)
    results = abm.run("admissions", {"fixed": fixed}, agents=50_000, periods=30)
    settled = results.periods.query("period > 8")
    expected = results.runs.optimum[0] - settled.deployed_regret.mean()
    earned = settled.realised_objective
    assert earned.mean() == pytest.approx(expected, abs=4 * earned.sem())


def test_the_search_steps_around_rules_where_the_model_breaks():
    class Brittle(Seller):
        def report(self, belief):
            return super().report(belief) + 0 * np.sqrt(1.2 - belief.weights[0])

    policy = abm.Linear(intercept=0.0, weights=[0.1])
    assert abm.solve(sellers(kind=Brittle, policy=policy)).params == pytest.approx(best(), abs=5e-4)


def test_many_features_against_the_closed_form():
    """A random sample as large as the mean field would be off by about 0.01."""
    wide = Path(__file__).parents[2] / "benchmarks" / "wide.py"
    mean = np.log(5) / 8  # of 1 / (2 cost), whose mean square is 1 / 20
    for weights in np.random.default_rng(0).normal(0.05, 0.2, (3, 20)):
        squares = weights**2
        gamed = (mean * squares.sum()) ** 2 + (1 / 20 - mean**2) * squares @ squares
        found = abm.solve(wide, settings={"features": 20}, at=[0, *weights])
        assert -found.objective == pytest.approx(
            1 + ((weights - 0.05) ** 2).sum() + gamed, abs=1e-3
        )


def test_the_optimum_of_many_features_against_the_closed_form():
    """At the optimum the weights are equal, and the intercept undoes the mean move."""
    wide, d = Path(__file__).parents[2] / "benchmarks" / "wide.py", 20
    mean = np.log(5) / 8

    def loss(intercept, weights):
        bias, spread = intercept + mean * weights @ weights, (1 / 20 - mean**2) * (weights**4).sum()
        return 1 + ((weights - 1 / d) ** 2).sum() + spread + bias**2

    grid = (np.full(d, w) for w in np.linspace(0.04, 0.06, 201))
    least = min(loss(-mean * weights @ weights, weights) for weights in grid)
    intercept, *weights = abm.solve(wide, settings={"features": d}).params
    # Fitting d parameters on a random sample as large as the mean field would lose d / 65,536.
    assert loss(intercept, np.array(weights)) - least < d / 65_536 / 10
