"""The pieces of `auto`'s method, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import abm
from abm.learning.auto import design, memory
from abm.learning.auto.constants import DELAYS, RATES
from abm.learning.auto.step import Bounds
from abm.learning.auto.stretch import stretch_at

seeds = st.integers(0, 10_000)


@given(st.integers(1, 4), st.integers(1, 4), seeds)
def test_the_nearest_move_is_that_of_a_general_solver(size, count, seed):
    random = np.random.default_rng(seed)
    bounds = Bounds(random.normal(size=(count, size)), random.uniform(0.1, 1, count), np.empty(0))
    target, values = 2 * random.normal(size=size), random.uniform(0.2, 3, size)
    vectors = np.linalg.qr(random.normal(size=(size, size)))[0]
    metric = vectors * values @ vectors.T
    move, multipliers = bounds.nearest(target, values, vectors)
    solved = minimize(
        lambda u: (u - target) @ metric @ (u - target) / 2,
        np.zeros(size),
        constraints={"type": "ineq", "fun": lambda u: bounds.room - bounds.normals @ u},
        tol=1e-12,
    )
    assert move == pytest.approx(solved.x, abs=1e-3)
    assert metric @ (target - move) == pytest.approx(multipliers @ bounds.normals, abs=1e-6)


@given(st.integers(1, 5), st.integers(0, 3))
def test_a_switchback_is_balanced_and_blind_to_a_trend(size, cycle):
    turns = 4 * size * cycle + np.arange(4 * size)
    moves = np.array([design.switchback(np.arange(1.0, size + 1), 0, turn) for turn in turns])
    assert not moves.sum(axis=0).any()
    assert not (turns @ moves).any()
    assert np.abs(moves).max(axis=0).tolist() == list(range(1, size + 1))


def test_what_is_left_of_the_past_follows_each_kind_of_memory():
    periods = np.arange(1, 16)
    late = [periods <= delay for delay in DELAYS]
    fading = [rate ** (periods - 1) for rate in RATES]
    expected = np.array([0 * periods, *late, *fading])
    assert memory.inherited_shares(15) == pytest.approx(expected)


@given(st.integers(1, 4), seeds)
def test_rescaling_a_threshold_rule_changes_no_decision(features, seed):
    random = np.random.default_rng(seed)
    policy = abm.Linear(random.normal(size=features), random.normal())
    problem = abm.Problem(policy, abm.Threshold(0.3), np.multiply, None, 100, 0)
    rows = np.vstack([np.ones(200), random.normal(size=(features, 200))])
    stretch = stretch_at(problem, policy.start, np.cov(rows))
    rules = policy.start * random.uniform(0.5, 2, (5, features + 1))
    assert np.array_equal(stretch.rescaled(rules) @ rows > 0.3, rules @ rows > 0.3)
    moved = policy.start + stretch.directions(policy.start) @ random.normal(size=features)
    assert stretch.rescaled(moved[None])[0] == pytest.approx(moved)
