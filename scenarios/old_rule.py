"""Applicants polish a CV for the rule that was published some periods ago, and never see their own.

An experiment on individuals then finds no gaming at all. Under a lasting slope b each adds g·b,
and the squared error with the best intercept is 1 + (1 − b)² + b⁴·Var g, whatever the lag.
"""

import abm


class Applicant(abm.Agent):
    talent: float
    polish: float
    luck: float

    @classmethod
    def draw(cls, random, max_polish):
        polish = random.polish.uniform(0, max_polish)
        return cls(random.talent.normal(), polish, random.luck.normal())

    def truth(self):
        return self.talent

    def effort(self):
        return abm.Quadratic(1 / (2 * self.polish))

    def outcome(self, prediction):
        return self.talent + self.luck


def scenario(lag: int = 3, max_polish: float = 3.0) -> abm.Scenario:
    """Applicants know the rule of `lag` periods ago."""
    return abm.Scenario(
        population=abm.Group(
            Applicant, belief=abm.Blind(base=abm.Lagged(lag)), max_polish=max_polish
        ),
        policy=abm.Linear(intercept=0.0, weights=[1.0], features=["cv"]),
        objective=lambda prediction, output: -((output - prediction) ** 2),
        agents=5_000,
        periods=300,
    )
