"""Kinks of a user's allocation are found, or the scenario is refused."""

import numpy as np
import pytest
from crowds import crowd, rule
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

import abm


def allocation(treat, base=abm.Allocation, **more):
    return type("Own", (base,), {"treat": lambda self, *given: treat(*given), **more})()


def world(allocation, noise=0.3):
    class Worker(abm.Agent):
        skill: float

        @classmethod
        def draw(cls, random):
            return cls(random.skill.normal())

        def truth(self):
            return self.skill

        def effort(self):
            return abm.Quadratic(2.0)

        def outcome(self, wage):
            return self.skill

    return abm.Scenario(abm.Group(Worker), abm.Linear([1.0], noise=noise), np.multiply, allocation)


@pytest.mark.parametrize("base", [abm.Allocation, abm.Direct])
def test_a_response_to_an_unnamed_kink_meets_its_first_order_condition(base):
    agents = crowd(1).replace(cost=np.full(40, 3.0))

    def error(**more):
        own = allocation(lambda s: np.maximum(s - 0.4, 0), base, **more)
        report = agents.report(rule([1.0], own, noise=0.3))
        return np.abs(6 * (report - agents.skill) - norm.cdf((0.1 + report - 0.4) / 0.3)).max()

    assert error() == pytest.approx(error(kinks=lambda self: [0.4]), abs=1e-6)
    assert error() < 1e-4 < 1e-2 < error(kinks=lambda self: [])


@given(st.floats(-1e6, 1e6), st.floats(0.1, 10), st.floats(0.01, 100))
def test_both_ends_of_a_clipped_score_are_found(low, width, slope):
    high = low + width * max(abs(low), 1)
    found = allocation(lambda s: slope * np.clip(s, low, high)).kinks()
    assert_allclose(found, [low, high], rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    "treat",
    [
        np.tanh,
        np.exp,
        lambda s: np.logaddexp(0, 50 * s),
        lambda s: s / 3 + 1e6,
        lambda s: s**3,
        lambda s: np.maximum(s, 0) ** 2,
    ],
)
def test_a_smooth_treatment_has_none(treat):
    assert allocation(treat).kinks() == []
    abm.Simulation(world(allocation(lambda s: treat(s / 10))), abm.Learner(), agents=10)


MEAN = {"statistics": ("mean",), "clear": lambda self, scores: scores.mean(np.abs)}


def test_a_kink_can_move_with_a_statistic():
    own = allocation(lambda s, mean: np.clip(s - mean, 0, 2) + np.abs(s + 1), **MEAN)
    assert_allclose(own.kinks(5.0), [-1, 5, 7])


@pytest.mark.parametrize(
    "own",
    [
        allocation(lambda s, mean: np.minimum(s, mean / 2), **MEAN),
        allocation(lambda s: np.clip(s, 0, 1), kinks=lambda self: [0.0]),
    ],
)
def test_any_other_is_refused_under_noise(own):
    abm.Simulation(world(own, noise=0), abm.Learner(), agents=10)
    with pytest.raises(abm.InputError, match=r"changes its slope at a score of .* kinks"):
        abm.Simulation(world(own), abm.Learner(), agents=10)
