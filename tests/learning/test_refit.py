"""The best rule for one batch, against least squares and the Bayes rule."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from scipy.special import expit

import abm
from abm._numerics.least_squares import LeastSquares
from abm.core.batch import unaffected
from abm.learning.refit import refit

N = 20_000


def batch(policy, allocation, objective, x, outcome, treatment, model=unaffected, hide=False):
    problem = abm.Problem(policy, allocation, objective, model)
    score, value = policy.score(x, policy.start[:, None]), objective(treatment, outcome)
    seen = np.where(treatment > 0, outcome, np.nan) if hide else outcome
    offer = abm.Offer(policy.start)
    return abm.Batch(problem, offer, np.empty((0, len(score))), x, score, treatment, seen, value)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", [500, 70_000])
def test_a_prediction_is_refitted_by_least_squares_within_its_box(seed, size):
    random = np.random.default_rng(seed)
    x = random.normal(size=size) + 0.4 * random.normal(size=(3, size)) + 2
    y = random.normal(size=3) @ x + random.normal(size=size)
    low, high = [-np.inf, -0.3, -0.3, 0], [np.inf, 0.3, np.inf, 0.5]
    policy = abm.Linear([0, 0, 0], 0, low=low, high=high)
    seen = batch(policy, abm.Direct(), lambda w, y: -((w - y) ** 2), x, y, np.zeros(size))
    exact = lsq_linear(np.c_[np.ones(size), x.T], y, (low, high), method="bvls").x
    assert_allclose(refit(seen, policy.start), exact, atol=2e-3)


POLICIES = {
    "free": abm.Linear([1, 0], 0),
    "zero": abm.Linear([0, 0], 0),
    "sphere": abm.Linear([0, -1], 0, sphere=True),
    "fixed weight": abm.Linear([3, 0], 9, low=[-99, 3, -99], high=[99, 3, 99]),
    "noisy": abm.Linear([1, 0], 0, noise=0.01),
    "not linear": abm.Policy(lambda x, p: x[0] + p[0] ** 3 * x[1] - p[1], [0.2, 3], features=2),
}


@pytest.mark.parametrize("seen", ["all", "accepted", "only values"])
@pytest.mark.parametrize("name", POLICIES)
def test_a_threshold_is_refitted_to_the_bayes_rule(name, seen):
    random, policy = np.random.default_rng(0), POLICIES[name]
    x = random.normal(size=(2, N)) + np.array([[0], [1]])
    chance = expit(2 * x[0] + x[1] + 0.5)
    repaid, trial = 1.0 * (random.random(N) < chance), 1.0 * (random.random(N) < 0.5)
    model = None if seen == "only values" else unaffected

    def profit(approved, repaid):
        return approved * (4 * repaid - 3)

    data = batch(policy, abm.Threshold(0.2), profit, x, repaid, trial, model, seen == "accepted")
    params = refit(data, policy.start)
    assert_allclose(policy.project(params), params)
    gain = 4 * chance - 3
    regret = np.mean(gain * ((gain > 0) * 1.0 - (policy.score(x, params[:, None]) >= 0.2)))
    # Empirical maximisation loses of the order of n^(-2/3); a plain 50% cut would lose 0.08.
    assert regret < 3 * (N / 2) ** (-2 / 3)


def test_a_bar_is_raised_past_those_who_bunch_at_it_only_if_that_pays():
    policy = abm.Policy(lambda x, p: x[0] - p[0], [1.0])
    x = np.r_[np.linspace(-2, 0, 100), np.ones(50), np.linspace(1.01, 2, 100)][None]
    for good, accepted in ((20, 100), (30, 150)):
        y = np.r_[np.zeros(150 - good), np.ones(100 + good)]
        data = batch(policy, abm.Threshold(), lambda w, y: 1.0 * (w == y), x, y, 1.0 * (x[0] >= 1))
        assert np.sum(x >= refit(data, policy.start)) == accepted


def test_the_rejected_are_judged_by_the_trend_among_the_accepted():
    policy = abm.Linear([1], -1)
    x = np.linspace(-2, 2, 401)[None]
    data = batch(
        policy, abm.Threshold(), np.multiply, x, x[0] - 0.305, 1.0 * (x[0] >= 1), hide=True
    )
    intercept, weight = refit(data, policy.start)
    assert -intercept / weight == pytest.approx(0.305, abs=0.005)


@pytest.mark.parametrize("fixed", [False, True])
def test_under_a_capacity_scores_follow_the_gain(fixed):
    policy = abm.Linear([1, 0], **({"low": [1, -9], "high": [1, 9]} if fixed else {"sphere": True}))
    random = np.random.default_rng(0)
    x, trial = random.normal(size=(2, 500)), 1.0 * (random.random(500) < 0.5)
    data = batch(policy, abm.Capacity(0.3), lambda w, y: y, x, trial * ([4, 3] @ x), trial, None)
    assert_allclose(refit(data, policy.start), [1, 0.75] if fixed else [0.8, 0.6], atol=1e-3)


@given(st.integers(1, 5), st.integers(20, 70_000), st.floats(-1e5, 1e5))
def test_the_fitted_line_is_least_squares(features, agents, level):
    random = np.random.default_rng(agents)
    reports, seen = random.normal(size=(features, agents)), np.arange(agents) % 3 > 0
    values = np.where(seen, reports[0] + random.normal(size=agents), np.nan)
    wanted = np.linalg.lstsq(np.vstack([np.ones(agents), reports]).T[seen], values[seen])[0]
    fit = LeastSquares(np.vstack([reports + level, np.full(agents, 7.0)]), among=seen)
    intercept, *slopes = fit.coefficients(values)
    assert slopes == pytest.approx([*wanted[1:], 0], abs=1e-8)
    assert intercept + level * sum(slopes) == pytest.approx(wanted[0], abs=1e-7)


FAR_POLICIES = {
    "same rule": lambda mean: abm.Linear([1, 1], -mean),
    "ones": lambda mean: abm.Linear([1, 1], 0),
    "bounded": lambda mean: abm.Linear([1, 1], -mean, low=-1e9, high=1e9),
    "not linear": lambda mean: abm.Policy(
        lambda x, p: p[0] + p[1] * x[0] + p[2] * x[1], [-mean, 1, 1], features=2
    ),
}


@pytest.mark.parametrize("mean", [2020, 1e6])
@pytest.mark.parametrize("name", FAR_POLICIES)
def test_a_prediction_is_refitted_when_a_feature_is_far_from_zero(name, mean):
    random, policy = np.random.default_rng(0), FAR_POLICIES[name](mean)
    z = random.normal(size=(2, 2000))
    x, y = z + np.array([[0], [mean]]), [0.5, -2] @ z + random.normal(size=2000)
    seen = batch(policy, abm.Direct(), lambda w, y: -((w - y) ** 2), x, y, np.zeros(2000))
    design = np.c_[np.ones(2000), z.T]
    scores = policy.score(x, refit(seen, policy.start)[:, None])
    assert_allclose(scores, design @ np.linalg.lstsq(design, y)[0], atol=2e-3)


@pytest.mark.parametrize("allocation", [abm.Threshold(), abm.Capacity(0.3)], ids=repr)
def test_a_selection_does_not_depend_on_a_features_origin(allocation):
    random = np.random.default_rng(0)
    z, trial = random.normal(size=(2, 4000)), 1.0 * (random.random(4000) < 0.5)
    gain = 4.0 * (random.random(4000) < expit([1, -2] @ z)) - 3

    def scores(mean):
        policy, x = abm.Linear([1, 1], -mean), z + np.array([[0], [mean]])
        params = refit(batch(policy, allocation, np.multiply, x, gain, trial), policy.start)
        return policy.score(x, params[:, None])

    assert_allclose(scores(1e6), scores(0), atol=0.01)
