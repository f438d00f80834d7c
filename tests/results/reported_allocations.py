"""Scenarios with allocations that a user might write."""

import numpy as np

import abm


class Applicant(abm.Agent):
    skill: float

    @classmethod
    def draw(cls, random):
        return cls(random.skill.normal(3, 1))

    def truth(self):
        return self.skill

    def report(self, belief):
        return self.skill + 0.4 * belief.weights[0]

    def outcome(self, award):
        return self.skill


class Awards(abm.Allocation):
    statistics = ("silver", "gold")

    def clear(self, scores):
        return scores.top(0.3), scores.top(0.1)

    def treat(self, score, silver, gold):
        return np.where(score >= gold, 1.0, 0.5 * (score >= silver))


class Half(abm.Threshold):
    def treat(self, score):
        return 0.5 * (score >= self.cutoff)


class Grant(abm.Threshold):
    """Everybody gets something."""

    def treat(self, score):
        return 1.0 + (score >= self.cutoff)


class Fine(abm.Threshold):
    def treat(self, score):
        return -1.0 * (score >= self.cutoff)


class Pot(abm.Allocation):
    statistics = ("mean",)

    def clear(self, scores):
        return scores.mean()

    def treat(self, score, mean):
        return score / mean


class Priced(Pot):
    """Its statistic has the name of an agent's column."""

    statistics = ("value",)


KINDS = {"awards": Awards(), "pot": Pot(), "priced": Priced()}
KINDS |= {"half": Half(3.5), "grant": Grant(3.5), "fine": Fine(3.5)}


def scenario(kind: str = "awards"):
    return abm.Scenario(
        population=abm.Group(Applicant),
        policy=abm.Linear(weights=[1.0], features=["skill"]),
        allocation=KINDS[kind],
        objective=lambda award, skill: award * (skill - 3),
        learners={"fixed": abm.Learner()},
        agents=100,
        periods=3,
    )
