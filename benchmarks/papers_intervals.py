"""The bias, spread and coverage of `equilibrium`'s gradient: the table in docs/competition.md.

python benchmarks/papers_intervals.py
"""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.optimize import brentq

import abm
from abm.experiments.reproduction.gradients import WARM_UP
from abm.experiments.reproduction.populations import population
from abm.learning.equilibrium import ESTIMATORS
from abm.oracle.oracle import Oracle


def rule(angle):
    return np.array([np.cos(angle), np.sin(angle)])


def expectation(world, offer, turn):
    """What `density-free` finds on a continuum, where only the perturbations' size biases it."""
    field = Oracle(world).field()
    signs = np.array(list(product((-1, 1), repeat=offer.directions))).T
    cases = list(zip(offer.rules(signs, world.policy).T, offer.shifts(signs), strict=True))

    def tallies(cutoff):
        return np.array([field.tally(abm.Offer(r), [cutoff + shift])[:2] for r, shift in cases])

    cutoff = brentq(lambda s: tallies(s)[:, 1].mean() - world.allocation.seats, 0, 20)
    value, seats = (signs @ tallies(cutoff) / len(cases)).T
    slopes = (value - value[-1] * seats / seats[-1])[:-1]
    return np.linalg.lstsq(offer.spread[:, :-1].T, slopes)[0] @ turn


if __name__ == "__main__":
    base = population(2, 0)
    for angle in (0.3, 0.9):
        world = replace(base, policy=abm.Linear(rule(angle), sphere=True, noise=base.policy.noise))
        truth, turn = abm.solve(world, at=rule(angle)), rule(angle + np.pi / 2)
        gradient = truth.gradient @ turn
        print(f"t = {angle}: model effect {truth.model_effect @ turn:.3f}, gradient {gradient:.4f}")
        for name in ESTIMATORS:
            model = abm.Simulation(world, abm.Equilibrium(step=0, estimator=name), agents=200_000)
            model.run(WARM_UP + 200)
            table = model.table()[WARM_UP:]
            found = table.filter(regex="^gradient_(?!se_)").to_numpy() @ turn
            errors = np.linalg.norm(table.filter(like="gradient_se_"), axis=1)
            covered = np.mean(np.abs(found - gradient) < 1.96 * errors)
            print(f"  {name}: {found.mean():.3f}, sd {found.std(ddof=1):.3f}, covers {covered:.1%}")
        print(f"  density-free on a continuum: {expectation(world, model.offers[-1], turn):.4f}")
