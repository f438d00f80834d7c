"""A scenario whose names would break a page that took them for markup."""

import abm

LEARNER, GROUP, FEATURE = "_mine $x^$", "</script><b>rich", "<i>$a$ &amp; {{ 7 }}"


class Person(abm.Agent):
    skill: abm.Vector
    ability: float

    @classmethod
    def draw(cls, random, size=1, ability=1.0):
        return cls(random.skill.normal(size=size), random.ability.uniform(0, ability))

    def truth(self):
        return self.skill

    def report(self, belief):
        return self.skill + self.ability * belief.weights

    def outcome(self, prediction):
        return self.skill[0]


def world(kind: str = "plain", size: int = 1, ability: float = 1.0, turnover: float = 1.0):
    if kind == "broken" and ability > 1:
        raise ValueError("<b>no such world</b>")
    people = abm.Group(Person, size=size, ability=ability)
    features = [FEATURE, *(f"x{number}" for number in range(1, size))]
    return abm.Scenario(
        population=abm.Mixture(**{GROUP: (0.5, people), "_poor": (0.5, people)}),
        policy=abm.Linear(intercept=0.0, weights=[0.5] * size, features=features),
        objective=lambda prediction, skill: -((skill - prediction) ** 2),
        collectors={"who": abm.WhoPays(), "$top$": lambda period: period.batch.score.max()},
        learners={LEARNER: abm.Retrain()},
        turnover=turnover,
        agents=60,
        periods=3,
    )
