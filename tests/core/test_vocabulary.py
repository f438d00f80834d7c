"""Policies, offers, allocations and the regression that learners share."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abm
from abm._numerics.blocks import BLOCK
from abm._numerics.regression import regress
from abm._numerics.streams import Keyed
from abm.core.clearing import BatchScores

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(1, 6), st.floats(0.01, 5), st.booleans())
def test_perturbed_offers_stay_feasible(seed, size, spread, sphere):
    rng = np.random.default_rng(seed)
    limits = {"sphere": True} if sphere else {"low": -1, "high": np.linspace(1, 2, size)}
    policy = abm.Linear(rng.uniform(0.1, 1, size), **limits)
    offer = abm.Offer(policy.start, spread * rng.normal(size=(size, 3)), levels=(-2, 0, 2))
    rules = offer.rules(offer.draw(Keyed(seed, 0, size)), policy)  # as many agents as parameters
    if sphere:
        assert np.linalg.norm(rules, axis=0) == pytest.approx(1)
    else:
        assert (policy.feasible.low <= rules.T).all() and (policy.feasible.high >= rules.T).all()


def admit(seats, standing, lottery, who=None):
    capacity, who = abm.Capacity(seats), np.arange(len(standing)) if who is None else who
    clearing = capacity.cleared(BatchScores(standing, lottery))
    return capacity.assign(clearing.break_ties(standing[who], who), clearing.statistics)


@given(seeds, st.integers(10, 300), st.floats(0.1, 0.9), st.sampled_from([1, 3, 10**9]))
def test_exactly_the_stated_number_get_in_and_they_are_the_best(seed, agents, seats, distinct):
    standing = np.random.default_rng(seed).integers(distinct, size=agents).astype(float)
    admitted = admit(seats, standing, seed) > 0
    assert admitted.sum() == int(seats * agents + 0.5)
    assert standing[admitted].min() >= standing[~admitted].max()
    some = np.arange(3, agents, 2)
    assert np.array_equal(admit(seats, standing, seed, some), admitted[some])


@pytest.mark.parametrize("seats", [1e-5, 0.3, 0.99999])
@pytest.mark.parametrize("distinct", [4, 10**12])
def test_a_large_batch_clears_exactly(seats, distinct):
    standing = np.random.default_rng(0).integers(distinct, size=4 * BLOCK).astype(float)
    places = round(seats * len(standing))
    (cutoff,) = abm.Capacity(seats).cleared(BatchScores(standing, 0)).public
    assert cutoff == np.sort(standing)[-places]
    assert admit(seats, standing, 0).sum() == places


def test_ties_are_broken_fairly():
    tied, rounds = np.zeros(10), 2000
    wins = sum(admit(0.3, tied, k) for k in range(rounds))
    assert wins / rounds == pytest.approx(0.3, abs=4 * np.sqrt(0.21 / rounds))


@pytest.mark.parametrize("agents", [12, 500, BLOCK + 77])
def test_regression_is_least_squares_with_an_intercept(agents):
    rng = np.random.default_rng(agents)
    draws = rng.choice(np.array([-127, -1, 1, 127], dtype=np.int8), (3, agents))
    responses = 1e6 + rng.normal(size=(2, 3)) @ draws / 100 + rng.normal(size=(2, agents))
    design = np.vstack([np.ones(agents), draws]).T
    slopes, squares, *_ = np.linalg.lstsq(design, responses.T - 1e6)
    errors = np.sqrt(squares[0] / (agents - 4) * np.linalg.inv(design.T @ design).diagonal())
    fit = regress(draws, *responses)
    assert fit.slopes == pytest.approx(slopes[1:].T, abs=1e-9)
    assert fit.errors[0] == pytest.approx(errors[1:], rel=1e-6)


def test_a_direction_that_repeats_another_gets_no_slope():
    signs = np.array([1, -1, 1, -1, -1], dtype=np.int8)
    assert regress(np.array([signs, signs]), 3.0 * signs).slopes[0] == pytest.approx([3, 0])


def test_jacobian_of_any_rule():
    policy = abm.Policy(lambda x, p: p[0] * np.tanh(p[1] * x[0]), start=[2.0, 0.5])
    x = np.linspace(-2, 2, 9)
    expected = [np.tanh(0.5 * x), 2 * x / np.cosh(0.5 * x) ** 2]
    assert policy.jacobian(x[None], policy.start) == pytest.approx(np.array(expected), abs=1e-8)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: abm.Linear([2.0], high=1), "outside the box"),
        (lambda: abm.Linear([0, 0], sphere=True), "no direction"),
        (lambda: abm.Linear([1], sphere=True, low=0), "not both"),
        (lambda: abm.Linear([1, 2], low=[0, 0, 0]), "one for each"),
        (lambda: abm.Linear([1, 2], low="none"), "one for each"),
        (lambda: abm.Linear([np.nan]), "finite"),
        (lambda: abm.Linear([1], noise=-1), "noise"),
        (lambda: abm.Capacity(1.0), "between 0 and 1"),
        (lambda: abm.Direct(1, 0), "low < high"),
    ],
)
def test_impossible_values_are_refused(make, cause):
    with pytest.raises(abm.InputError, match=cause):
        make()


def test_scores_that_differ_by_rounding_go_to_the_lottery():
    standing = np.repeat([0.0, 0.7, 2.0], [30, 60, 10])
    rounded = standing * (1 + 2e-16 * np.random.default_rng(0).integers(-3, 4, 100))
    assert admit(0.3, rounded, 5).sum() == 30
    assert np.array_equal(admit(0.3, rounded, 5), admit(0.3, standing, 5))
