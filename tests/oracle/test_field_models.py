"""Three models from the literature, as a user writes them, against answers worked out apart."""

import networkx as nx
import numpy as np
import pytest
from scipy.stats import norm

import abm


class Borrower(abm.Agent):
    """Repaying raises the credit score, and a default lowers it (Liu et al. 2018)."""

    credit: float
    luck: float

    @classmethod
    def draw(cls, random, mean):
        return cls(np.clip(random.credit.normal(mean, 80), 300, 850), random.luck.uniform())

    def report(self, belief):
        return self.credit

    def outcome(self, approved):
        return self.luck < repays(self.credit)

    def carry(self, random, approved, outcome):
        credit = np.clip(self.credit + approved * np.where(outcome, 75, -150), 300, 850)
        return self.replace(credit=credit, luck=random.luck.uniform())


def repays(credit):
    return 1 / (1 + np.exp(-(credit - 550) / 60))


def credit_chain(mean, mark, turnover):
    """A group's profit and mean score, on half points. Newcomers fill the odd ones, a point
    wide."""
    credit, place = np.linspace(300, 850, 1101), np.arange(1101)
    below, chance, approved = norm.cdf(credit[::2], mean, 80), repays(credit), credit >= mark
    cohort, everyone = np.zeros(1101), 0
    cohort[1::2], cohort[0], cohort[-1] = np.diff(below), below[0], 1 - below[-1]
    for _ in range(100):
        everyone = everyone + turnover * cohort
        up = np.bincount(np.minimum(place + 150, 1100), cohort * approved * chance, 1101)
        down = np.bincount(np.maximum(place - 300, 0), cohort * approved * (1 - chance), 1101)
        cohort = (1 - turnover) * (cohort * ~approved + up + down)
    return everyone @ (approved * (9 * chance - 8)), everyone @ credit


def test_lending_with_delayed_impact():
    world = abm.Scenario(
        abm.Mixture(
            weak=(0.3, abm.Group(Borrower, mean=560)), strong=(0.7, abm.Group(Borrower, mean=660))
        ),
        abm.PassMark(640.0, features=["credit"]),
        lambda approved, repaid: approved * (9 * repaid - 8),
        abm.Threshold(),
        turnover=0.3,
        statistics={"credit": abm.Mean(lambda agents: agents.credit, by_group=True)},
    )
    found = abm.solve(world, at=[610])
    weak, strong = (credit_chain(mean, 610, 0.3) for mean in (560, 660))
    profit = 0.3 * weak[0] + 0.7 * strong[0]
    assert found.objective == pytest.approx(profit, abs=4 * found.objective_se)
    for name, (_, credit) in (("credit__weak", weak), ("credit__strong", strong)):
        assert found.statistics[name] == pytest.approx(credit, abs=4 * found.statistics_se[name])


VILLAGE = nx.watts_strogatz_graph(1024, 6, 0.1, seed=1)


class Farmer(abm.Agent):
    """Copies the practice of those neighbours who earned more than 1."""

    green: float
    weather: float

    @classmethod
    def draw(cls, random):
        return cls(random.green.bernoulli(0.2), random.weather.normal(0, 0.3))

    def outcome(self, bonus):
        return {"green": self.green, "income": 1 + self.green * (bonus - 0.5) + self.weather}

    def carry(self, random, bonus, statistics):
        green = random.green.bernoulli(0.1 + 0.8 * statistics["successful"])
        return self.replace(green=green, weather=random.weather.normal(0, 0.3))


def test_imitation_of_successful_neighbours():
    successful = abm.Mean(
        lambda agents: agents.green,
        among=lambda outcome: outcome["income"] > 1,
        neighbours=VILLAGE,
        default=0.5,
    )
    world = abm.Scenario(
        abm.Group(Farmer),
        abm.Flat(0.5),
        lambda bonus, outcome: outcome["green"] * (2 - bonus),
        turnover=0.0,
        statistics={"successful": successful},
    )
    links, random = nx.to_scipy_sparse_array(VILLAGE), np.random.default_rng(0)
    green, earned = np.zeros(1024), []
    for _ in range(2100):
        earned.append(1.4 * green.mean())
        good = 1.0 * (0.1 * green + random.normal(0, 0.3, 1024) > 0)
        seen = links @ good
        share = np.where(seen > 0, links @ (good * green) / np.maximum(seen, 1), 0.5)
        green = 1.0 * (random.random(1024) < 0.1 + 0.8 * share)
    stretches = np.reshape(earned[100:], (20, -1)).mean(axis=1)
    found = abm.solve(world, at=[0.6])
    error = np.hypot(found.objective_se, stretches.std(ddof=1) / np.sqrt(20))
    assert found.objective == pytest.approx(stretches.mean(), abs=4 * error)


class Candidate(abm.Agent):
    """The planner pays a share of the eligible's cost of manipulating (Hu et al. 2019)."""

    skill: float
    cost: float
    eligible: float

    @classmethod
    def draw(cls, random, mean, cost, eligible):
        return cls(random.skill.normal(mean), cost, eligible)

    def truth(self):
        return self.skill

    def utility(self, report, belief):
        own_share = 1 - self.eligible * belief.params[1]
        return belief.treatment(report) - own_share * self.cost * np.abs(report - self.skill)

    def outcome(self, admitted, report, rule):
        bill = self.eligible * rule.params[1] * self.cost * np.abs(report - self.skill)
        return {"merit": self.skill, "bill": bill}


def test_a_subsidy_and_its_bill():
    """Whoever is within 1 / (own cost) of the mark jumps to it."""
    world = abm.Scenario(
        abm.Mixture(
            rich=(0.5, abm.Group(Candidate, mean=0.3, cost=1.0, eligible=0)),
            poor=(0.5, abm.Group(Candidate, mean=0.0, cost=3.0, eligible=1)),
        ),
        abm.Policy(lambda report, params: report[0] - params[0], [0.5, 0.2]),
        lambda admitted, outcome: admitted * outcome["merit"] - outcome["bill"] / 4,
        abm.Threshold(),
        statistics={"paid": abm.Mean("cost", group="poor")},
    )
    mark, subsidy = 0.8, 0.4
    rich, poor = mark - 0.3 - 1, mark - 1 / (3 * (1 - subsidy))
    moved = mark * (norm.cdf(mark) - norm.cdf(poor)) + norm.pdf(mark) - norm.pdf(poor)
    merit = (0.3 * norm.sf(rich) + norm.pdf(rich) + norm.pdf(poor)) / 2
    found = abm.solve(world, at=[mark, subsidy])
    objective = merit - 3 * subsidy * moved / 8
    assert found.objective == pytest.approx(objective, abs=4 * found.objective_se)
    paid = 3 * (1 - subsidy) * moved
    assert found.statistics["paid"] == pytest.approx(paid, abs=4 * found.statistics_se["paid"])
