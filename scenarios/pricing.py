"""An insurer prices by search history, which buyers can disguise (Munro 2022, 4.2)."""

import numpy as np

import abm


class Buyer(abm.Agent):
    searches: float
    value: float
    ability: float

    @classmethod
    def draw(cls, random, max_ability):
        searches = random.searches.uniform(10, 20)
        value = random.value.normal(5 + searches, 2)
        return cls(searches, value, random.ability.uniform(0, max_ability))

    def truth(self):
        return self.searches

    def effort(self):
        return abm.Quadratic(1 / (2 * self.ability))

    def benefit(self, price):
        return self.outcome(price) ** 2 / 2

    def report(self, belief):
        slope, price = belief.weights[0], belief.score(self.searches)
        pull = self.ability * slope
        cut = pull * slope  # how far a buyer talks the price down, for each unit bought
        units = (self.value - price) / (1 - cut).clip(1e-12, np.inf)
        # The paper's formula, but nobody buys less than nothing or pushes the price below zero.
        return self.searches - pull * np.fmin(units, price / cut).clip(0, np.inf)

    def outcome(self, price):
        return (self.value - price).clip(0, np.inf)


def scenario(max_ability: float = 3.0) -> abm.Scenario:
    return abm.Scenario(
        population=abm.Group(Buyer, max_ability=max_ability),
        policy=abm.Linear(intercept=5.0, weights=[0.4], features=["searches"]),
        allocation=abm.Direct(low=0),
        objective=lambda price, demand: price * demand,
        outcome_model=lambda price, charged, demand: (demand + charged - price).clip(0, np.inf),
        learners={"iterative": abm.Iterative(perturbation=0.2, step=[0.08, 5e-4], schedule="log")},
        agents=5_000,
        periods=500,
    )
