"""Offers and traces do not depend on how a machine rounds, or on its linear algebra library."""

import numpy as np
import pytest

import abm


class Applicant(abm.Agent):
    skill: float

    @classmethod
    def draw(cls, random, error):
        return cls(random.skill.uniform(1, 2) * (1 + error))

    def truth(self):
        return self.skill

    def report(self, belief):
        return self.skill

    def outcome(self, admitted):
        return self.skill

    def carry(self, random, treatment):
        return Applicant(self.skill + 0.1 * treatment)


def contest(error=0.0, turnover=0.5):
    return abm.Scenario(
        population=abm.Group(Applicant, error=error),
        policy=abm.Linear([1.0], low=1, high=1),
        allocation=abm.Capacity(0.25),
        objective=lambda admitted, skill: admitted * skill,
        turnover=turnover,
        agents=100,
        periods=5,
    )


@pytest.mark.parametrize("stored", [0, 3, 100])
@pytest.mark.parametrize("turnover", [0.5, 1.0])
def test_the_last_to_get_in_still_does_where_scores_round_down(stored, turnover):
    results = abm.run(contest(turnover=turnover), "naive", trace=stored)
    here, there = (
        abm.trace(results, period=4, everyone=True, scenario=contest(error, turnover))
        for error in (0.0, -1e-15)
    )
    assert (there["score"] < here["score"]).all()
    assert there["treatment"].sum() == 25
    assert there["treatment"].equals(here["treatment"])


def test_a_trace_that_fails_does_not_assume_that_the_scenario_changed():
    results = abm.run(contest(), "naive")
    with pytest.raises(abm.RunError, match=r"scenario is as it was.*another machine"):
        abm.trace(results, period=2, scenario=contest(error=1e-4))


@pytest.mark.parametrize(
    ("weights", "released"),
    [
        ([0.6, 0.8], [[-0.8], [0.6]]),
        ([-0.6, 0.8], [[0.8], [0.6]]),
        ([0, 1, 0], [[-1, 0], [0, 0], [0, 1]]),
        ([1, 2, 2], np.array([[-2, -2], [2, -1], [-1, 2]]) / 3),
    ],
)
def test_a_sphere_has_one_set_of_directions(weights, released):
    policy = abm.Linear(weights, sphere=True)
    assert policy.feasible.directions(policy.start) == pytest.approx(np.array(released), abs=1e-15)
