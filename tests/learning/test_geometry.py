"""Moving within a feasible set, and the least squares that learners and studies share."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abm
from abm._numerics.least_squares import LeastSquares
from abm.core.feasible import Box, Sphere


@given(st.integers(0, 10_000), st.integers(2, 6), st.floats(0, 2.9))
def test_a_walk_on_the_sphere_is_undone_by_its_displacement(seed, size, angle):
    random, sphere = np.random.default_rng(seed), Sphere(size)
    start = sphere.project(random.normal(size=size))
    move = angle * sphere.project(sphere.tangent(start, random.normal(size=size)))
    end = sphere.walk(start, move)
    assert end @ start == pytest.approx(np.cos(angle))
    assert sphere.displacement(start, end) == pytest.approx(move, abs=1e-7)


def test_a_box_knows_its_walls():
    box, params = Box(np.array([0, 0, -np.inf]), np.array([1, 4, np.inf])), np.array([1.0, 1, 0])
    assert box.room(params).tolist() == [0, 1, np.inf]
    assert box.blocked(params, np.ones(3)).tolist() == [True, False, False]
    assert box.until_wall(params, np.array([-1.0, -2, 6])).tolist() == [-0.5, -1, 3]
    assert box.inset(np.full(3, 0.25)).project(params).tolist() == [0.75, 1, 0]


@given(st.integers(1, 4), st.integers(20, 70_000), st.booleans())
def test_standard_errors_are_the_textbooks(features, agents, intercept):
    random = np.random.default_rng(agents)
    x = random.normal(3, 1, size=(features, agents))
    y = x[0] * (1 + random.normal(size=agents))
    design = np.vstack([np.ones((intercept * 1, agents)), x])
    inverse = np.linalg.inv(design @ design.T)
    errors = y - inverse @ design @ y @ design
    fit = LeastSquares(x, intercept=intercept)
    assert fit.coefficients(y) == pytest.approx(inverse @ design @ y, abs=1e-8)
    assert fit.covariance(y) == pytest.approx(inverse @ (design * errors**2) @ design.T @ inverse)
    classical = inverse * (errors @ errors) / (agents - len(design))
    assert fit.covariance(y, robust=False) == pytest.approx(classical)


def test_policies_and_planners_say_what_they_are():
    policy = abm.Linear([1, 0], features=["a", "b"], sphere=True)
    assert repr(policy) == "<Linear on a, b; starts at a=1, b=0; in Sphere(2)>"
    planner = abm.Simulation(abm.load_scenario("classification"), abm.Auto()).planner
    assert repr(planner) == f"<Planner with {abm.Auto()!r}, at intercept=0, clicks=1>"
