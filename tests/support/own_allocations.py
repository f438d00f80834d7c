"""Allocations that a user might write, and people who face them."""

import numpy as np

import abm


class Halved(abm.Direct):
    def treat(self, score):
        return score / 2


class HalfAward(abm.Threshold):
    def treat(self, score):
        return 0.5 * (score >= self.cutoff)


class Tiers(abm.Allocation):
    def cutoffs(self):
        return [0.0, 1.0]

    def treat(self, score):
        return 0.5 * (score >= 0) + 0.5 * (score >= 1)


class Awards(abm.Allocation):
    statistics = ("silver", "gold")

    def clear(self, scores):
        return scores.top(0.3), scores.top(0.1)

    def treat(self, score, silver, gold):
        return np.where(score >= gold, 1.0, 0.5 * (score >= silver))


def claim(score):
    return np.logaddexp(0, score)


class Pot(abm.Allocation):
    statistics = ("mean",)

    def clear(self, scores):
        return scores.mean(claim)

    def treat(self, score, mean):
        return claim(score) / mean


class Reserve(abm.Capacity):
    def clear(self, scores):
        return max(scores.top(self.seats), 1.0)


class Stipend(abm.Capacity):
    """Still a capacity, but the rejected get 1 and the admitted 3."""

    def treat(self, score, cutoff):
        return 1 + 2.0 * (score >= cutoff)


class Pupil(abm.Agent):
    """Merit is the first feature. The second is noise, which everybody pads alike."""

    skill: abm.Vector

    @classmethod
    def draw(cls, random):
        return cls(random.skill.normal(size=2))

    def report(self, belief):
        return np.array([self.skill[0], self.skill[1] + 0.2 * belief.weights[1]])

    def outcome(self, award):
        return self.skill[0]


def school(allocation, objective=np.multiply, kind=Pupil, **policy):
    """Where pupils compete the rule is a direction, and otherwise it has an intercept."""
    usual = {"sphere": True, "noise": 0.3} if allocation.competitive else {"intercept": 0.5}
    return abm.Scenario(
        population=abm.Group(kind),
        policy=abm.Linear([0.6, 0.8], **usual | policy),
        allocation=allocation,
        objective=objective,
    )
