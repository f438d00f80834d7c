"""A pass mark that keeps out gamers rejects more of the qualified in the group for whom gaming is
dear. The planner has to keep that gap small (after Hu et al. and Milli et al. 2019)."""

import abm


class Candidate(abm.Agent):
    skill: float
    cost: float

    @classmethod
    def draw(cls, random, cost):
        return cls(random.skill.normal(), cost)

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Absolute(self.cost)

    def outcome(self, accepted):
        return self.skill >= 0


def false_rejection(group):
    return abm.Mean(lambda treatment: 1 - treatment, among="outcome", group=group)


def scenario(
    cheap: float = 1.0, dear: float = 3.0, share: float = 0.4, tolerance: float = 0.1
) -> abm.Scenario:
    """Each unit moved costs `cheap`, or `dear` for a `share` of people. Their rate of false
    rejection may exceed the others' by `tolerance`."""
    return abm.Scenario(
        population=abm.Mixture(
            cheap=(1 - share, abm.Group(Candidate, cost=cheap)),
            dear=(share, abm.Group(Candidate, cost=dear)),
        ),
        policy=abm.PassMark(0.0, features=["skill"]),
        allocation=abm.Threshold(0.0),
        objective=lambda accepted, qualified: accepted == qualified,
        statistics={"gap": false_rejection("dear") - false_rejection("cheap")},
        constraints={"gap": abm.Bound(high=tolerance)},
        learners={"iterative": abm.Iterative(perturbation=0.05, step=0.5)},
        agents=5_000,
        periods=100,
    )
