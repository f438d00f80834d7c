"""The lender of `lending_data`, as a scenario."""

import numpy as np

import abm


class Applicant(abm.Agent):
    income: float
    history: float
    rate: float
    repays: float

    @classmethod
    def draw(cls, random, cost, cost_spread, prudence):
        income, history = random.income.normal(50_000, 15_000), random.history.normal()
        chance = 1 / (1 + np.exp(-1 - prudence * (income - 50_000) / 15_000 - history))
        rate = cost * random.rate.lognormal(0, cost_spread)
        return cls(income, history, rate, random.repays.bernoulli(chance))

    def truth(self):
        return [self.income, self.history]

    def effort(self):
        return abm.Quadratic([self.rate, np.inf])

    def outcome(self, approved):
        return self.repays


def scenario(cost=1e-8, gamers=0.5, prudence=1.0, cost_spread=0.5, loss=3.0):
    people = abm.Group(
        Applicant,
        belief=abm.Inattentive(gamers),
        cost=cost,
        cost_spread=cost_spread,
        prudence=prudence,
    )
    return abm.Scenario(
        population=people,
        policy=abm.Linear(
            [5e-5, 0.8],
            -2.5,
            features=["income", "history"],
            low=[-10, 0, 0.8],
            high=[10, 1e-3, 0.8],
        ),
        allocation=abm.Threshold(0.0),
        objective=lambda approved, repaid: approved * (repaid - loss * (1 - repaid)),
        selective=True,
    )
