"""A bonus makes workers add to their skill, and the skill lasts.

An experiment that looks only at today's output misses what the skill earns later.
"""

import abm


class Worker(abm.Agent):
    skill: float
    decay: float

    @classmethod
    def draw(cls, random, decay):
        return cls(random.skill.normal(), decay)

    def truth(self):
        return self.skill

    def report(self, belief):
        return self.skill + belief.weights[0]  # the best response, if a gain g costs g² / 2

    def effort(self):
        return abm.Quadratic(0.5)

    def improve(self, report):
        return self.replace(skill=report)  # the gain is real

    def outcome(self, pay):
        return self.skill

    def carry(self, random, pay):
        return self.replace(skill=self.decay * self.skill + random.skill.normal(0, 0.6))


def scenario(decay: float = 0.7, turnover: float = 0.2, fee: float = 1.5) -> abm.Scenario:
    """Pay is the bonus times skill. The firm also pays `fee` times the bonus squared."""
    return abm.Scenario(
        population=abm.Group(Worker, decay=decay),
        policy=abm.Linear([0.1], features=["skill"], low=0, high=1),
        objective=lambda pay, skill, rule: skill - pay - fee * rule.weights[0] ** 2,
        turnover=turnover,
        learners={"iterative": abm.Iterative(perturbation=0.05, step=0.3)},
        agents=5_000,
        periods=300,
    )
