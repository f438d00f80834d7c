"""A platform sets drivers' pay, and the more of them work, the fewer rides each gets (after Wager
and Xu 2021).

An experiment on single drivers takes the rides as given, and so pays too much.
"""

import numpy as np

import abm


def rides(working, demand):
    """For each driver at work: (x − x⁸) / (1 − x⁸), in a form that holds at x = 1 too."""
    x = demand / np.maximum(working, 1e-9)
    return 1 - 1 / sum(x**power for power in range(8))


def scenario(demand: float = 0.4, fare: float = 100.0, wage: float = 20.0) -> abm.Scenario:
    """`demand` is the rides wanted for each possible driver, and `wage` the usual outside
    option."""

    class Driver(abm.Agent):
        outside: float

        @classmethod
        def draw(cls, random):
            return cls(wage * random.outside.lognormal())

        def opts_out(self, report, belief):
            earnings = belief.params[0] * rides(belief.statistics["working"], demand)
            return 1 / (1 + np.exp(earnings - self.outside))

        def outcome(self, pay, statistics):
            return rides(statistics["working"], demand)

    def profit(pay, rides):
        """What the platform keeps of the fares."""
        return (fare - pay) * rides

    # What the paper's platform knows of its market. The outside options are no part of it.
    wager_xu = abm.WagerXu(
        matching=lambda working: rides(working, demand),
        earnings=lambda pay, rides: pay * rides,
        utility=profit,
        perturbation=1.0,
    )
    return abm.Scenario(
        population=abm.Group(Driver),
        policy=abm.Flat(30.0, name="pay", low=0, high=fare),
        objective=profit,
        statistics={"working": 1 - abm.Mean("opted_out")},
        learners={"iterative": abm.Iterative(perturbation=1.0, step=20.0), "wager-xu": wager_xu},
        agents=10_000,
        periods=200,
    )
