"""Small worlds that mislead a learner which trusts today's response and the features' units."""

from dataclasses import replace

import numpy as np

import abm


class Regular(abm.Agent):
    appetite: float
    habit: float

    @classmethod
    def draw(cls, random):
        appetite = random.taste.normal(10, 1)
        return cls(appetite, appetite)

    def report(self, belief):
        return np.zeros_like(self.appetite)

    def outcome(self, price):
        return self.habit - 0.2 * price

    def carry(self, random, price):
        return self.replace(habit=self.habit + 0.3 * (self.appetite - 0.8 * price - self.habit))


def sticky_demand():
    """Four fifths of a price's effect come slowly. A lasting price p earns p·(10 − p)."""
    price = abm.Policy(lambda x, b: b[0] + 0 * x[0], [3.0], features=1, low=0)
    return abm.Scenario(
        abm.Group(Regular), price, np.multiply, turnover=0.0, agents=2_000, periods=300
    )


def old_news():
    """Munro's sellers game the rule of three periods ago, and never see their own."""
    usual = abm.load_scenario("classification")
    late = abm.Blind(base=abm.Lagged(3))
    sellers = abm.Group(type(usual.population[0]), belief=late, max_ability=4.0)
    return replace(usual, population=sellers, learners={}, periods=300)


class Subject(abm.Agent):
    """Its features are `origins + units * traits`, and its outcome is their sum and some luck."""

    traits: abm.Vector
    origins: abm.Vector
    units: abm.Vector
    reluctance: float
    luck: float

    @classmethod
    def draw(cls, random, origins, units):
        traits, ones = random.z.normal(size=len(units)), np.ones((len(units), 1))
        reluctance = random.c.uniform(0.3, 2) * len(units) / 2
        everybody = ones + 0 * reluctance
        columns = (everybody * np.array(values)[:, None] for values in (origins, units))
        return cls(traits, *columns, reluctance, random.e.normal())

    def truth(self):
        return self.origins + self.units * self.traits

    def effort(self):
        return abm.Quadratic(self.reluctance / self.units**2)

    def outcome(self, prediction):
        return self.traits.sum(axis=0) + self.luck


def prediction(origins, units, periods):
    """The start is the best rule for honest reports."""
    weights = 1 / np.array(units)
    return abm.Scenario(
        abm.Group(Subject, origins=origins, units=units),
        abm.Linear(weights, -weights @ origins),
        lambda predicted, outcome: -((outcome - predicted) ** 2),
        periods=periods,
    )


def natural_units(mean=2020.0, sd=1.0):
    """One problem, whose second feature may be a year or an income."""
    return prediction([0.0, mean], [1.0, sd], periods=30)


def many_features(features=200):
    return prediction([0.0] * features, [1.0] * features, periods=20)
