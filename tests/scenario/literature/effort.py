"""Students cheat, study or copy, and only study teaches (after Kleinberg and Raghavan 2019)."""

import numpy as np

import abm


class Student(abm.Agent):
    stamina: float
    learnt: float

    @classmethod
    def draw(cls, random):
        return cls(random.stamina.uniform(0.5, 1.5), 0.0)

    def truth(self):
        return np.zeros((3, *np.shape(self.stamina)))

    def moves(self):
        return abm.Moves(low=0.0)

    def utility(self, effort, belief):
        return belief.treatment(effort) - effort.sum(axis=0) ** 2 / self.stamina

    def improve(self, effort):
        return self.replace(learnt=effort[1])

    def outcome(self, grade):
        return self.learnt


def scenario(shortcut: float = 3.0) -> abm.Scenario:
    def grade(effort, params):
        cheat, study, copy = effort
        test, homework = shortcut * cheat + 2 * study, 2 * study + shortcut * copy
        return params[0] * test + (1 - params[0]) * homework

    return abm.Scenario(
        population=abm.Group(Student),
        policy=abm.Policy(
            grade, [0.8], features=["cheat", "study", "copy"], names=["test"], low=0, high=1
        ),
        objective=lambda grade, learnt: learnt,
    )
