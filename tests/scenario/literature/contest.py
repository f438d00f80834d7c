"""Applicants for limited seats decide whether to buy a course that earns bonus points."""

import abm


class Applicant(abm.Agent):
    talent: float
    fee: float
    lesson: float

    @classmethod
    def draw(cls, random, fee, lesson):
        return cls(random.talent.uniform(0, 1), fee, lesson)

    def truth(self):
        return [self.talent, 0 * self.talent]

    def effort(self):
        return abm.FixedCost(self.fee)

    def moves(self):
        return abm.Moves(fixed=["test"], discrete={"course": [0, 1]})

    def improve(self, report):
        return self.replace(talent=self.talent + self.lesson * report[1])

    def outcome(self, admitted):
        return admitted * self.talent


def scenario(seats: float = 0.3, lesson: float = 0.12) -> abm.Scenario:
    return abm.Scenario(
        population=abm.Mixture(
            rich=(0.4, abm.Group(Applicant, fee=0.3, lesson=lesson)),
            poor=(0.6, abm.Group(Applicant, fee=2.0, lesson=lesson)),
        ),
        policy=abm.Linear([1.0, 0.05], features=["test", "course"], low=[1, 0], high=[1, 0.4]),
        allocation=abm.Capacity(seats),
        objective=lambda admitted, talent: talent,
        collectors={"who": abm.WhoPays()},
    )
