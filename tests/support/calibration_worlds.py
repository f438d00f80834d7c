"""Small worlds to calibrate. Each has a scenario, and data in plain NumPy that do not use it."""

import numpy as np
import pandas as pd

import abm


class Seller(abm.Agent):
    clicks: float
    ease: float
    luck: float

    @classmethod
    def draw(cls, random, mean, sd, ease, noises):
        luck = sum(random.luck.normal(0, noise) for noise in noises)
        return cls(random.clicks.normal(mean, sd), random.ease.uniform(0, ease), luck)

    def truth(self):
        return self.clicks

    def report(self, belief):
        return self.clicks + self.ease * belief.weights[0]

    def outcome(self, prediction):
        return self.clicks + self.luck


def sellers(mean=0.0, sd=1.0, ease=1.0, tools=1.0, noise=1.0, more_noise=0.0, unused=0.0):
    """Only the product of `ease` and `tools` counts, and the sum of the noises' squares."""
    people = abm.Group(Seller, mean=mean, sd=sd, ease=ease * tools, noises=(noise, more_noise))
    return abm.Scenario(
        population=people,
        policy=abm.Linear([1.0], 0.0, features=["clicks"]),
        objective=lambda prediction, quality: -((quality - prediction) ** 2),
    )


def sales(rows, seed, mean=0.0, sd=1.0, ease=2.0, noise=1.0):
    rng = np.random.default_rng(seed)
    slope, clicks = rng.choice([0.3, 1.0], rows), rng.normal(mean, sd, rows)
    shown = clicks + slope * rng.uniform(0, ease, rows)
    columns = {"offer_intercept": 0.0, "offer_clicks": slope, "clicks": shown}
    return pd.DataFrame(columns | {"outcome": clicks + rng.normal(0, noise, rows)})


class Candidate(abm.Agent):
    test: float
    essay: float
    rate: float
    merit: float

    @classmethod
    def draw(cls, random, cost, signal):
        test, essay = random.test.normal(), random.essay.normal()
        merit = signal * test + random.merit.normal()
        return cls(test, essay, cost * random.rate.lognormal(0, 0.5), merit)

    def truth(self):
        return [self.test, self.essay]

    def effort(self):
        return abm.Quadratic([self.rate, np.inf])

    def outcome(self, admitted):
        return self.merit


def contest(cost=1.0, signal=1.0):
    return abm.Scenario(
        population=abm.Group(Candidate, cost=cost, signal=signal),
        policy=abm.Linear([0.8, 0.6], features=["test", "essay"], sphere=True, noise=0.7),
        allocation=abm.Capacity(0.3),
        objective=lambda admitted, merit: admitted * merit,
        selective=True,
    )


def contests(rows, seed, cost=0.8, signal=0.7):
    """Two intakes, under two rules. Candidates foresee the cutoff, and find their best moves by
    iterating the first-order condition, which has one root at these costs."""
    rng, found = np.random.default_rng(seed), []
    for weights in ((0.8, 0.6), (0.28, 0.96)):
        test, essay, luck, merit = rng.normal(size=(4, rows // 2))
        rate, move, cutoff = cost * rng.lognormal(0, 0.5, rows // 2), 0.0, 0.0
        for _ in range(60):
            lead = (weights[0] * (test + move) + weights[1] * essay - cutoff) / 0.7
            move = weights[0] * np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi) / 0.7 / (2 * rate)
            score = weights[0] * (test + move) + weights[1] * essay + 0.7 * luck
            cutoff = np.quantile(score, 0.7)
        columns = {"offer_test": weights[0], "offer_essay": weights[1], "test": test + move}
        outcome = np.where(score > cutoff, signal * test + merit, np.nan)
        seen = {"essay": essay, "treatment": 1 * (score > cutoff), "outcome": outcome}
        found.append(pd.DataFrame(columns | seen))
    return found
