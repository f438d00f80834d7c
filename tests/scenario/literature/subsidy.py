"""Two groups pay unequally to reach a pass mark (after Hu, Immorlica and Vaughan 2019)."""

import abm
from abm.core.fitted import PassMark


class Candidate(abm.Agent):
    skill: float
    cost: float
    subsidy: float
    outlay: float

    @classmethod
    def draw(cls, random, cost, subsidy):
        return cls(random.skill.uniform(0, 1), cost, subsidy, 0.0)

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Absolute((1 - self.subsidy) * self.cost)

    def improve(self, report):
        # Skill stays as it was; the school is billed for its share of the cost.
        return self.replace(outlay=self.subsidy * self.cost * (report - self.skill))

    def outcome(self, admitted):
        # Those with a skill of a half or more are worth 1, and the others -1.
        return admitted * (2.0 * (self.skill >= 0.5) - 1) - self.outlay


def scenario(subsidy: float = 0.2, mark: float = 0.5) -> abm.Scenario:
    return abm.Scenario(
        population=abm.Mixture(
            a=(0.6, abm.Group(Candidate, cost=4.0, subsidy=0.0)),
            b=(0.4, abm.Group(Candidate, cost=10.0, subsidy=subsidy)),
        ),
        policy=PassMark(mark, [1.0]),
        allocation=abm.Threshold(0),
        objective=lambda admitted, worth: worth,
        collectors={"who": abm.WhoPays()},
    )
