import numpy as np
import pandas as pd
import pytest
from models import Scripted
from scipy.stats import norm

import abm
from abm.simulation.burden import by_group

AGENTS = 100_000
WITHIN = 4 * 0.5 / np.sqrt(AGENTS / 4)  # four standard errors of a share within half a group


class Pupil(abm.Agent):
    skill: float
    cost: float

    @classmethod
    def draw(cls, random, cost):
        return cls(random.skill.normal(), cost)

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Absolute(self.cost)

    def outcome(self, treatment):
        return self.skill


def scenario(population, allocation, **more):
    return abm.Scenario(
        population=population,
        policy=abm.Linear(intercept=0.0, weights=[1.0]),
        allocation=allocation,
        objective=lambda accepted, skill: accepted * skill,
        collectors={"who": abm.WhoPays(**more)},
    )


def first_period(scenario, agents=AGENTS):
    model = abm.Simulation(scenario, Scripted(), agents=agents)
    model.run(1)
    return model.table()


def test_a_hard_threshold_by_group():
    groups = {"rich": (0.5, abm.Group(Pupil, cost=1.0)), "poor": (0.5, abm.Group(Pupil, cost=4.0))}
    periods = first_period(scenario(abm.Mixture(**groups), abm.Threshold(0.5)))
    table = by_group(periods.assign(learner="fixed")).loc["fixed"]
    for group, cost in (("rich", 1), ("poor", 4)):
        start = 0.5 - 1 / cost  # those from here to the threshold move
        moved = norm.cdf(0.5) - norm.cdf(start)
        distance = 0.5 * moved + norm.pdf(0.5) - norm.pdf(start)
        expected = {
            "moved": moved,
            "manipulation": distance,
            "gaming": distance,
            "improvement": 0,
            "cost": cost * distance,
            "accepted": norm.sf(start),
            "utility": norm.sf(start) - cost * distance,
            "burden": cost * 0.195417 / 2,
            "error": abs(norm.cdf(start) - 0.5),
            "false_acceptance": 2 * max(0.5 - norm.cdf(start), 0),
            "false_rejection": 2 * max(norm.cdf(start) - 0.5, 0),
            "shut_out": 0,
            "displaced": 0,
        }
        assert table.loc[group].to_dict() == pytest.approx(expected, abs=WITHIN)
    assert table.moved["everyone"] == pytest.approx(
        table.moved[["rich", "poor"]].mean(), abs=WITHIN
    )


class Crammer(Pupil):
    """Adds 2 to its report, of which a quarter is real."""

    def report(self, belief):
        return self.skill + 2

    def improve(self, report):
        return self.replace(skill=self.skill + (report - self.skill) / 4)


def test_gaming_is_told_from_improvement():
    row = first_period(scenario(abm.Group(Crammer, cost=3.0), abm.Direct()), 100).iloc[0]
    assert (row.who_gaming, row.who_improvement, row.who_cost) == pytest.approx((1.5, 0.5, 6))
    assert "who_accepted" not in row


def test_gamers_displace_the_qualified():
    def rows(skill, **more):
        return abm.Table(Crammer, pd.DataFrame({"skill": [skill], "cost": [1]}), **more)

    population = abm.Mixture(gamer=(0.5, rows(0)), able=(0.5, rows(1, belief=abm.Honest())))
    able = {"qualified": lambda agents: agents.skill >= 1}
    row = first_period(scenario(population, abm.Capacity(0.7), **able)).iloc[0]
    assert row.who_displaced == pytest.approx(0.6, abs=WITHIN)
    assert row.who_accepted__gamer == 1


def test_where_scores_tie_and_nobody_games_nobody_is_displaced():
    rows = pd.DataFrame({"skill": [1.0, 2, 3], "cost": 1})
    population = abm.Table(Pupil, rows, belief=abm.Honest())
    row = first_period(scenario(population, abm.Capacity(0.5))).iloc[0]
    assert row.who_displaced == 0 and row.who_false_acceptance == 0
    assert row.who_false_rejection == pytest.approx(1 - 0.5 / (2 / 3), abs=WITHIN)


def test_a_statistic_of_costs_leaves_utilities_to_todays_statistics():
    class Envious(abm.Agent):
        skill: float

        @classmethod
        def draw(cls, random):
            return cls(random.skill.normal())

        def truth(self):
            return self.skill

        def effort(self):
            return abm.Quadratic(1.0)

        def report(self, belief):
            return self.skill + 2

        def utility(self, report, belief):
            return belief.statistics["paid"] + 0 * report

        def outcome(self, score):
            return self.skill

    scenario = abm.Scenario(
        abm.Group(Envious),
        abm.Linear([1.0]),
        lambda score, skill: skill,
        statistics={"paid": abm.Mean(lambda cost: cost)},
        collectors={"who": abm.WhoPays()},
    )
    model = abm.Simulation(scenario, abm.Learner(), agents=50)
    model.run(1)
    assert model.table().who_utility.item() == pytest.approx(4)  # and nobody paid the period before
