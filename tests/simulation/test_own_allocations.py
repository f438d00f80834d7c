"""A user's own allocation is asked, like any other, by agents, the simulation and the oracle."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import abm
from abm._numerics.blocks import BLOCK

AWARDS = """
import numpy as np

import abm


class Awards(abm.Allocation):
    statistics = ("gold", "silver")

    def clear(self, scores):
        return scores.top(0.1), scores.top(0.3)

    def treat(self, score, gold, silver):
        return np.where(score >= gold, 1.0, 0.5 * (score >= silver))


class Student(abm.Agent):
    skill: abm.Vector
    cost: float

    @classmethod
    def draw(cls, random):
        return cls(random.skill.normal(size=2), random.cost.choice([0.1, 1.0]))

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Quadratic([self.cost, 5.0])

    def outcome(self, award):
        return self.skill[0] + self.skill[1]


def scenario(noise: float = 1.0):
    return abm.Scenario(
        population=abm.Group(Student),
        policy=abm.Linear([1.0, 0.2], sphere=True, noise=noise),
        allocation=Awards(),
        objective=lambda award, merit: award * merit,
        learners={"fixed": abm.Learner()},
    )
"""


@pytest.fixture
def awards():
    Path("awards.py").write_text(AWARDS)
    return "awards.py"


def brute_force(angle):
    """The cutoffs and objective of the awards, on grids. A true score is standard normal under any
    rule of length one, and merit given that score is (β₁ + β₂) times it."""
    first, second = math.cos(angle), math.sin(angle)
    score, gain = np.linspace(-6, 6, 241), np.linspace(0, 2.5, 1001)
    weights = stats.norm.pdf(score) / stats.norm.pdf(score).sum() / 2
    reaches = [first**2 / cost + second**2 / 5 for cost in (0.1, 1.0)]
    cutoffs = np.array([2.0, 1.0])
    for _ in range(14):
        reached = score[:, None] + gain
        prize = sum(0.5 * stats.norm.cdf(reached - cutoff) for cutoff in cutoffs)
        shown = np.concatenate([score + gain[(prize - gain**2 / r).argmax(1)] for r in reaches])

        def above(cutoff, shown=shown):
            return stats.norm.sf(cutoff - shown) * np.tile(weights, 2)

        cutoffs = [optimize.brentq(lambda c, s=s: above(c).sum() - s, -9, 9) for s in (0.1, 0.3)]
    merit = np.tile((first + second) * score, 2)
    return cutoffs, sum(0.5 * above(cutoff) @ merit for cutoff in cutoffs)


def test_two_tiers_are_solved_as_by_brute_force(awards):
    found = abm.solve(awards)
    angle = math.atan2(found.params[1], found.params[0])
    cutoffs, objective = brute_force(angle)
    assert found.status == "unique"
    assert [found.statistics[name] for name in ("gold", "silver")] == pytest.approx(
        cutoffs, abs=1e-3
    )
    assert found.objective == pytest.approx(objective, abs=3 * found.objective_se + 1e-5)
    assert objective > max(brute_force(angle + turn)[1] for turn in (-0.04, 0.04))


def test_two_tiers_are_simulated_and_traced_as_by_brute_force(awards):
    model = abm.Simulation(abm.load_scenario(awards), abm.Learner(), agents=BLOCK + 4464)
    model.run(20)
    late, (cutoffs, objective) = model.table().tail(14), brute_force(math.atan(0.2))
    for name, expected in zip(
        ("gold", "silver", "realised_objective"), [*cutoffs, objective], strict=True
    ):
        assert late[name].mean() == pytest.approx(expected, abs=4 * late[name].sem() + 5e-4)
    counts = model.period.frame().treatment.value_counts()
    assert counts.to_dict() == {0.0: 49_000, 0.5: 14_000, 1.0: 7_000}


def test_the_commands_work_on_two_tiers(awards, cli):
    sizes = "--agents", 500, "--periods", 6
    (run,) = cli("run", awards, "-l", "fixed", *sizes, "--out", "run", "--json").json()
    assert run["objective"] == pytest.approx(brute_force(math.atan(0.2))[1], abs=2e-4)
    assert run["regret"] == pytest.approx(run["optimum"] - run["objective"])
    traced = abm.trace("run", period=4, everyone=True)
    assert traced.treatment.value_counts().to_dict() == {0.0: 350, 0.5: 100, 1.0: 50}
    assert (traced.gain > -0.05).all() and traced.manipulation.max() > 0.5
    assert cli("trace", "run", "--top", 3).code == cli("report", "run").code == 0
    assert "gold" in cli("solve", awards, "--at", "1,1").out


@pytest.mark.parametrize("belief", [abm.Lagged(2), abm.Adaptive(0.5), abm.Noisy(cutoff_sd=0.0)])
def test_any_way_of_knowing_comes_to_the_same_two_tiers(awards, belief):
    world = abm.load_scenario(awards)
    world = replace(world, population=abm.Group(world.population.kind, belief=belief))
    model = abm.Simulation(world, abm.Learner(), agents=20_000)
    model.run(40)
    late = model.table().tail(24)[["gold", "silver"]]
    assert (abs(late.mean() - brute_force(math.atan(0.2))[0]) < 5 * late.sem()).all()


def test_a_lottery_fills_both_tiers_when_everybody_is_tied(awards):
    class Twin(abm.load_scenario(awards).population.kind):
        def report(self, belief):
            return 0 * self.skill + 1

        def outcome(self, award):
            return 1 + 0 * award

    world = replace(abm.load_scenario(awards, noise=0), population=abm.Group(Twin))
    model = abm.Simulation(world, abm.Learner(), agents=1000)
    model.run(1)
    assert model.period.frame().treatment.value_counts().to_dict() == {0.0: 700, 0.5: 200, 1.0: 100}
    assert abm.solve(world, at=[1, 0]).objective == pytest.approx(0.2)


class Worker(abm.Agent):
    skill: float
    cost: float

    @classmethod
    def draw(cls, random, cost=1.0):
        return cls(random.skill.normal(), cost)

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Quadratic(self.cost)

    def outcome(self, treatment):
        return self.skill


def workers(allocation, noise=0.0, **more):
    policy = abm.Linear([1.0], 0.0, noise=noise)
    return abm.Scenario(abm.Group(Worker), policy, np.multiply, allocation, **more)


def simulated(world, periods=1, agents=100_000):
    model = abm.Simulation(world, abm.Learner(), agents=agents)
    model.run(periods)
    return model.period.frame()


def test_a_subclass_of_direct_that_halves_the_score_halves_the_move():
    class Halved(abm.Direct):
        def treat(self, score):
            return score / 2

    assert simulated(workers(Halved()), agents=50).manipulation.tolist() == pytest.approx(
        [0.25] * 50
    )


def test_a_subclass_of_threshold_that_awards_a_half():
    class Half(abm.Threshold):
        def treat(self, score):
            return 0.5 * super().treat(score)

    expected = 0.5 * stats.norm.pdf(1 - math.sqrt(0.5))  # those within √0.5 move up to the cutoff
    found, values = abm.solve(workers(Half(1.0)), at=[0, 1]), simulated(workers(Half(1.0))).value
    assert found.objective == pytest.approx(expected, abs=3 * found.objective_se)
    assert values.mean() == pytest.approx(expected, abs=4 * values.sem())


class Grades(abm.Allocation):
    def __init__(self, bars, prizes):
        self.bars, self.prizes = bars, prizes

    def treat(self, score):
        return sum(
            prize * (score >= bar) for bar, prize in zip(self.bars, self.prizes, strict=True)
        )

    def cutoffs(self):
        return self.bars


@given(
    st.lists(st.floats(0.05, 2), min_size=2, max_size=3),
    st.lists(st.floats(-0.5, 2), min_size=3, max_size=3),
    st.sampled_from([0, 0.01, 0.1, 0.5, 2]),
    st.floats(0.05, 5),
)
def test_no_report_beats_the_best_response_to_several_cutoffs(gaps, prizes, noise, cost):
    grades = Grades(np.cumsum(gaps).tolist(), prizes[: len(gaps)])
    policy, skills = abm.Linear([1.0], noise=noise), np.linspace(-3, 6, 37)
    belief = abm.Belief(policy, grades, policy.start[:, None], cutoff=grades.bars[0])

    def utility(report):
        chances = [
            stats.norm.cdf(report - b, 0, noise) if noise else report >= b for b in grades.bars
        ]
        return sum(map(np.multiply, grades.prizes, chances)) - cost * (report - skills) ** 2

    best = utility(Worker(skills, np.full(37, cost)).report(belief))
    others = np.concatenate([np.linspace(-9, 12, 4001), grades.bars])[:, None]
    assert (best >= utility(others).max(axis=0) - 1e-7).all()


def test_a_treatment_that_jumps_and_slopes_under_noise():
    class Commission(abm.Threshold):
        def treat(self, score):
            return np.where(score >= self.cutoff, 1 + 0.2 * score, 0.0)

    policy, skills = abm.Linear([1.0], noise=0.3), np.linspace(-1, 2, 13)
    belief = abm.Belief(policy, Commission(1.0), policy.start[:, None], cutoff=1.0)
    reports = np.linspace(-1, 3, 40_001)[:, None]
    passes = stats.norm.cdf(reports - 1, 0, 0.3)
    pay = (1 + 0.2 * reports) * passes + 0.2 * 0.3**2 * stats.norm.pdf(reports - 1, 0, 0.3)
    expected = reports[(pay - (reports - skills) ** 2).argmax(axis=0), 0]
    assert Worker(skills, np.ones(13)).report(belief) == pytest.approx(expected, abs=1e-3)


def test_shares_of_a_fixed_pot():
    """Each gets score / mean score, so moves by 1 / (2 mean), and mean = 3 + 1 / (2 mean)."""

    class Pot(abm.Allocation):
        statistics = ("usual",)

        def clear(self, scores):
            return scores.mean()

        def treat(self, score, usual):
            return score / usual

    usual = (3 + math.sqrt(11)) / 2
    found = abm.solve(workers(Pot()), at=[3, 1])
    assert found.statistics == {"usual": pytest.approx(usual, abs=1e-4)}
    assert found.objective == pytest.approx(1 / usual, abs=3 * found.objective_se + 1e-5)
    assert found.contraction_rate == pytest.approx(1 / (2 * usual**2), rel=0.01)
    world = replace(workers(Pot()), policy=abm.Linear([1.0], 3.0))
    people = simulated(world, periods=4, agents=10_000)
    assert people.treatment.mean() == pytest.approx(1)
    assert people.manipulation.mean() == pytest.approx(1 / (2 * usual), rel=4 * 0.01 / usual)


def test_a_capacity_with_a_reserve_leaves_seats_empty():
    class Reserve(abm.Capacity):
        def clear(self, scores):
            return max(super().clear(scores), 3.0)

    found = abm.solve(workers(Reserve(0.3), noise=1.0), at=[0, 1])
    fixed = abm.solve(workers(abm.Threshold(3.0), noise=1.0), at=[0, 1])
    assert found.statistics == {"cutoff": 3.0}
    assert found.objective == pytest.approx(fixed.objective)


def test_who_pays_counts_any_award_as_acceptance(awards):
    world = replace(abm.load_scenario(awards), collectors={"who": abm.WhoPays()})
    model = abm.Simulation(world, abm.Learner(), agents=2000)
    model.run(2)
    people, row = model.period.frame(), model.table().iloc[-1]
    qualified, accepted = people.outcome.rank() > 1400, people.treatment > 0
    deserved = people.honest_score.rank() > 1400
    assert row.who_accepted == 0.3
    assert row.who_false_rejection == pytest.approx((~accepted)[qualified].mean())
    assert row.who_displaced == pytest.approx((deserved & ~accepted)[qualified].mean())


class Unlisted(abm.Allocation):
    def treat(self, score):
        return 1.0 * (score >= 0.5)


class Strict(abm.Threshold):
    def treat(self, score):
        return 1.0 * (score > self.cutoff)


class Forgetful(abm.Allocation):
    statistics = ("price",)

    def treat(self, score):
        return score


class Short(abm.Capacity):
    def clear(self, scores):
        return scores.top(0.1), scores.top(0.2)


@pytest.mark.parametrize(
    ("allocation", "message"),
    [
        (Unlisted(), r"jumps at a score of 0\.5.*cutoffs"),
        (Strict(1.0), "compare with >="),
        (Grades([2.0, 1.0], [1, 1]), "lowest first"),
        (Forgetful(), r"treat must be a function of \(score, price\)"),
        (Short(0.1), "a number for each of cutoff"),
        (abm.Allocation(), "needs a method treat"),
    ],
)
def test_a_mistake_in_an_allocation_is_named(allocation, message):
    with pytest.raises(abm.InputError, match=message):
        simulated(workers(allocation), agents=100)
