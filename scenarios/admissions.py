"""Applicants compete for limited seats, and some can game a test (Sahoo and Wager)."""

import abm


class Applicant(abm.Agent):
    skill: abm.Vector
    cost: abm.Vector
    merit: float

    @classmethod
    def draw(cls, random, skills, first_cost):
        skill = random.skill.uniform(*skills, size=2)
        cost = random.cost.uniform([first_cost[0], 10], [first_cost[1], 20])
        return cls(skill, cost, merit=skill[0])

    def truth(self):
        return self.skill

    def effort(self):
        return abm.Quadratic(self.cost)

    def outcome(self, admitted):
        return admitted * self.merit


def scenario(
    noise: float = 3.53, seats: float = 0.3, gamers: float = 0.5, types: str | None = None
) -> abm.Scenario:
    population = abm.Mixture(
        gamer=(gamers, abm.Group(Applicant, skills=(3, 5), first_cost=(0.01, 0.02))),
        natural=(1 - gamers, abm.Group(Applicant, skills=(5, 7), first_cost=(10, 20))),
    )
    if types is not None:
        population = abm.Table(Applicant, types, weight=True)
    features = len(population[0].skill)
    start = [1, 0] if features == 2 else [1] * features
    return abm.Scenario(
        population=population,
        policy=abm.Linear(weights=start, sphere=True, noise=noise),
        allocation=abm.Capacity(seats),
        objective=lambda admitted, merit: merit,
        learners={"equilibrium": abm.Equilibrium(perturbation=0.2 / features)},
        agents=100_000,
        periods=100,
    )
